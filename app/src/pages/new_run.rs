//! The form that starts a run.

mod draft;
mod fields;
mod launch;
mod server;

use leptos::prelude::*;
use leptos::task::spawn_local;
use loadline_shared::form::{Group, Mode, WORKLOADS};
use loadline_shared::plan;
use loadline_shared::text::Invalid;

use self::draft::Draft;
use self::fields::{Choice, Fields};
use self::launch::LaunchPanel;
use self::server::{KeyField, Server};
use crate::components::{Objectives, Problem};
use crate::connection::Runner;
use crate::{address, browser};

const MODES: [(Mode, &str, &str); 3] = [
    (Mode::Sweep, "Sweep", "Find capacity and the SLO load"),
    (Mode::Rate, "Fixed rate", "Test the rates that you name"),
    (Mode::Concurrency, "Concurrency", "Keep a set number in flight"),
];

const ADVANCED: [(Group, &str, &str); 7] = [
    (Group::Server, "Connection", "How to reach it"),
    (Group::Requests, "Requests", "What they hold"),
    (Group::Steps, "Steps", "How each is run"),
    (Group::Search, "Search", "How the loads are found"),
    (Group::Limits, "Safety limits", "For the whole run"),
    (Group::Sizing, "Sizing", "Replicas and cost"),
    (Group::Notes, "Notes", "What was measured"),
];

#[component]
pub fn NewRun(runner: Runner) -> impl IntoView {
    browser::set_title("New run");
    let (draft, problem) = (Draft::new(runner), RwSignal::new(None::<Invalid>));
    let open = move |name: String, text: Result<String, Invalid>| {
        let refusal = text.and_then(|text| draft.open(&text)).err();
        problem
            .set(refusal.map(|bad| Invalid::new(format!("cannot open {name}: {}", bad.cause), bad.remedy)));
    };
    match address::get("again") {
        Some(name) => spawn_local(async move { open(name.clone(), runner.plan(&name).await) }),
        None => draft.check(),
    }
    let open_file = move |input: web_sys::HtmlInputElement| {
        if let Some(file) = input.files().and_then(|files| files.get(0)).map(gloo_file::File::from) {
            spawn_local(async move { open(file.name(), read(&file).await) });
        }
        // So that the same file can be opened again, once it has been mended.
        input.set_value("");
    };
    let submit = move |event: leptos::ev::SubmitEvent| {
        event.prevent_default();
        draft.start();
    };
    view! {
        <header class="head">
            <h1>"New run"</h1>
            <label class="button plain">
                "Open a plan file…"
                <input type="file" class="unseen" accept=".toml,.txt" on:change:target=move |event| open_file(event.target()) />
            </label>
        </header>
        <Problem problem />
        <form class="split" novalidate on:submit=submit>
            <div>
                <Ask title="Server" note="What to measure"><Server draft /></Ask>
                <Ask title="Workload" note="What to send"><Workload draft /></Ask>
                <Ask title="Load" note="How hard to push"><Load draft /></Ask>
                <Ask title="Objectives" note="You can change them after the run"><Objectives rules=draft.rules /></Ask>
                <Advanced draft />
            </div>
            <LaunchPanel draft />
        </form>
    }
}

/// The browser decodes it: UTF-8, or UTF-16 with a byte-order mark.
async fn read(file: &gloo_file::File) -> Result<String, Invalid> {
    plan::check_size(file.size())?;
    let text = gloo_file::futures::read_as_text(file)
        .await
        .map_err(|error| Invalid::new(error.to_string(), "Check the file"))?;
    if text.contains(char::REPLACEMENT_CHARACTER) { Err(plan::not_unicode()) } else { Ok(text) }
}

#[component]
fn Ask(title: &'static str, note: &'static str, children: Children) -> impl IntoView {
    view! {
        <section class="ask" aria-label=title>
            <header><h2>{title}</h2><p class="note">{note}</p></header>
            <div class="stack">{children()}</div>
        </section>
    }
}

#[component]
fn Workload(draft: Draft) -> impl IntoView {
    let preset = move |nth: usize| {
        let is_chosen = Signal::derive(move || draft.form.read().workload() == Some(nth));
        view! { <Choice group="workload" is_chosen choose=move || draft.form.update(|form| form.set_workload(nth))>{WORKLOADS[nth].0}</Choice> }
    };
    view! {
        <fieldset class="choices" aria-label="Workload presets">{(0..WORKLOADS.len()).map(preset).collect_view()}</fieldset>
        <div class="fields">
            <Fields draft group=Group::Workload />
            <p class="note double">
                <span>"Fixed "<code>"512"</code>", uniform "<code>"32..96"</code>", or normal "<code>"512~64"</code></span>
            </p>
        </div>
    }
}

#[component]
fn Load(draft: Draft) -> impl IntoView {
    let mode = Memo::new(move |_| draft.form.read().mode);
    let choice = move |(own, name, note): (Mode, &'static str, &'static str)| {
        view! {
            <Choice group="mode" is_chosen=Signal::derive(move || mode.get() == own) choose=move || draft.form.update(|form| form.mode = own)>
                <b>{name}</b><small>{note}</small>
            </Choice>
        }
    };
    let note = move || match mode.get() {
        Mode::Sweep => "A sweep overloads the server on purpose.",
        Mode::Rate | Mode::Concurrency => "A list, such as 5,10, runs a step for each.",
    };
    view! {
        <fieldset class="choices cards" aria-label="Kind of load">{MODES.map(choice)}</fieldset>
        <div class="fields">
            {move || view! { <Fields draft group=Group::Load(mode.get()) /> }}
            <Fields draft group=Group::Length />
            <p class="note" class:double=move || mode.get() != Mode::Sweep>{note}</p>
        </div>
    }
}

#[component]
fn Advanced(draft: Draft) -> impl IntoView {
    let details = NodeRef::<leptos::html::Details>::new();
    // It opens for what must not be overlooked: an error, or a setting that a plan brought.
    let needs_a_look =
        Memo::new(move |_| ADVANCED.iter().any(|&(group, ..)| draft.form.read().sets_any(group)));
    let has_error = Memo::new(move |_| ADVANCED.iter().any(|&(group, ..)| draft.has_error_in(group)));
    Effect::new(move || {
        if let Some(details) = details.get().filter(|_| needs_a_look.get() | has_error.get()) {
            details.set_open(true);
        }
    });
    let part = move |(group, title, note): (Group, &'static str, &'static str)| {
        view! {
            <Show when=move || group.counts_in(draft.form.read().mode)>
                <Ask title note>
                    {(group == Group::Server).then(|| view! { <KeyField draft /> })}
                    <div class="fields"><Fields draft group /></div>
                </Ask>
            </Show>
        }
    };
    view! {
        <details class="ask" node_ref=details>
            <summary>"Advanced"<small>"API key, headers, arrivals, safety limits, time-out, seed, labels"</small></summary>
            {ADVANCED.map(part)}
        </details>
    }
}
