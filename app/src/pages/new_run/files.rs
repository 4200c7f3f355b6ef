//! A plan's files: uploading one, and what the runner finds in them.

use gloo_timers::future::TimeoutFuture;
use leptos::prelude::*;
use leptos::task::spawn_local;
use loadline_shared::base::text::Invalid;
use loadline_shared::plan::endpoint::Address;
use loadline_shared::plan::settings::Setting;
use loadline_shared::plan::{Plan, PlanFile, Target};
use loadline_view::protocol::{ApiKey, Inspection, Launch};
use loadline_view::words;

use super::draft::Draft;
use crate::browser;
use crate::connection::Runner;

/// A large file takes seconds to read, so it is not read for each keystroke.
const PAUSE_MS: u32 = 300;

#[derive(Clone, PartialEq)]
pub enum Finding {
    NoFiles,
    Reading,
    Read(Result<Inspection, Invalid>),
}

/// The plan without what has no bearing on its files; `None` if it names none.
fn question(plan: &Plan) -> Option<Launch> {
    let Target { api, model, tokenizer, .. } = plan.target.clone();
    let target = Target { url: Some(Address::Sim), api, model, tokenizer, ..Target::default() };
    let PlanFile { load, classes, .. } = plan.to_file();
    let mut plan = PlanFile { target, load, classes, ..PlanFile::default() };
    plan.classes
        .iter_mut()
        .for_each(|class| (class.slo, class.extra_body, class.headers) = Default::default());
    let has_files = plan.files_mut().next().is_some() || plan.target.tokenizer.is_some();
    Some(Launch { plan: plan.to_toml().ok().filter(|_| has_files)?, key: ApiKey::None })
}

/// Follows `plan`, and has the runner read its files whenever they or their use change.
pub fn findings(runner: Runner, plan: Signal<Option<Plan>>) -> RwSignal<Finding> {
    let (finding, asked) =
        (RwSignal::new(Finding::NoFiles), Memo::new(move |_| plan.read().as_ref().and_then(question)));
    Effect::new(move || {
        let Some(launch) = asked.get() else { return finding.set(Finding::NoFiles) };
        finding.set(Finding::Reading);
        spawn_local(async move {
            let is_current = || asked.read_untracked().as_ref() == Some(&launch);
            TimeoutFuture::new(PAUSE_MS).await;
            if is_current() {
                let found = runner.inspect(&launch).await;
                if is_current() {
                    finding.set(Finding::Read(found));
                }
            }
        });
    });
    finding
}

#[component]
pub fn Findings(draft: Draft) -> impl IntoView {
    let lines = move || match draft.finding.get() {
        Finding::NoFiles => ().into_any(),
        Finding::Reading => view! { <p class="note">"Reading…"</p> }.into_any(),
        Finding::Read(Err(problem)) => view! { <p class="error">{words::problem(&problem)}</p> }.into_any(),
        Finding::Read(Ok(found)) => {
            found.lines.into_iter().map(|line| view! { <p class="note">{line}</p> }).collect_view().into_any()
        }
    };
    view! { <div id="findings" role="status">{lines}</div> }
}

/// Sends a file to the runner, and puts its path there into `field`.
#[component]
pub fn Upload(draft: Draft, field: &'static Setting) -> impl IntoView {
    let (is_sending, problem) = (RwSignal::new(false), RwSignal::new(None::<Invalid>));
    let send = move |input: web_sys::HtmlInputElement| {
        let Some(file) = browser::chosen_file(&input) else { return };
        let class = draft.form.read_untracked().current_class();
        is_sending.set(true);
        spawn_local(async move {
            let sent = draft.runner.upload(&file).await;
            problem
                .set(sent.map(|path| draft.form.update(|form| form.set_in(class, field.name, path))).err());
            is_sending.set(false);
        });
    };
    view! {
        <label class="button upload">
            {move || if is_sending.get() { "Uploading…" } else { "Upload…" }}
            <input
                type="file"
                id=format!("{}-upload", field.name)
                class="unseen"
                aria-label=format!("{}: upload a file", field.label)
                on:change:target=move |event| send(event.target())
            />
        </label>
        <p class="error" role="alert">{move || problem.get().map(|problem| words::problem(&problem))}</p>
    }
}
