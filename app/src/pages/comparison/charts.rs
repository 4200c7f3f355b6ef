//! The charts of a comparison, and the keys to their lines.

use leptos::prelude::*;
use loadline_shared::plan::By;
use loadline_shared::report::compare::{Comparison, Member};
use loadline_view::chart::{self, SERIES};

use crate::components::Charts;

/// A sample of the line of the `nth` member of a comparison.
#[component]
pub fn LineKey(nth: usize) -> impl IntoView {
    view! { <svg class="key" viewBox="0 0 26 10" aria-hidden="true"><path class=SERIES[nth % SERIES.len()].line d="M0 5H26" /></svg> }
}

/// The lines of all runs on shared charts. `highlighted` is the member whose line stands out.
pub fn load_lines(
    comparison: &Comparison,
    highlighted: RwSignal<Option<usize>>,
) -> Option<impl IntoView + use<>> {
    let charts = Some(chart::overlays(comparison)).filter(|charts| !charts.is_empty())?;
    let has_capacity =
        comparison.members().any(|member| member.capacity_rps.is_some() && member.by == By::Rate);
    let key = |(nth, member): (usize, &Member)| {
        let is_highlighted = move || highlighted.get() == Some(nth);
        let toggle = move |_| highlighted.set((!is_highlighted()).then_some(nth));
        let (number, name) = (chart::line_number(comparison, nth), member.name.clone());
        view! {
            <button type="button" class="plain" aria-pressed=move || is_highlighted().to_string() on:click=toggle>
                <LineKey nth />{number.map(|number| view! { <b>{number}</b> })}{name}
            </button>
        }
    };
    Some(view! {
        <section class="section" aria-labelledby="lines">
            <header>
                <h2 id="lines">"Load lines"</h2>
                <p class="note">
                    "Click a run’s name to highlight its line. "{has_capacity.then_some("A vertical line on the axis marks each run’s capacity.")}
                </p>
                <div class="row tight keys">{comparison.members().enumerate().map(key).collect_view()}</div>
            </header>
            <div class="columns pairs" data-highlighted=move || highlighted.get().map(|nth| nth.to_string())>
                <Charts charts=Memo::new(move |_| charts.clone()) />
            </div>
        </section>
    })
}

/// The key figures of a history, run by run.
pub fn trends(comparison: &Comparison) -> Option<impl IntoView + use<>> {
    let charts = Some(chart::trends(comparison)).filter(|charts| !charts.is_empty())?;
    Some(view! {
        <section class="section">
            <header><h2>"From run to run"</h2></header>
            <div class="columns pairs"><Charts charts=Memo::new(move |_| charts.clone()) /></div>
        </section>
    })
}
