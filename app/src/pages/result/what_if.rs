//! The "What if" section: the controls of a question about other traffic, and its predicted answer.

mod controls;
mod solver;

use leptos::prelude::*;
use loadline_shared::report::prediction::MeasuredRun;
use loadline_view::words::prediction::ExtrapolationText;
use loadline_view::{chart, sheet, words};

use self::controls::Controls;
use self::solver::{Solved, Solver};
use super::state::ResultState;
use crate::browser;
use crate::components::{Charts, HeadlineText, Icon, Problem, SheetTable, facts};

/// The section of a sweep's page. If the sweep has no model to trust, it only says why.
#[component]
pub fn WhatIf(state: ResultState) -> impl IntoView {
    let run = state.run.with_value(|run| {
        (!run.is_sample()).then(|| MeasuredRun::new(run.plan.clone(), run.summary.clone()))
    });
    let body = match run {
        Some(Ok(run)) => view! { <Answered state solver=Solver::new(state, run) /> }.into_any(),
        Some(Err(untrusted)) => {
            view! { <p class="note">{words::problem(&words::prediction::untrusted(untrusted))}</p> }.into_any()
        }
        None => view! { <p class="note">"This page has only a sample of the requests. Use `loadline predict RUN`."</p> }.into_any(),
    };
    view! {
        <section class="section what-if" aria-labelledby="what-if">
            <header><h2 id="what-if" tabindex="-1">"What if"</h2></header>
            {body}
        </section>
    }
}

#[component]
fn Answered(state: ResultState, solver: Solver) -> impl IntoView {
    let solved = solver.solved;
    let part = move |draw: fn(&Solved) -> AnyView| move || solved.read().as_ref().map(draw);
    let charts = Memo::new(move |_| {
        let charts = |solved: &Solved| chart::what_if(&solved.prediction, &solved.plan, &state.report.read());
        solved.read().as_ref().map(charts).unwrap_or_default()
    });
    let figures = Memo::new(move |_| {
        solved
            .read()
            .as_ref()
            .map(|solved| sheet::prediction::answer(&solved.prediction, &solved.plan))
            .unwrap_or_default()
    });
    let status = move || match solver.is_settled.get() {
        true => {
            "Everything here is predicted from the fitted model, apart from the points and the column that say “measured”."
        }
        false => "This is a first estimate. A longer simulation is running…",
    };
    view! {
        <div class="split">
            <div class="stack" id="prediction" aria-busy=move || (!solver.is_settled.get()).to_string()>
                <Problem problem=solver.problem />
                <h3 class="answer" id="predicted-answer">
                    {part(|solved| view! { <HeadlineText headline=words::prediction::headline(&solved.prediction, &solved.plan) /> }.into_any())}
                </h3>
                <p class="note">{status}</p>
                <div><Charts charts /></div>
                <SheetTable sheet=figures />
                <dl class="facts words" id="predicted-facts">{part(findings)}</dl>
                <ul class="warnings brief stack note" aria-label="What was not measured">{part(extrapolations)}</ul>
                {part(commands)}
            </div>
            <Controls state />
        </div>
    }
}

fn findings(Solved { prediction, plan, .. }: &Solved) -> AnyView {
    let workload = words::workload(plan).into_iter().map(|line| ("Workload", line));
    let findings = words::prediction::findings(prediction, plan)
        .into_iter()
        .chain(words::prediction::deployment(prediction));
    facts(workload.chain(findings).collect::<Vec<_>>()).into_any()
}

fn extrapolations(solved: &Solved) -> AnyView {
    let item = |text: ExtrapolationText| {
        view! { <li><Icon kind=if text.open { "fail" } else { "warn" } /><span>{text.message}</span></li> }
    };
    words::prediction::extrapolations(&solved.prediction).into_iter().map(item).collect_view().into_any()
}

fn commands(Solved { command, check, .. }: &Solved) -> AnyView {
    let plan = check.needs_plan_file.then(|| check.plan.without_secrets().0.to_toml().ok()).flatten();
    let save = plan.map(|plan| {
        let save = move |_| browser::download(loadline_view::edit::PLAN_FILE, plan.as_str());
        view! { <div class="row"><button type="button" on:click=save>"Save the plan of the check"</button></div> }
    });
    view! {
        <p class="note">"The first command gives these figures. The other two check them on the real server. RUN is the run’s folder."</p>
        <pre class="command" id="predict-command" tabindex="0">{format!("{command}\n{}\n{}", check.command, check.compare)}</pre>
        {save}
    }
    .into_any()
}
