//! Setting up a run.

mod connection;
mod drafts;
mod files;
mod other_apis;
mod plans;
mod waiting;

use serde_json::json;

use super::{TTFT_LIMIT, start};
use crate::support::browser::Browser;
use crate::support::mock::{Mock, json_reply, stream, with_model_list};
use crate::support::ui::Ui;
use crate::support::{TestDir, wait_for};

const KEY_FIELD: &str = ".check [type=password]";
const REFUSAL: &str = ".launch .notice";

/// Starts the app, and opens its form.
fn open_form(dir: &TestDir) -> (Ui, Browser) {
    let (ui, browser) = start(dir);
    browser.go(&ui.link);
    browser.wait_for_text("#start", "");
    (ui, browser)
}

fn choose_kind(browser: &Browser, kind: &str) {
    browser.click("[aria-label='Kind of load'] label", kind);
}

/// The text in a field, once the page has that field.
#[track_caller]
fn value(browser: &Browser, selector: &str) -> String {
    browser.wait_for_text(selector, "");
    browser.eval(&format!("document.querySelector({}).value", json!(selector))).as_str().unwrap().into()
}

#[track_caller]
fn wait_until_gone(browser: &Browser, selector: &str) {
    wait_for(60, || browser.texts(selector).is_empty());
}

/// A server that lists the model `m`, and answers at once.
fn open_server() -> Mock {
    Mock::start(with_model_list(|_| stream(&[1, 1])))
}

/// A server with the model `m`, whose key is `right`.
fn server_with_a_key() -> Mock {
    let answer = with_model_list(|_| stream(&[1, 1]));
    Mock::start(move |request| match request.head.contains("Bearer right") {
        true => answer(request),
        false => json_reply(401, &json!({"error": "no key"})),
    })
}
