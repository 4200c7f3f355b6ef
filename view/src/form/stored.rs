//! A form as JSON for the browser's storage. It has every field as it was typed, but no credential.

use std::collections::BTreeMap;

use loadline_shared::plan::Mode;
use loadline_shared::plan::settings::{self, Control};
use serde::{Deserialize, Serialize};

use super::classes::ClassForm;
use super::server::RealServer;
use super::{Form, Rules, Values};
use crate::protocol::ApiKey;

type StoredValues = BTreeMap<String, String>;

#[derive(Serialize, Deserialize)]
struct StoredForm {
    mode: Mode,
    values: StoredValues,
    classes: Vec<StoredClass>,
    current: usize,
    real_server: RealServer,
    missing_secrets: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct StoredClass {
    values: StoredValues,
    has_data: bool,
    is_source_chosen: bool,
    rules: Option<Rules>,
}

fn store_values(values: Values) -> StoredValues {
    values.into_iter().map(|(name, text)| (name.into(), text)).collect()
}

/// The stored values that the form can show. Another version of loadline may have stored other fields and choices.
fn restore_values(mut stored: StoredValues, is_per_class: bool) -> Values {
    let fields = settings::fields().filter(|field| field.group.is_per_class() == is_per_class);
    let values = fields.filter_map(|field| match (field.control, stored.remove(field.name)?) {
        (Control::Choice(words), text) if !words.contains(&&*text) => None,
        (_, text) => Some((field.name, text)),
    });
    values.collect()
}

impl From<ClassForm> for StoredClass {
    fn from(ClassForm { values, has_data, is_source_chosen, rules }: ClassForm) -> Self {
        Self { values: store_values(values), has_data, is_source_chosen, rules }
    }
}

impl From<StoredClass> for ClassForm {
    fn from(StoredClass { values, has_data, is_source_chosen, rules }: StoredClass) -> Self {
        Self { values: restore_values(values, true), has_data, is_source_chosen, rules }
    }
}

impl Form {
    /// The form as text to store. `key` is not stored, and is removed from any field that holds it.
    pub fn to_stored(&self, key: &ApiKey) -> String {
        let Self { mode, values, classes, current, real_server, missing_secrets } = self.without_secrets(key);
        let (values, classes) = (store_values(values), classes.into_iter().map(Into::into).collect());
        let stored = StoredForm { mode, values, classes, current, real_server, missing_secrets };
        serde_json::to_string(&stored).expect("every key is a string")
    }

    /// Reads a stored form. Returns `None` if the text is damaged.
    pub fn from_stored(text: &str) -> Option<Self> {
        let StoredForm { mode, values, classes, current, real_server, missing_secrets } =
            serde_json::from_str(text).ok()?;
        Some(Self {
            mode,
            values: restore_values(values, false),
            current: current.min(classes.len().checked_sub(1)?),
            classes: classes.into_iter().map(Into::into).collect(),
            real_server,
            missing_secrets,
        })
    }
}
