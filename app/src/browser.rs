//! Access to the browser: downloads, the clipboard, the focus, its paints, and the document of a saved page.

use std::time::Duration;

use gloo_file::{Blob, BlobContents, ObjectUrl};
use gloo_timers::callback::Timeout;
use leptos::prelude::{document, request_animation_frame, window};
use loadline_shared::plan::ChosenSlo;
use loadline_view::edit::TypedQuestion;
use loadline_view::protocol::{
    COMPARISON_ID, PLAIN_ID, SLO_ATTRIBUTE, SNAPSHOT_ID, TUNE_ID, WHAT_IF_ATTRIBUTE,
};
use wasm_bindgen::JsCast;
use web_sys::{Element, HtmlElement};

/// How long a download's URL stays valid. A browser reads the URL some time after the click.
const DOWNLOAD_LIFETIME_MS: u32 = 60_000;

/// Saves `contents` as a file called `name`.
pub fn download(name: &str, contents: impl BlobContents) {
    let url = ObjectUrl::from(Blob::new_with_options(contents, Some("application/octet-stream")));
    if let Ok(link) = document().create_element("a") {
        let _ = link.set_attribute("href", &url).and(link.set_attribute("download", name));
        link.unchecked_into::<HtmlElement>().click();
    }
    Timeout::new(DOWNLOAD_LIFETIME_MS, || drop(url)).forget();
}

/// Selects an element's text and copies it. Over plain HTTP a browser allows only the selection. Returns the label
/// that tells the user which happened.
pub fn copy(element: &Element) -> &'static str {
    if let Ok(Some(selection)) = window().get_selection() {
        let _ = selection.select_all_children(element);
    }
    if !window().is_secure_context() {
        return "Selected";
    }
    let _ = window().navigator().clipboard().write_text(&element.text_content().unwrap_or_default());
    "Copied"
}

/// Focuses the first element that matches, which also scrolls to it. A folded section around it is opened.
pub fn focus(selector: &str) {
    if let Ok(Some(element)) = document().query_selector(selector) {
        if let Ok(Some(fold)) = element.closest("details") {
            let _ = fold.set_attribute("open", "");
        }
        let _ = element.unchecked_into::<HtmlElement>().focus();
    }
}

/// Takes the file that was just chosen. The input is cleared, so that the user can fix the file and choose it again.
pub fn chosen_file(input: &web_sys::HtmlInputElement) -> Option<web_sys::File> {
    let file = input.files()?.get(0);
    input.set_value("");
    file
}

/// The milliseconds since the page began to load.
pub fn now_ms() -> f64 {
    window().performance().map_or(0.0, |performance| performance.now())
}

/// Calls `then` with the time that passes until the browser has painted the changes made so far. It is not called if
/// the tab is hidden, since a hidden tab paints nothing.
pub fn time_next_paint(then: impl FnOnce(Duration) + 'static) {
    let (since, was_hidden) = (now_ms(), document().hidden());
    // A browser paints after its callbacks for the frame, and before the next task.
    request_animation_frame(move || {
        Timeout::new(0, move || {
            if !was_hidden && !document().hidden() {
                then(Duration::from_secs_f64((now_ms() - since).max(0.0) / 1e3));
            }
        })
        .forget();
    });
}

pub fn set_title(title: &str) {
    document().set_title(&format!("{title} · loadline"));
}

/// A copy of the document of a saved page, made before the app drew into it.
#[derive(Clone)]
pub struct SavedPage(Element);

impl SavedPage {
    /// Returns `None` if the page is served by the runner.
    pub fn find() -> Option<Self> {
        [SNAPSHOT_ID, COMPARISON_ID, TUNE_ID].iter().find_map(|id| document().get_element_by_id(id))?;
        let copy = document().document_element()?.clone_node_with_deep(true).ok()?;
        document().get_element_by_id(PLAIN_ID)?.remove();
        Some(Self(copy.unchecked_into()))
    }

    fn part(&self, id: &str) -> Option<Element> {
        self.0.query_selector(&format!("#{id}")).ok()?
    }

    /// The text of the element with this id.
    pub fn text(&self, id: &str) -> Option<String> {
        self.part(id)?.text_content()
    }

    /// The SLO that the page was saved with, if that is not the run's own.
    pub fn slo(&self) -> Option<ChosenSlo> {
        document().document_element()?.get_attribute(SLO_ATTRIBUTE)?.parse().ok()
    }

    /// The question that the page was saved with.
    pub fn what_if(&self) -> TypedQuestion {
        TypedQuestion::decoded(&self.0.get_attribute(WHAT_IF_ATTRIBUTE).unwrap_or_default())
    }

    /// The HTML of a new saved page that holds `snapshot`, and opens with `slo` and `what_if`. `plain` is the text that
    /// shows without scripts.
    pub fn with(&self, snapshot: &str, slo: &ChosenSlo, what_if: &TypedQuestion, plain: &str) -> String {
        let _ = self.0.set_attribute(WHAT_IF_ATTRIBUTE, &what_if.encoded());
        let _ = self.0.set_attribute(SLO_ATTRIBUTE, &slo.to_string());
        self.with_parts(&[(SNAPSHOT_ID, snapshot), (PLAIN_ID, plain)])
    }

    /// The HTML of a new saved page, in which the element of each id has the text that is given with the id.
    pub fn with_parts(&self, parts: &[(&str, &str)]) -> String {
        for (id, text) in parts {
            self.part(id).inspect(|element| element.set_text_content(Some(text)));
        }
        format!("<!doctype html>\n{}\n", self.0.outer_html())
    }
}
