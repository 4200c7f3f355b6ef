//! The form that starts a tune. It shares the fields of a sweep, and adds the candidates.

use leptos::prelude::*;
use leptos::task::spawn_local;
use loadline_shared::base::format::count;
use loadline_shared::base::text::Invalid;
use loadline_shared::plan::settings::{Group, setting};
use loadline_view::protocol::{Launch, TuneCommand, TuneForm, TuneLaunch};

use super::draft::Draft;
use super::fields::{Fields, Labelled};
use super::notices::BlockerNotice;
use super::sections::{Advanced, ObjectivesSection, Section};
use super::workload::Workload;
use crate::components::Problem;
use crate::connection::Runner;
use crate::{address, browser};

#[component]
pub fn NewTune(runner: Runner) -> impl IntoView {
    browser::set_title("New tune");
    let (draft, form) = (Draft::unstored(runner), RwSignal::new(TuneForm::default()));
    let (serve, problem) = (RwSignal::new(String::new()), RwSignal::new(None::<Invalid>));
    spawn_local(async move {
        let show = |TuneCommand { serve: command, settings }| {
            serve.set(command);
            form.write().vary = settings.iter().map(|name| format!("{name}=")).collect::<Vec<_>>().join("\n");
        };
        problem.set(runner.tune_command().await.map(show).err());
    });
    let field = move |id: &'static str,
                      label: &'static str,
                      hint: &'static str,
                      part: fn(&mut TuneForm) -> &mut String| {
        let typing = view! {
            <{..}
                id=id
                placeholder=hint
                spellcheck="false"
                prop:value=move || part(&mut form.get()).clone()
                on:input=move |event| {
                    *part(&mut form.write()) = event_target_value(&event);
                    problem.set(None);
                }
            />
        };
        let has_lines = label.ends_with("on each line");
        let input = if has_lines {
            view! { <textarea rows="3" {..typing} /> }.into_any()
        } else {
            view! { <input {..typing} /> }.into_any()
        };
        view! { <label class="field double"><span>{label}</span>{input}</label> }
    };
    let summary = move || match form.read().plan().and_then(|plan| plan.all_candidates()) {
        Ok(candidates) => format!(
            "Starts, sweeps and stops a server for {}, and ranks them.",
            count(candidates.len() as u64, "candidate")
        ),
        Err(_) => "Give the values to try for each setting.".into(),
    };
    let start = move |_| {
        let Ok(plan) = draft.plan.get_untracked() else { return browser::focus("[aria-invalid=true]") };
        spawn_local(async move {
            let started = async {
                let sweep = Launch { plan: plan.to_toml()?, key: draft.key.get_untracked() };
                runner.start_tune(&TuneLaunch { sweep, tune: form.get_untracked() }).await
            };
            problem.set(started.await.map(|name| address::go_to(&address::of_tune(&name))).err());
        });
    };
    view! {
        <header class="head"><h1>"New tune"</h1></header>
        <BlockerNotice draft />
        <form class="split tune" novalidate on:submit=|event| event.prevent_default()>
            <div>
                <Section title="Server" note="The app was started with this command, and runs no other">
                    <pre class="command" id="serve-command" tabindex="0">{serve}</pre>
                    <div class="fields"><Fields draft group=Group::Model /></div>
                </Section>
                <Section title="Candidates" note="What to try. Every combination of the values is a candidate.">
                    <div class="fields">
                        {field("vary", "Values of a setting, one setting on each line", "seqs=64,128,256", |form| &mut form.vary)}
                        {field("candidates", "Candidates that are no grid, one on each line", "tp=2,price=6", |form| &mut form.candidates)}
                        {field("tune-gpus", "GPUs of a candidate", "Such as 1, or {tp}", |form| &mut form.gpus)}
                        {field("tune-price", "Price of a candidate per hour", "Such as {price}", |form| &mut form.cost_per_hour)}
                    </div>
                </Section>
                <Section title="Workload" note="What to send"><Workload draft /></Section>
                <Section title="Sweeps" note="How closely to measure"><div class="fields"><Labelled draft field=setting("effort") /></div></Section>
                <ObjectivesSection draft />
                <Advanced draft />
            </div>
            <aside class="panel stack launch" aria-label="This tune">
                <h2>"This tune"</h2>
                <p>{summary}</p>
                <Problem problem />
                <button type="button" id="start" class="primary large" on:click=start>"Start"</button>
            </aside>
        </form>
    }
}
