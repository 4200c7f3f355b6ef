//! The form's controls.

use leptos::html::Details;
use leptos::prelude::*;
use loadline_shared::plan::settings::{Control, Group, Setting, fields};
use loadline_view::words;

use super::draft::Draft;
use super::files::{FileNotes, Upload};
use crate::components::Select;

/// A radio button, for use within a `fieldset.choices`.
#[component]
pub fn Choice(
    group: &'static str,
    is_chosen: Signal<bool>,
    choose: impl Fn() + 'static,
    children: Children,
) -> impl IntoView {
    view! { <label><input type="radio" name=group prop:checked=is_chosen on:change=move |_| choose() />{children()}</label> }
}

/// A reference for a folded section that opens by itself when one of its `groups` has an error or a value.
pub fn self_opening_details(
    draft: Draft,
    groups: impl Fn() -> Vec<Group> + Copy + Send + Sync + 'static,
) -> NodeRef<Details> {
    let details = NodeRef::<Details>::new();
    let has_value = Memo::new(move |_| groups().into_iter().any(|group| draft.form.read().sets_any(group)));
    let has_error = Memo::new(move |_| groups().into_iter().any(|group| draft.has_error_in(group)));
    Effect::new(move || {
        if let Some(details) = details.get().filter(|_| has_value.get() | has_error.get()) {
            details.set_open(true);
        }
    });
    details
}

/// All the fields of a group.
#[component]
pub fn Fields(draft: Draft, group: Group) -> impl IntoView {
    fields()
        .filter(|field| field.group == group)
        .map(|field| view! { <Labelled draft field /> })
        .collect_view()
}

/// One field, with its label and its error.
#[component]
pub fn Labelled(draft: Draft, field: &'static Setting) -> impl IntoView {
    let Setting { name, label, hint, control, .. } = *field;
    let value = Memo::new(move |_| draft.form.read().get(name).to_owned());
    let set = move |text: String| draft.form.update(|form| form.set(name, text));
    let (is_invalid, error_id) = (move || draft.error(name).is_some().to_string(), format!("{name}-error"));
    // A path is taken only when it is complete, since the runner would try to read each half-typed one.
    let edit = move |text: String| match control {
        Control::File => draft.unfinished_path.set(Some((name, text))),
        _ => set(text),
    };
    let finish = move |text: String| {
        draft.unfinished_path.set(None);
        set(text);
        if matches!(field.group, Group::Model | Group::Engines) || name == "header" {
            draft.check();
        }
    };
    let typing = view! {
        <{..}
            id=name
            placeholder=move || draft.form.read().hint(field)
            spellcheck="false"
            aria-invalid=is_invalid
            aria-describedby=error_id
            prop:value=value
            on:input=move |event| edit(event_target_value(&event))
            on:change=move |event| finish(event_target_value(&event))
        />
    };
    let input = match control {
        Control::Text | Control::File => view! { <input autocomplete="off" {..typing} /> }.into_any(),
        Control::Lines => view! { <textarea rows="2" {..typing} /> }.into_any(),
        Control::Choice(words) => {
            let words = words.iter().map(|&word| (word.to_owned(), word.to_owned()));
            let options: Vec<(String, String)> =
                [(String::new(), hint.to_owned())].into_iter().chain(words).collect();
            view! { <Select label options value choose=set /> }.into_any()
        }
        Control::Switch => view! {
            <input
                id=name
                type="checkbox"
                prop:checked=move || !value.read().is_empty()
                on:change:target=move |event| set(if event.target().checked() { "on" } else { "" }.into())
            />
        }
        .into_any(),
    };
    let is_long = matches!(control, Control::Lines | Control::File)
        || ["extra-body", "pattern", "budget"].contains(&name);
    view! {
        <label class="field" class:double=is_long class:switch=control == Control::Switch>
            <span>{label}</span>
            {input}
        </label>
        {(control == Control::File).then(|| view! { <Upload draft field /><FileNotes draft field /> })}
        <FieldError draft name />
    }
}

#[component]
pub fn FieldError(draft: Draft, name: &'static str) -> impl IntoView {
    let text = Memo::new(move |_| draft.error(name).map(|error| words::problem(&error)));
    view! { <p class="error" id=format!("{name}-error") aria-live="polite">{text}</p> }
}
