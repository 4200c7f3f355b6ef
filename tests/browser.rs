//! The app in Chromium, against the committed bundle.

mod compare;
mod form;
mod live;
mod result;

use std::fs;

use crate::support::browser::Browser;
use crate::support::ui::Ui;
use crate::support::{Desk, wait_for};

const TPOT_LIMIT: &str = "[aria-label='TPOT limit in milliseconds']";
const RESULT_ROWS: &str = "[aria-labelledby=steps] tbody tr";

fn start(desk: &Desk) -> (Ui, Browser) {
    (Ui::start(desk), Browser::start(&desk.path("downloads")))
}

fn file_url(desk: &Desk, name: &str) -> String {
    url::Url::from_file_path(desk.path(name)).unwrap().into()
}

fn downloaded(desk: &Desk, name: &str) -> String {
    wait_for(60, || fs::metadata(desk.path("downloads").join(name)).is_ok_and(|file| file.len() > 0));
    desk.read(&format!("downloads/{name}"))
}

/// How many seconds the live chart of requests in flight has.
fn live_points(browser: &Browser) -> u64 {
    let path = "[...document.querySelectorAll('.live path.series')].pop().getAttribute('d')";
    browser.eval(&format!("{path}.split('L').length")).as_u64().unwrap_or(0)
}
