//! The Workload section: the classes, and the source of prompts of the class that is shown.

use leptos::prelude::*;
use loadline_shared::plan::settings::Group;
use loadline_view::form::Source;

use super::draft::Draft;
use super::fields::{Choice, Fields, self_opening_details};
use super::files::{HiddenFileErrors, LengthsFromMetrics};
use crate::browser;

/// The groups that say what one request holds. The API and the source decide which are shown.
const REQUEST_GROUPS: [Group; 6] =
    [Group::Data, Group::Lengths, Group::Audio, Group::Workload, Group::Items, Group::Voice];

#[component]
pub fn Workload(draft: Draft) -> impl IntoView {
    let shows = move |group: Group| draft.form.read().shows(group);
    let source = move |source: Source| {
        let is_chosen = Signal::derive(move || draft.form.read().source() == Some(source));
        view! { <Choice group="workload" is_chosen choose=move || draft.form.update(|form| form.set_source(source))>{source.title()}</Choice> }
    };
    let api = Memo::new(move |_| draft.form.read().api());
    let is_mixed = move || draft.form.read().class_names().len() > 1;
    let details = self_opening_details(draft, || vec![Group::Conversations, Group::Waits]);
    let add = move |_| {
        draft.show_class(usize::MAX);
        request_animation_frame(|| browser::focus("#class-name"));
    };
    view! {
        <Show when=is_mixed><Classes draft /><HiddenFileErrors draft /></Show>
        <Show when=move || is_mixed() || draft.form.read().sets_any(Group::Class)>
            <div class="fields"><Fields draft group=Group::Class /></div>
        </Show>
        <Show when=move || !draft.form.read().is_traced() fallback=|| view! { <p class="note">"The prompt and reply lengths come from the trace."</p> }>
            <fieldset class="choices" aria-label="Workload presets">{move || Source::all(api.get()).into_iter().map(source).collect_view()}</fieldset>
            <div class="fields">
                {REQUEST_GROUPS.map(|group| view! { <Show when=move || shows(group)><Fields draft group /></Show> })}
                <Show when=move || shows(Group::Lengths)>
                    <p class="note double">
                        <span>
                            "Type a length ("<code>"512"</code>"), a range ("<code>"32..96"</code>"), a mean and standard deviation ("<code>"512~64"</code>" or "
                            <code>"lognormal:512~400"</code>"), or lengths with weights ("<code>"128:70,1024:30"</code>")."
                            <Show when=move || shows(Group::Engines)>" For input tokens, a list ("<code>"128,1024"</code>") measures each length."</Show>
                        </span>
                    </p>
                    <Show when=move || shows(Group::Workload)><LengthsFromMetrics draft /></Show>
                </Show>
            </div>
        </Show>
        <div class="more">
            <details node_ref=details>
                <summary>"Conversations, tools and shared prefixes"</summary>
                <div class="fields">
                    <Show when=move || shows(Group::Conversations)><Fields draft group=Group::Conversations /></Show>
                    <Fields draft group=Group::Waits />
                </div>
            </details>
            <button type="button" id="add-class" class="plain" title="Mix in another kind of request, with its own lengths and objectives" on:click=add>"Add a class"</button>
        </div>
    }
}

#[component]
fn Classes(draft: Draft) -> impl IntoView {
    let names = Memo::new(move |_| draft.form.read().class_names());
    let class = move |nth: usize| {
        let is_chosen = Signal::derive(move || draft.form.read().current_class() == nth);
        view! { <Choice group="class" is_chosen choose=move || draft.show_class(nth)>{move || names.read().get(nth).cloned()}</Choice> }
    };
    let remove = move |_| {
        browser::focus("#add-class");
        let rules = draft.form.write().remove_class();
        draft.rules.set(rules);
    };
    view! {
        <div class="row spread">
            <fieldset class="choices" aria-label="Class"><For each=move || 0..names.read().len() key=|&nth| nth children=class /></fieldset>
            <button type="button" class="plain" on:click=remove>"Remove this class"</button>
        </div>
    }
}

/// Names the class that the fields below belong to, if there are several classes.
#[component]
pub fn ClassNote(draft: Draft) -> impl IntoView {
    let name = Memo::new(move |_| {
        let (mut names, current) = draft.form.with(|form| (form.class_names(), form.current_class()));
        (names.len() > 1).then(|| names.swap_remove(current))
    });
    move || {
        name.get().map(|name| view! { <p class="note">"These apply to the class "<b>{name}</b>". Switch class under Workload."</p> })
    }
}
