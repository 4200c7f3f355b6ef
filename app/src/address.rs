//! The page's address. The path says which page to show. The fragment holds state that the server does not need to
//! see.

use leptos::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use url::form_urlencoded;
use wasm_bindgen::JsValue;

/// The page that an address names.
pub enum Route {
    NewRun,
    Runs,
    Compare,
    Run(String),
    NewTune,
    Tune(String),
}

impl Route {
    pub fn current() -> Self {
        let path = window().location().pathname().unwrap_or_default();
        let decoded = |name: &str| js_sys::decode_uri_component(name).map(String::from).unwrap_or_default();
        let path = path.trim_start_matches('/');
        match path.split_once('/').unwrap_or((path, "")) {
            ("runs", "") => Self::Runs,
            ("runs", name) => Self::Run(decoded(name)),
            ("tunes", name) => Self::Tune(decoded(name)),
            ("tune", _) => Self::NewTune,
            ("compare", _) => Self::Compare,
            _ => Self::NewRun,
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

/// The address of a tune's page.
pub fn of_tune(name: &str) -> String {
    format!("/tunes/{}", encoded(name))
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

/// A signal whose value is kept in the fragment under `key`, as JSON, while it differs from `default`. `adopt` makes the
/// value from what the fragment gives and from the default.
pub fn kept<T>(key: &'static str, default: T, adopt: impl Fn(T, T) -> T + Copy + 'static) -> RwSignal<T>
where
    T: Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static,
{
    let default = StoredValue::new(default);
    let in_address = move || match get(key).and_then(|json| serde_json::from_str(&json).ok()) {
        Some(given) => adopt(given, default.get_value()),
        None => default.get_value(),
    };
    let signal = RwSignal::new(in_address());
    window_event_listener(leptos::ev::hashchange, move |_| signal.set(in_address()));
    Effect::new(move || {
        let chosen = Some(signal.get()).filter(|chosen| *chosen != *default.read_value());
        set(key, chosen.and_then(|chosen| serde_json::to_string(&chosen).ok()));
    });
    signal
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
