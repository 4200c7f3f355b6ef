//! The page of a finished run. The report is computed in the browser from the snapshot, under the SLO that is typed.

mod batch;
mod budget;
mod classes;
mod detail;
mod examples;
mod exports;
mod sizing;
mod state;
mod timeline;
mod what_if;

use leptos::prelude::*;
use loadline_shared::analysis::warning::ending::EndingWarning;
use loadline_shared::log::event::Status;
use loadline_shared::log::warning::WarningText;
use loadline_shared::plan::slo::Objective;
use loadline_shared::report::snapshot::Snapshot;
use loadline_view::edit::Reproduction;
use loadline_view::table::Table;
use loadline_view::words::{self, Card};
use loadline_view::{chart, sheet};

use self::batch::Batch;
use self::classes::{ClassChoice, ClassTables};
use self::detail::Detail;
use self::examples::FailingReplies;
use self::exports::Exports;
use self::sizing::Sizing;
use self::state::{JUDGE_ALL, ResultState};
use self::timeline::Timeline;
use self::what_if::WhatIf;
use crate::browser::{self, SavedPage};
use crate::components::{
    Charts, Command, FixedSheet, HeadlineText, Icon, Notice, Objectives, Problem, Steps, Warnings, facts,
};
use crate::connection::Runner;

/// Where the page came from.
#[derive(Clone, Copy)]
pub enum Origin {
    /// The runner served the page, for the run of this name.
    Served(Runner, StoredValue<String>),
    Saved(StoredValue<SavedPage, LocalStorage>),
}

#[component]
pub fn ResultPage(run: Snapshot, origin: Origin) -> impl IntoView {
    let title = words::title(&run.summary.setup);
    browser::set_title(&title);
    let subtitle =
        format!("{} · {}", words::subtitle(&run.plan, &run.summary), words::when(&run.summary.setup));
    let early_end = EndingWarning::of_end(run.summary.ended).as_ref().map(words::warning::ending::text);
    let state = ResultState::new(run, origin);
    let report = state.report;
    let early_end = early_end.map(|warning| {
        let kind = if report.read_untracked().status == Status::Failed { "fail" } else { "warn" };
        notice(kind, &warning)
    });
    let imported = words::warnings(&report.read_untracked())
        .iter()
        .find(|warning| warning.code == "imported")
        .map(|warning| notice("warn", warning));
    let sample = state.is_fixed().then(|| {
        let message = "This run is too large for a page, so the page holds a random sample of its requests. The figures and \
                    verdicts count all requests. Only the latency charts of a step and of the run over time use the sample.";
        view! { <Notice kind="warn" message=message.to_owned() remedy=format!("{JUDGE_ALL}.") /> }
    });
    let examples = match origin {
        Origin::Served(runner, name)
            if runner.access.can_control && state.run.read_value().plan.save_replies =>
        {
            Some(view! { <FailingReplies runner name=name.get_value() /> })
        }
        _ => None,
    };
    let is_batch = report.read_untracked().is_batch();
    view! {
        <header class="head">
            <div><h1>{title}</h1><p class="note">{subtitle}</p></div>
            <Exports state origin />
        </header>
        <Problem problem=state.problem />
        {early_end}
        {imported}
        {sample}
        {if is_batch { view! { <Batch report=report.get_untracked() /> }.into_any() } else { view! { <Loads state /> }.into_any() }}
        {sheet::tasks(&report.read_untracked()).map(|sheet| view! { <FixedSheet sheet /> })}
        {examples}
        <Warnings warnings=Signal::derive(move || words::warnings(&report.read())) />
        <SetUp state />
    }
}

fn notice(kind: &'static str, warning: &WarningText) -> impl IntoView + use<> {
    let (message, remedy) = warning.parts();
    view! { <Notice kind message=message.to_owned() remedy=remedy.to_owned() /> }
}

