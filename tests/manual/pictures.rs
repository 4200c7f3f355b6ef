//! Takes the pictures of a guide, in Chromium.

use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use super::guide::Picture;
use super::session::Session;
use super::{loadline, write};
use crate::support::browser::Browser;
use crate::support::ui::Ui;

/// The window is tall enough to show any page without scrolling.
const WINDOW: (u32, u32) = (1280, 6000);
/// How long a page gets to draw its charts, and the app to fetch its runs.
const DRAWING_TIME: Duration = Duration::from_secs(2);
/// A script that lays a transparent element, `#frame`, over the elements that match a selector, with a margin.
const ADD_FRAME: &str = "(selector) => {
    const boxes = [...document.querySelectorAll(selector)].map((each) => each.getBoundingClientRect());
    const edge = (side, outermost) => outermost(...boxes.filter((box) => box.height).map((box) => box[side]));
    const [left, top] = ['left', 'top'].map((side) => Math.max(0, edge(side, Math.min) - 12));
    const [right, bottom] = ['right', 'bottom'].map((side) => edge(side, Math.max) + 12);
    const frame = document.body.appendChild(document.createElement('div'));
    frame.id = 'frame';
    frame.style.cssText = `position: fixed; left: ${left}px; top: ${top}px;
        width: ${right - left}px; height: ${bottom - top}px`;
}";

pub fn retake(Session { guide, dir, .. }: &Session<'_>) {
    for Picture { page, selector, file } in &guide.pictures {
        let browser = Browser::start(&dir.path("downloads"));
        browser.resize(WINDOW.0, WINDOW.1);
        let ui = Ui::spawn(loadline("ui --no-open --port 0").current_dir(dir.path("")));
        if page.starts_with('/') {
            browser.go(&ui.link.replace("/#", &format!("{page}#")));
        } else {
            browser.go(&format!("file://{}", dir.path(page).display()));
        }
        selector.split(", ").for_each(|each| browser.wait_for_text(each, ""));
        sleep(DRAWING_TIME);
        browser.eval(&format!("({ADD_FRAME})({})", json!(selector)));
        write(file, browser.screenshot("#frame"));
    }
}
