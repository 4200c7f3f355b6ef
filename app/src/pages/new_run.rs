//! The form that starts a run.

mod blocker;
mod draft;
mod fields;
mod files;
mod inspection;
mod launch;
mod notices;
mod sections;
mod server;
mod storage;
mod tune;
mod workload;

use leptos::prelude::*;
use leptos::task::spawn_local;
use loadline_shared::base::text::Invalid;
use loadline_shared::plan::settings::Group;
use loadline_shared::plan::{self, Mode};
use loadline_view::form::Form;

use self::draft::Draft;
use self::fields::{Choice, Fields};
use self::launch::LaunchPanel;
use self::notices::{BlockerNotice, CredentialNotices};
use self::sections::{Advanced, ObjectivesSection, Section};
use self::server::Server;
pub use self::tune::NewTune;
use self::workload::Workload;
use crate::components::Problem;
use crate::connection::Runner;
use crate::{address, browser};

/// Each kind of run, with its title and its description.
const MODES: [(Mode, &str, &str); 6] = [
    (Mode::Sweep, "Sweep", "Find how much load it can take"),
    (Mode::Rate, "Fixed rate", "Send requests at a steady rate"),
    (Mode::Concurrency, "Concurrency", "Simulate a set number of users"),
    (Mode::Pattern, "Pattern", "Send a burst, and time the recovery"),
    (Mode::Trace, "Trace", "Replay recorded traffic"),
    (Mode::Batch, "Batch", "Compare engines by throughput"),
];

#[component]
pub fn NewRun(runner: Runner) -> impl IntoView {
    browser::set_title("New run");
    let (draft, problem) = (Draft::new(runner), RwSignal::new(None::<Invalid>));
    let open = move |name: String, text: Result<String, Invalid>, withheld: Vec<String>| {
        let refusal = text.and_then(|text| draft.open(&text, withheld)).err();
        problem.set(refusal.map(|invalid| invalid.at(format_args!("cannot open {name}"))));
    };
    match address::get(address::AGAIN) {
        Some(name) => spawn_local(async move {
            let withheld = runner.withheld(&name).await.unwrap_or_default();
            open(name.clone(), runner.plan(&name).await, withheld);
            // A reload must show the form as it has been edited, and not the run's plan.
            address::set(address::AGAIN, None);
        }),
        None => draft.check(),
    }
    // Once the user goes on with the form, a plan that could not be opened is of no more concern.
    Effect::watch(move || draft.form.track(), move |_, _, _| problem.set(None), false);
    let open_file = move |input: web_sys::HtmlInputElement| {
        if let Some(file) = browser::chosen_file(&input).map(gloo_file::File::from) {
            spawn_local(async move { open(file.name(), read(&file).await, Vec::new()) });
        }
    };
    let reset = move |_| {
        if window().confirm_with_message("Reset every field of the form to its default?") == Ok(true) {
            draft.replace(Form::default());
        }
    };
    view! {
        <header class="head">
            <h1>"New run"</h1>
            <div class="row tight">
                <label class="button plain">
                    "Open a plan file…"
                    <input type="file" class="unseen" accept=".toml,.txt" on:change:target=move |event| open_file(event.target()) />
                </label>
                <button type="button" id="reset" class="plain" on:click=reset>"Reset the form"</button>
            </div>
        </header>
        <Problem problem />
        <BlockerNotice draft />
        <CredentialNotices draft />
        // The form has no submit button, so that Enter in a field never sends load.
        <form class="split" novalidate on:submit=|event| event.prevent_default()>
            <div>
                <Show when=move || draft.form.read().shows(Group::Target) fallback=move || view! { <Engines draft /> }>
                    <Section title="Server" note="What to measure"><Server draft /></Section>
                </Show>
                <Section title="Workload" note="What to send"><Workload draft /></Section>
                <Section title="Load" note="How much to send"><Load draft /></Section>
                <Show when=move || draft.form.read().shows(Group::Objectives)>
                    <ObjectivesSection draft />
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

#[component]
fn Engines(draft: Draft) -> impl IntoView {
    view! {
        <Section title="Engines" note="What to compare">
            <div class="fields"><Fields draft group=Group::Engines /><Fields draft group=Group::Model /></div>
            <p class="note">"Write NAME=URL for a running server. To let loadline load a model itself, write NAME=vllm:MODEL, NAME=transformers:MODEL or NAME=minivllm:MODEL."</p>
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
        Mode::Sweep => "A sweep overloads the server on purpose. Do not use it in production.",
        Mode::Rate | Mode::Concurrency => "A list, such as 5,10, measures each value in turn.",
        Mode::Pattern => "Each part is rate:time. The parts run one after another. A rate of 0 is a pause.",
        Mode::Trace => "Speed 2 replays twice as fast. Give a list, such as 1,2,4, to measure each speed.",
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