/// The answer and the steps of any kind of run except a batch.
#[component]
fn Loads(state: ResultState) -> impl IntoView {
    let (report, current) = (state.report, state.step);
    let has_timeline = report.read_untracked().meta.imported.is_none();
    let choose = Callback::new(move |step: usize| {
        state.choose_step(step);
        browser::focus("#step");
    });
    let load_line = Memo::new(move |_| chart::load_line(&report.read()));
    let throughput = Memo::new(move |_| chart::throughput(&report.read()));
    let card = |Card { label, figure, aside, detail }: Card| {
        view! { <div><dt>{label}</dt><dd class="figure">{figure}" "<small>{aside}</small></dd><dd>{detail}</dd></div> }
    };
    let conclusion = |Card { label, figure, detail, .. }: Card| {
        view! { <div><dt>{label}</dt><dd><b>{figure}</b>" "{detail}</dd></div> }
    };
    let table = Memo::new(move |_| Table::steps(&report.read()));
    // A pattern has no load line, so its timeline takes that place.
    let is_pattern = report.read_untracked().steps.is_pattern();
    let can_predict = report.with_untracked(|report| report.meta.sweep && report.meta.api.generates());
    let has_boundary = move || report.read().slo_load.is_some();
    view! {
        <section aria-labelledby="answer">
            <h2 class="headline" id="answer" aria-live="polite">
                {move || view! { <HeadlineText headline=words::headline(&report.read()) /> }}
            </h2>
            <dl class="answers">{move || words::cards(&report.read()).into_iter().map(card).collect_view()}</dl>
            <dl class="answers conclusions">{move || words::conclusions(&report.read()).into_iter().map(conclusion).collect_view()}</dl>
        </section>
        <div class="split">
            <div class="stack">
                {is_pattern.then(|| view! { <section aria-label="The run over time"><Timeline state /></section> })}
                <section aria-label="Load line" hidden=is_pattern>
                    <Charts charts=load_line choose current />
                    <Show when=move || load_line.read().is_empty()>
                        <p class="empty">"There is no chart of latency against load, because no step at a set load got a reply."</p>
                    </Show>
                </section>
                {report.read_untracked().meta.sweep.then(|| view! { <Sizing state /> })}
            </div>
            <Aside state />
        </div>
        {can_predict.then(|| view! { <WhatIf state /> })}
        <Show when=move || !throughput.read().is_empty()>
            <section class="section columns" aria-label="Throughput"><Charts charts=throughput is_tall=true choose current /></section>
        </Show>
        <section class="section" aria-labelledby="steps">
            <header>
                <h2 id="steps">"Steps"</h2>
                <p class="note">
                    {if is_pattern { "In the order in which they ran. " } else { "From the lowest load to the highest. " }}
                    {move || has_boundary().then_some("The objectives are met up to the thick line. ")}
                    "Click a row for its details. "
                    {move || table.read().legend(&report.read())}
                </p>
            </header>
            <div class="scroll" tabindex="0" role="group" aria-labelledby="steps">
                <Steps table current choose />
            </div>
            <ClassTables state />
        </section>
        {move || sheet::checks(&report.read()).map(|sheet| view! { <FixedSheet sheet /> })}
        <Detail state />
        {(!is_pattern && has_timeline).then(|| view! {
            <section class="section" aria-labelledby="timeline">
                <header><h2 id="timeline">"The run over time"</h2></header>
                <Timeline state />
            </section>
        })}
    }
}

/// The editor of the SLO, and the warnings in brief.
#[component]
fn Aside(state: ResultState) -> impl IntoView {
    let report = state.report;
    let remark = Callback::new(move |objective: Objective| {
        let (report, class) = (report.read(), state.class.read());
        let is_first =
            report.analysis().standings().first().is_some_and(|first| {
                (first.class, first.objective) == (&class, objective) && first.gives_way()
            });
        let first = is_first.then(|| view! { " · "<b class="fail">"fails first"</b> });
        view! { <p class="note">{words::standing(&report.analysis().standing(&class, objective))}{first}</p> }
            .into_any()
    });
    let brief = |warning: &WarningText| {
        let message = warning.parts().0.to_owned();
        view! { <li><Icon kind="warn" /><button type="button" class="link" on:click=|_| browser::focus("#warnings")>{message}</button></li> }
    };
    view! {
        <aside class="stack">
            <section class="panel stack" aria-labelledby="slo">
                <div><h2 id="slo">"Objectives (SLO)"</h2><p class="note" hidden=state.is_fixed()>"Change a limit, and the whole page is updated."</p></div>
                <ClassChoice state />
                <fieldset class="stack" disabled=state.is_fixed()><Objectives rules=state.rules api=state.report.read_untracked().meta.api remark applies_at_once=true /></fieldset>
                <Show when=move || state.is_edited()>
                    <button
                        type="button"
                        on:click=move |_| {
                            browser::focus("#add-objective");
                            state.reset_slo();
                        }
                    >
                        "Reset the objectives"
                    </button>
                </Show>
            </section>
            <ul class="warnings brief stack note" aria-label="Warnings in brief">
                {move || words::warnings(&report.read()).iter().map(brief).collect_view()}
            </ul>
        </aside>
    }
}

#[component]
fn SetUp(state: ResultState) -> impl IntoView {
    let run = state.run.read_value();
    let withheld = (!run.withheld.is_empty()).then(|| {
        view! { <p class="note">{format!("This page leaves out private values. Add them again before you run it: {}.", run.withheld.join(", "))}</p> }
    });
    let reproduction = Memo::new(move |_| Reproduction::new(&state.plan()));
    let notes = move || {
        let Reproduction { plan, notes } = reproduction.get();
        let notes = plan.err().map(|invalid| words::problem(&invalid)).into_iter().chain(notes);
        notes.map(|note| view! { <p class="note">{note}</p> }).collect_view()
    };
    view! {
        <div class="section columns">
            <section class="stack" aria-labelledby="setup">
                <h2 id="setup">"Set-up"</h2>
                <dl class="facts words">{facts(words::run_facts(&run.plan, &run.summary, &state.report.read_untracked()))}</dl>
            </section>
            <section class="stack" aria-label="Reproduce" hidden=run.summary.setup.imported.is_some()>
                <Command title="Reproduce" plan=Signal::derive(move || reproduction.get().plan.ok()) />
                {notes}
                {withheld}
            </section>
        </div>
    }
}
