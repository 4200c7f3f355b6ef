//! The app in Chromium, against the committed bundle.

mod compare;
mod form;
mod live;
mod replay;
mod result;
mod tune;
mod what_if;
mod words;

use std::fs;

use crate::support::browser::Browser;
use crate::support::ui::Ui;
use crate::support::{TestDir, wait_for};

const TTFT_LIMIT: &str = "[aria-label='TTFT limit in milliseconds']";
const TPOT_LIMIT: &str = "[aria-label='TPOT limit in milliseconds']";
const RESULT_ROWS: &str = "[aria-labelledby=steps] tbody tr";

fn start(dir: &TestDir) -> (Ui, Browser) {
    (Ui::start(dir), Browser::start(&dir.path("downloads")))
}

fn file_url(dir: &TestDir, name: &str) -> String {
    url::Url::from_file_path(dir.path(name)).unwrap().into()
}

fn downloaded(dir: &TestDir, name: &str) -> String {
    wait_for(60, || fs::metadata(dir.path("downloads").join(name)).is_ok_and(|file| file.len() > 0));
    dir.read(&format!("downloads/{name}"))
}

#[track_caller]
fn wait_for_address(browser: &Browser, ending: &str) {
    wait_for(60, || browser.url().ends_with(ending));
}

/// The number of points in the live chart of requests in flight. There is one for each second.
fn live_points(browser: &Browser) -> u64 {
    let path = "[...document.querySelectorAll('.live path.series')].pop().getAttribute('d')";
    browser.eval(&format!("{path}.split('L').length")).as_u64().unwrap_or(0)
}
