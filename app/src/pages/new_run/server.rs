//! Which server to measure, and whether it answers.

use leptos::ev::KeyboardEvent;
use leptos::prelude::*;
use loadline_shared::plan::Plan;
use loadline_shared::plan::settings::setting;
use loadline_view::form::Form;
use loadline_view::protocol::{ApiKey, Connection, KEY_VARIABLE};
use loadline_view::words::{naming_fields, sentence};
use wasm_bindgen::JsCast;

use super::draft::{Check, Draft};
use super::fields::{Choice, FieldError, Labelled};
use crate::browser;
use crate::components::{Icon, Select};

/// A handler that checks the connection at Enter, even if the field has not changed.
fn check_on_enter(draft: Draft) -> impl Fn(KeyboardEvent) {
    move |event| {
        if event.key() == "Enter" {
            draft.check();
        }
    }
}

#[component]
pub fn Server(draft: Draft) -> impl IntoView {
    let is_sim = Memo::new(move |_| draft.form.read().is_sim());
    let choose = move |switch: fn(&mut Form)| {
        draft.form.update(switch);
        draft.check();
    };
    // A URL is checked only when it is pasted or complete, since half of a URL may name another server.
    let input = move |event: leptos::ev::Event, text: String| {
        draft.form.update(|form| form.aim(text));
        if event.dyn_ref::<web_sys::InputEvent>().is_some_and(|event| event.input_type() == "insertFromPaste")
        {
            draft.check();
        }
    };
    let shown = move || draft.form.read().url().to_owned();
    view! {
        <div class="row">
            <fieldset class="choices" aria-label="Kind of server">
                <Choice group="server" is_chosen=Signal::derive(move || !is_sim.get()) choose=move || choose(Form::choose_real_server)>"URL"</Choice>
                <Choice group="server" is_chosen=is_sim.into() choose=move || choose(Form::choose_sim)>"Simulated server"</Choice>
            </fieldset>
            <input
                id="target"
                class="grow mono"
                class:idle=is_sim
                inputmode="url"
                spellcheck="false"
                autocapitalize="off"
                aria-label=setting("target").label
                aria-describedby="target-error"
                aria-invalid=move || draft.error("target").is_some().to_string()
                placeholder="Paste a URL, such as host:8000"
                prop:value=shown
                on:input=move |event| input(event.clone(), event_target_value(&event))
                on:change=move |_| draft.check()
                on:keydown=check_on_enter(draft)
            />
        </div>
        <FieldError draft name="target" />
        <Show when=move || draft.error("target").is_none()><CheckResult draft /></Show>
    }
}

