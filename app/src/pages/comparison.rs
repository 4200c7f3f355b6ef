//! A comparison with its editors, as both the Compare page and a saved page show it.

mod charts;
mod editors;
mod replay;
mod state;

use leptos::prelude::*;
use loadline_shared::base::format::count;
use loadline_shared::report::compare::{Comparison, Finding, Lineup};
use loadline_view::sheet::compare::Figures;
use loadline_view::sheet::{self, Sheet};
use loadline_view::words::compare as words;

pub use self::state::ComparisonState;
use crate::browser;
use crate::components::{FixedSheet, HeadlineText, Problem, Warnings, facts, frontier};

/// The comparison of the chosen runs, or what keeps it from being shown.
#[component]
pub fn ComparisonView(state: ComparisonState) -> impl IntoView {
    // The editors are drawn once for each choice of runs, so that they keep the focus while the figures change.
    let shown_runs = Memo::new(move |_| {
        state.lineup().map(|_| state.pairing.with(|pairing| (pairing.base.clone(), pairing.runs.clone())))
    });
    let page = move || {
        shown_runs.track();
        untrack(|| state.lineup().map(|lineup| compared(state, &lineup)))
    };
    let is_absent = move || shown_runs.read().is_none() && state.has_both_sides();
    let has_problem = move || state.problem.read().is_some();
    view! {
        <Problem problem=state.problem />
        <Show when=move || is_absent() && !has_problem()><p class="empty" role="status">"Reading the runs…"</p></Show>
        <Show when=move || is_absent() && has_problem() && !state.pairing.read().slo.is_empty()>
            <button type="button" on:click=move |_| state.pairing.write().slo.clear()>"Reset the objectives"</button>
        </Show>
        {page}
    }
}

fn compared(state: ComparisonState, lineup: &Lineup) -> impl IntoView + use<> {
    let outcome = Memo::new(move |_| state.lineup().map(|lineup| state.pairing.read().compare(&lineup)));
    let part =
        move |draw: fn(&Comparison) -> AnyView| move || outcome.read().as_ref()?.as_ref().ok().map(draw);
    let title = move || outcome.read().as_ref()?.as_ref().ok().map(words::title);
    Effect::new(move || title().iter().for_each(|title| browser::set_title(title)));
    let highlighted = RwSignal::new(None);
    let load_lines = move || charts::load_lines(outcome.read().as_ref()?.as_ref().ok()?, highlighted);
    view! {
        <header class="head">
            <h1>{title}</h1>
            <div class="row">
                <button type="button" on:click=move |_| state.save_markdown()>"Markdown"</button>
                <button type="button" class="primary" on:click=move |_| state.save_page()>"Save page"<span class="wide">" to share"</span></button>
            </div>
        </header>
        <Problem problem=Signal::derive(move || outcome.read().as_ref()?.as_ref().err().cloned()) />
        <div class="comparison" aria-busy=move || state.is_behind().to_string()>
            <section aria-labelledby="answer">
                <h2 class="headline" id="answer" aria-live="polite">
                    {part(|comparison| view! { <HeadlineText headline=words::headline(comparison) /> }.into_any())}
                </h2>
                <dl class="facts words">{part(|comparison| facts(words::conditions(comparison)).into_any())}</dl>
                {editors::members(state, lineup)}
            </section>
            <div class="split">
                <div>{part(main_tables)}</div>
                {editors::settings(state, lineup)}
            </div>
            {load_lines}
            {part(|comparison| comparison.ranking.as_ref().and_then(frontier).into_any())}
            {state.lineup().and_then(replay::side_by_side)}
            {part(details)}
        </div>
    }
}

fn tables(sheets: impl IntoIterator<Item = Sheet>) -> AnyView {
    sheets.into_iter().map(|sheet| view! { <FixedSheet sheet /> }).collect_view().into_any()
}

/// The settings that differ, if they make the runs unfair to compare or else if they do not.
fn settings(comparison: &Comparison, are_unfair: bool) -> Option<Sheet> {
    sheet::compare::settings(comparison)
        .filter(|_| (comparison.finding == Finding::DifferentWorkloads) == are_unfair)
}

fn main_tables(comparison: &Comparison) -> AnyView {
    let first = sheet::compare::predictions(comparison).into_iter();
    let first = first.chain(settings(comparison, true)).chain(sheet::compare::sizing(comparison));
    let figures =
        sheet::compare::figures(comparison).main.into_iter().chain(sheet::compare::cache(comparison));
    tables(first.chain(figures).chain(sheet::compare::ranking(comparison)))
}

fn details(comparison: &Comparison) -> AnyView {
    let Figures { rest, is_by_figure, .. } = sheet::compare::figures(comparison);
    let figures = match is_by_figure && !rest.is_empty() {
        true => {
            let summary = format!("Every figure at every load, in {}", count(rest.len() as u64, "table"));
            view! { <details class="section"><summary>{summary}</summary><div class="columns pairs">{tables(rest)}</div></details> }.into_any()
        }
        false => tables(rest),
    };
    let (trends, method) = (charts::trends(comparison), words::method(comparison));
    let other_tables =
        tables(settings(comparison, false).into_iter().chain(sheet::compare::history(comparison)));
    let warnings = Signal::stored(words::warnings(comparison));
    view! { {trends}{figures}{other_tables}<Warnings warnings /><p class="section note">{method}</p> }
        .into_any()
}
