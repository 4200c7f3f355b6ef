//! The form that starts a run.

mod draft;
mod fields;
mod files;
mod inspection;
mod launch;
mod server;
mod workload;

use leptos::prelude::*;
use leptos::task::spawn_local;
use loadline_shared::base::text::Invalid;
use loadline_shared::plan::settings::Group;
use loadline_shared::plan::{self, Mode};
use loadline_view::protocol::{Entry, State};

use self::draft::Draft;
use self::fields::{Choice, Fields, self_opening_details};
use self::launch::LaunchPanel;
use self::server::{KeyField, Server};
use self::workload::{ClassNote, Workload};
use crate::components::{Objectives, Problem};
use crate::connection::Runner;
use crate::{address, browser};

/// Each kind of run, with its title and its description.
const MODES: [(Mode, &str, &str); 6] = [
    (Mode::Sweep, "Sweep", "Find capacity and the SLO load"),
    (Mode::Rate, "Fixed rate", "Test the rates that you name"),
    (Mode::Concurrency, "Concurrency", "Keep a set number in flight"),
    (Mode::Pattern, "Pattern", "Burst, then time the recovery"),
    (Mode::Trace, "Trace", "Replay recorded traffic"),
    (Mode::Batch, "Batch", "Compare engines by throughput"),
];

/// The groups under "Advanced", each with its title and its description.
const ADVANCED: [(Group, &str, &str); 13] = [
    (Group::Server, "Connection", "How to reach it"),
    (Group::Budget, "Latency budget", "Execution gets the rest"),
    (Group::Metrics, "Metrics and tracing", "Where the time goes"),
    (Group::Retries, "Retries", "After a refusal"),
    (Group::Requests, "Requests", "What they hold"),
    (Group::Text, "Text", "How it is made"),
    (Group::Trace, "Trace", "Sweep its requests"),
    (Group::Steps, "Steps", "How each is run"),
    (Group::Search, "Search", "How the loads are found"),
    (Group::Limits, "Safety limits", "For the whole run"),
    (Group::Job, "Many machines", "Under Slurm or Kubernetes"),
    (Group::Sizing, "Sizing", "Replicas and cost"),
    (Group::Notes, "Notes", "What was measured"),
];

#[component]
pub fn NewRun(runner: Runner) -> impl IntoView {
    browser::set_title("New run");
    let (draft, problem) = (Draft::new(runner), RwSignal::new(None::<Invalid>));
    let open =
        move |name: String, text: Result<String, Invalid>| {
            let refusal = text.and_then(|text| draft.open(&text)).err();
            problem.set(refusal.map(|invalid| {
                Invalid::new(format!("cannot open {name}: {}", invalid.cause), invalid.remedy)
            }));
        };
    match address::get("again") {
        Some(name) => spawn_local(async move { open(name.clone(), runner.plan(&name).await) }),
        None => draft.check(),
    }
    let running = RwSignal::new(None::<Entry>);
    spawn_local(async move {
        running
            .set(runner.runs().await.unwrap_or_default().into_iter().find(|run| run.state == State::Running));
    });
    let open_file = move |input: web_sys::HtmlInputElement| {
        if let Some(file) = browser::chosen_file(&input).map(gloo_file::File::from) {
            spawn_local(async move { open(file.name(), read(&file).await) });
        }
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
        {move || running.get().map(|Entry { name, title, .. }| view! {
            <p class="note" id="running" role="status">"A run is going, and another can start when it ends: "<a href=address::of_run(&name)>{title}</a></p>
        })}
        <form class="split" novalidate on:submit=submit>
            <div>
                <Show when=move || draft.form.read().shows(Group::Target) fallback=move || view! { <Engines draft /> }>
                    <Section title="Server" note="What to measure"><Server draft /></Section>
                </Show>
                <Section title="Workload" note="What to send"><Workload draft /></Section>
                <Section title="Load" note="How hard to push"><Load draft /></Section>
                <Show when=move || draft.form.read().shows(Group::Objectives)>
                    <Section title="Objectives" note="You can change them after the run"><ClassNote draft /><Objectives rules=draft.rules /></Section>
                </Show>
                <Advanced draft />
            </div>
            <LaunchPanel draft />
        </form>
    }
}

