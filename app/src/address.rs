//! The page's address. The path says which page to show. The fragment holds state that the server does not need to
//! see.

use leptos::prelude::window;
use url::form_urlencoded;
use wasm_bindgen::JsValue;

/// The page that an address names.
pub enum Route {
    NewRun,
    Runs,
    Compare,
    Run(String),
}

impl Route {
    pub fn current() -> Self {
        let path = window().location().pathname().unwrap_or_default();
        match path.strip_prefix("/runs") {
            None if path == "/compare" => Self::Compare,
            None => Self::NewRun,
            Some("" | "/") => Self::Runs,
            Some(name) => {
                Self::Run(js_sys::decode_uri_component(&name[1..]).map(String::from).unwrap_or_default())
            }
        }
    }
}

/// Escapes `text` for use as one segment of a path, or as one value of a query.
pub fn encoded(text: &str) -> String {
    js_sys::encode_uri_component(text).into()
}

/// The address of a run's page.
pub fn of_run(name: &str) -> String {
    format!("/runs/{}", encoded(name))
}

/// The key of the fragment that names the run to repeat.
pub const AGAIN: &str = "again";

/// The address of the new-run form, filled in with the plan of the run `name`.
pub fn to_repeat(name: &str) -> String {
    format!("/new#{AGAIN}={}", encoded(name))
}

pub fn go_to(address: &str) {
    let _ = window().location().assign(address);
}

fn fragment() -> Vec<(String, String)> {
    let hash = window().location().hash().unwrap_or_default();
    form_urlencoded::parse(hash.trim_start_matches('#').as_bytes()).into_owned().collect()
}

/// The value of a key of the fragment.
pub fn get(key: &str) -> Option<String> {
    fragment().into_iter().find(|pair| pair.0 == key).map(|pair| pair.1)
}

/// Sets or removes a key of the fragment, without a new entry in the history.
pub fn set(key: &str, value: Option<String>) {
    let mut pairs = fragment();
    pairs.retain(|pair| pair.0 != key);
    pairs.extend(value.map(|value| (key.to_owned(), value)));
    // The signs of an SLO need no escape in a fragment, so they are left readable.
    let write = |(key, value): &(String, String)| {
        format!(
            "{}={}",
            encoded(key),
            encoded(value).replace("%3D", "=").replace("%2C", ",").replace("%3A", ":")
        )
    };
    let hash = pairs.iter().map(write).collect::<Vec<_>>().join("&");
    let whole = window().location().href().unwrap_or_default();
    let page = whole.split('#').next().unwrap_or_default();
    let address = if hash.is_empty() { page.to_owned() } else { format!("{page}#{hash}") };
    let _ = window()
        .history()
        .and_then(|history| history.replace_state_with_url(&JsValue::NULL, "", Some(&address)));
}
