//! The frontier of several servers, as a tune and a comparison show it.

use leptos::prelude::*;
use loadline_shared::report::ranking::Ranking;
use loadline_view::chart;

use super::chart::Charts;

const NOTE: &str = "More load gives more throughput, but each user gets tokens more slowly. No measured load of any server \
    beats the frontier in both.";

/// The section with the frontier, unless no speed was measured.
pub fn frontier(ranking: &Ranking) -> Option<impl IntoView + use<>> {
    let chart = chart::frontier(ranking)?;
    Some(view! {
        <section class="section" aria-labelledby="frontier">
            <header><h2 id="frontier">"Frontier"</h2><p class="note">{NOTE}</p></header>
            <Charts charts=Memo::new(move |_| vec![chart.clone()]) />
        </section>
    })
}