/// Reads a plan file. The browser decodes UTF-8, and UTF-16 with a byte-order mark.
async fn read(file: &gloo_file::File) -> Result<String, Invalid> {
    plan::check_size(file.size())?;
    let text = gloo_file::futures::read_as_text(file)
        .await
        .map_err(|error| Invalid::new(error.to_string(), "Check the file"))?;
    if text.contains(char::REPLACEMENT_CHARACTER) { Err(plan::not_unicode()) } else { Ok(text) }
}

/// A titled section of the form.
#[component]
fn Section(title: &'static str, note: &'static str, children: Children) -> impl IntoView {
    view! {
        <section class="ask" aria-label=title>
            <header><h2>{title}</h2><p class="note">{note}</p></header>
            <div class="stack">{children()}</div>
        </section>
    }
}

#[component]
fn Engines(draft: Draft) -> impl IntoView {
    view! {
        <Section title="Engines" note="What to compare">
            <div class="fields"><Fields draft group=Group::Engines /><Fields draft group=Group::Model /></div>
            <p class="note">"After NAME= comes a URL, transformers:MODEL, vllm:MODEL or minivllm:MODEL."</p>
        </Section>
    }
}

#[component]
fn Load(draft: Draft) -> impl IntoView {
    let mode = Memo::new(move |_| draft.form.read().mode);
    let choice = move |(offered, name, note): (Mode, &'static str, &'static str)| {
        view! {
            <Choice group="mode" is_chosen=Signal::derive(move || mode.get() == offered) choose=move || draft.form.update(|form| form.mode = offered)>
                <b>{name}</b><small>{note}</small>
            </Choice>
        }
    };
    let note = move || match mode.get() {
        Mode::Sweep => "A sweep overloads the server on purpose.",
        Mode::Rate | Mode::Concurrency => "A list, such as 5,10, runs a step for each.",
        Mode::Pattern => "The rates follow each other without a break. A rate of 0 is a pause.",
        Mode::Trace => "A list of speeds, such as 1,2,4, runs a step for each.",
        Mode::Batch => "Each engine gets the same prompts, all at once.",
    };
    view! {
        <fieldset class="choices cards" aria-label="Kind of load">{MODES.map(choice)}</fieldset>
        <div class="fields">
            <Show when=move || mode.get() == Mode::Trace><Fields draft group=Group::Trace /></Show>
            {move || view! { <Fields draft group=Group::Load(mode.get()) /> }}
            <Show when=move || draft.form.read().shows(Group::StepLength)><Fields draft group=Group::StepLength /></Show>
            <p class="note" class:double=move || mode.get() != Mode::Sweep>{note}</p>
        </div>
    }
}

#[component]
fn Advanced(draft: Draft) -> impl IntoView {
    // The field for a trace is here only in a sweep. In a replay it is in the Load section.
    let is_here = move |group: Group| {
        draft.form.read().shows(group) && (group != Group::Trace || draft.form.read().mode == Mode::Sweep)
    };
    let details = self_opening_details(draft, move || {
        ADVANCED.iter().map(|part| part.0).filter(|&group| is_here(group)).collect()
    });
    let part = move |(group, title, note): (Group, &'static str, &'static str)| {
        view! {
            <Show when=move || is_here(group)>
                <Section title note>
                    {(group == Group::Server).then(|| view! { <KeyField draft /> })}
                    {group.is_per_class().then(|| view! { <ClassNote draft /> })}
                    <div class="fields"><Fields draft group /></div>
                </Section>
            </Show>
        }
    };
    view! {
        <details class="ask" node_ref=details>
            <summary>"Advanced"<small>"API key, headers, latency budget, metrics, retries, tokenizer, arrivals, safety limits, sizing, labels"</small></summary>
            {ADVANCED.map(part)}
        </details>
    }
}
