//! A batch's answer, its bars and its table.

use leptos::prelude::*;
use loadline_shared::report::Report;
use loadline_view::sheet::{self, Sheet};
use loadline_view::{chart, words};

use crate::components::{Charts, FixedSheet, HeadlineText};

#[component]
pub fn Batch(report: Report) -> impl IntoView {
    let bars = chart::bars(&report);
    let is_empty = bars.is_empty();
    view! {
        <section class="stack" aria-labelledby="answer">
            <h2 class="headline" id="answer"><HeadlineText headline=words::headline(&report) /></h2>
            <p class="muted">{words::batch::NOT_LATENCY}</p>
        </section>
        {sheet::batch(&report).into_iter().map(|sheet| view! { <FixedSheet sheet=Sheet { note: String::new(), ..sheet } /> }).collect_view()}
        <section class="section columns pairs bars" aria-label="Throughput as bars" hidden=is_empty>
            <Charts charts=Memo::new(move |_| bars.clone()) is_tall=true />
        </section>
    }
}
