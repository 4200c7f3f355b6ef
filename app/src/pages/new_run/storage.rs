//! Keeps the form in the browser. A tab has its own copy, and a new tab starts from the form that was edited last.

use leptos::prelude::window;
use loadline_view::form::Form;
use loadline_view::protocol::ApiKey;
use web_sys::Storage;

use crate::connection::Runner;

const FORM: &str = "form";
/// Holds the user's choice to send the key in the runner's environment.
const KEY_CONSENT: &str = "key-consent";

fn of_tab() -> Option<Storage> {
    window().session_storage().ok()?
}

fn of_all_tabs() -> Option<Storage> {
    window().local_storage().ok()?
}

fn read(storage: Option<Storage>, name: &str) -> Option<String> {
    storage?.get_item(name).ok()?
}

/// Stores `text`, or else removes the item. A full storage must not keep an older text.
fn write(storage: Option<Storage>, name: &str, text: Option<&str>) {
    let Some(storage) = storage else { return };
    if text.is_none_or(|text| storage.set_item(name, text).is_err()) {
        let _ = storage.remove_item(name);
    }
}

/// The choice to send the runner's key holds for one server, and for one start of the runner, since the next may have
/// another key.
fn consent(runner: Runner, server: Option<String>) -> String {
    format!("{} {}", runner.token(), server.unwrap_or_default())
}

/// The stored form or else the default one, and the key to use with it.
pub fn load(runner: Runner) -> (Form, ApiKey) {
    let mut stored = [of_tab(), of_all_tabs()].into_iter().filter_map(|storage| read(storage, FORM));
    let form = stored.find_map(|text| Form::from_stored(&text)).unwrap_or_default();
    let has_consent = read(of_tab(), KEY_CONSENT) == Some(consent(runner, form.origin()));
    (form, if has_consent { ApiKey::Environment } else { ApiKey::None })
}

/// Stores the form without its credentials. `key_server` is the server that `key` is meant for.
pub fn save(runner: Runner, form: &Form, key: &ApiKey, key_server: Option<String>) {
    let text = form.to_stored(key);
    write(of_tab(), FORM, Some(&text));
    write(of_all_tabs(), FORM, Some(&text));
    let consent = (*key == ApiKey::Environment).then(|| consent(runner, key_server));
    write(of_tab(), KEY_CONSENT, consent.as_deref());
}
