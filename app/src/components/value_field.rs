//! A text field whose value takes effect while it is typed.

use leptos::prelude::*;
use loadline_shared::base::text::Invalid;
use loadline_view::words;

/// A labelled text field. `value` is the text in force, and `apply` changes it at each keystroke.
///
/// While `check` refuses the typed text, the text from before the edit is in force, and not the last valid beginning
/// of what was typed. An edit ends with Enter, or when the field loses the focus.
#[component]
pub fn ValueField(
    #[prop(into)] id: String,
    label: &'static str,
    /// The name for a screen reader, if the label alone would not tell the field from others.
    #[prop(optional, into)]
    name: Option<String>,
    /// What a blank field means.
    #[prop(into)]
    hint: String,
    value: Signal<String>,
    check: impl Fn(&str) -> Option<Invalid> + Copy + Send + Sync + 'static,
    apply: impl Fn(String) + Copy + 'static,
) -> impl IntoView {
    let value = Memo::new(move |_| value.get());
    let (typed, before) = (RwSignal::new(String::new()), RwSignal::new(String::new()));
    let applied = StoredValue::new(String::new());
    let start_from = move |text: String| {
        // Only an address can bring an invalid value.
        before.set(if check(&text).is_none() { text.clone() } else { String::new() });
        applied.set_value(text.clone());
        typed.set(text);
    };
    start_from(value.get_untracked());
    // A value that the field did not apply itself has been changed elsewhere.
    Effect::new(move || {
        if value.get() != applied.get_value() {
            start_from(value.get());
        }
    });
    let edit = move |text: String| {
        applied.set_value(if check(&text).is_none() { text.clone() } else { before.get_untracked() });
        typed.set(text);
        apply(applied.get_value());
    };
    let error = Memo::new(move |_| check(&typed.read()));
    let message = move || {
        let kept = Some(before.get()).filter(|kept| !kept.trim().is_empty());
        let kept = kept.map(|kept| format!(" The page still uses {kept}.")).unwrap_or_default();
        error.get().map(|error| words::problem(&error) + &kept)
    };
    let error_id = format!("{id}-error");
    view! {
        <label class="field">
            <span>{label}</span>
            <input
                id=id
                aria-label=name
                placeholder=hint
                autocomplete="off"
                spellcheck="false"
                aria-invalid=move || error.read().is_some().to_string()
                aria-describedby=error_id.clone()
                prop:value=typed
                on:input:target=move |event| edit(event.target().value())
                on:change=move |_| before.set(applied.get_value())
            />
        </label>
        <p class="error" id=error_id role="alert">{message}</p>
    }
}