/// The result of the check, with the choice of model and the field for a key.
#[component]
fn CheckResult(draft: Draft) -> impl IntoView {
    // The controls that the last check asked for stay on the page during the next check.
    let last = Memo::new(move |before: Option<&Connection>| match draft.check.get() {
        Check::Done(connection) => connection,
        Check::NotYet | Check::Waiting => before.cloned().unwrap_or_default(),
    });
    let state = move || match draft.check.get() {
        Check::NotYet => view! { <span class="muted">"Not checked yet"</span> }.into_any(),
        Check::Waiting => view! { <span class="muted">"Checking…"</span> }.into_any(),
        Check::Done(Connection { problem: Some(problem), wants_key, .. }) => {
            let remedy = if wants_key {
                "Type the server’s API key below.".into()
            } else {
                sentence(&naming_fields(&problem.remedy))
            };
            view! { <span class="why"><b class="fail"><Icon kind="fail" />{sentence(&problem.cause)}</b>" "{remedy}</span> }.into_any()
        }
        Check::Done(Connection { server, .. }) => {
            let text = server.map_or("Connected".into(), |name| format!("Connected to {name}"));
            view! { <span class="verdict pass"><Icon kind="pass" />{text}</span> }.into_any()
        }
    };
    let trial = move || match draft.check.get() {
        Check::Done(connection) => connection.trial.map(
            |trial| view! { <span><span class="muted">"Trial request: "</span>{trial.in_words()}</span> },
        ),
        Check::NotYet | Check::Waiting => None,
    };
    let notes = move || match draft.check.get() {
        Check::Done(connection) => {
            connection.notes.into_iter().map(|note| view! { <p class="note">{note}</p> }).collect()
        }
        Check::NotYet | Check::Waiting => Vec::new(),
    };
    let model = Signal::derive(move || {
        let named = Some(draft.form.read().get("model").to_owned()).filter(|named| !named.is_empty());
        named
            .or_else(|| last.read().model.clone().filter(|_| last.read().models.len() == 1))
            .unwrap_or_default()
    });
    let models = Signal::derive(move || {
        let (listed, model) = (last.read().models.clone(), model.get());
        let other = (!listed.contains(&model))
            .then(|| (model.clone(), if model.is_empty() { "Choose one…".into() } else { model }));
        other.into_iter().chain(listed.into_iter().map(|name| (name.clone(), name))).collect::<Vec<_>>()
    });
    let choose = move |name: String| {
        draft.form.update(|form| form.set("model", name));
        draft.check();
    };
    let is_listed = move || !last.read().models.is_empty();
    let is_unlisted = move || {
        !is_listed() && !last.read().wants_key && (last.read().problem.is_some() || !model.read().is_empty())
    };
    let is_good = move || matches!(draft.check.get(), Check::Done(Connection { problem: None, .. }));
    let again = move |_| {
        browser::focus("#target");
        draft.check();
    };
    view! {
        <div class="check" class:good=is_good>
            <span id="connection" role="status">{state}</span>
            <Show when=is_listed>
                <label><span class="muted">"Model "</span><Select label="Model" options=models value=model choose /></label>
            </Show>
            {trial}
            <Show when=is_unlisted><Labelled draft field=setting("model") /></Show>
            <Show when=move || last.read().wants_key><KeyField draft /></Show>
            <Show when=move || !is_good()><button type="button" on:click=again>"Check the connection"</button></Show>
        </div>
        {notes}
        <Show when=move || last.read().is_metered && draft.plan.read().as_ref().is_ok_and(Plan::is_unbounded)>
            <p class="note" id="metered">
                {move || last.read().billing.clone()}
                " So a sweep needs a limit on the tokens that it may use. Type “none” as the limit if tokens cost you nothing. "
                <button type="button" on:click=|_| browser::focus("#max-total-tokens")>"Set a token limit"</button>
            </p>
        </Show>
    }
}

#[component]
pub fn KeyField(draft: Draft) -> impl IntoView {
    let typed = move || match draft.key.get() {
        ApiKey::Typed(key) => key,
        ApiKey::None | ApiKey::Environment => String::new(),
    };
    let uses_runners_key = move || draft.key.get() == ApiKey::Environment;
    let type_key =
        move |key: String| draft.key.set(if key.is_empty() { ApiKey::None } else { ApiKey::Typed(key) });
    let toggle = move |is_on: bool| {
        draft.key.set(if is_on { ApiKey::Environment } else { ApiKey::None });
        draft.check();
    };
    view! {
        <div class="fields key">
            <label class="field double">
                <span>"API key (never saved)"</span>
                <input
                    type="password"
                    autocomplete="off"
                    disabled=uses_runners_key
                    prop:value=typed
                    on:input:target=move |event| type_key(event.target().value())
                    on:change=move |_| draft.check()
                    on:keydown=check_on_enter(draft)
                />
            </label>
            <Show when=move || draft.runner.access.has_key>
                <label class="field switch double">
                    <span>{format!("Use the key in {KEY_VARIABLE}")}</span>
                    <input type="checkbox" prop:checked=uses_runners_key on:change:target=move |event| toggle(event.target().checked()) />
                </label>
            </Show>
        </div>
    }
}
