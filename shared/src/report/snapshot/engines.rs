//! Keeps the user's folders out of what a page says about a batch's engines.

use serde_json::Value;

use crate::plan::{Plan, file_name};
use crate::summary::Summary;

pub(super) fn hide_folders(plan: &mut Plan, summary: &mut Summary) {
    if !plan.is_batch() {
        return;
    }
    let engines = plan.without_secrets().0.engines().to_vec();
    plan.edit(|file| {
        file.engines = engines;
        let options = file.engines.iter_mut().flat_map(|engine| engine.options.values_mut());
        options.flat_map(|values| &mut values.0).for_each(in_value);
        file.models_mut().for_each(|model| *model = without_folder(model).into());
    });
    summary.setup.engines = plan.variants();
    for state in summary.engines.values_mut() {
        state.settings.values_mut().for_each(in_value);
        state.model.iter_mut().chain(&mut state.problem).for_each(in_words);
    }
    summary.failures.values_mut().for_each(|failures| in_words(&mut failures.first.message));
}

/// Shortens a path to its last part. A model's name on the hub has only one slash, and stays whole.
fn without_folder(text: &str) -> &str {
    let is_path = text.starts_with(['/', '.', '~']) || text.contains('\\') || text.matches('/').count() > 1;
    if is_path && !text.contains("://") { file_name(text) } else { text }
}

fn in_value(value: &mut Value) {
    match value {
        Value::String(text) => *text = without_folder(text).into(),
        Value::Array(items) => items.iter_mut().for_each(in_value),
        Value::Object(fields) => fields.values_mut().for_each(in_value),
        _ => {}
    }
}

fn in_words(text: &mut String) {
    *text = text.split_inclusive([' ', '\'', '"']).map(without_folder).collect();
}
