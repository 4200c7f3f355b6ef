//! The whole run over time, and what it showed of overload.

use leptos::prelude::*;
use loadline_shared::live::{self, Backdrop};
use loadline_shared::{chart, words};

use super::judging::Judging;
use crate::components::{Charts, Cursor, facts};

#[component]
pub fn Timeline(judging: Judging) -> impl IntoView {
    let Judging { run, report, .. } = judging;
    let seconds = StoredValue::new(live::history(&run.read_value().summary));
    let backdrop = Memo::new(move |_| Backdrop::new(&run.read_value().summary, &report.read()));
    let charts = Memo::new(move |_| chart::history(&backdrop.read(), &seconds.read_value()));
    view! {
        <dl class="facts words caching" id="overload">{move || facts(words::overload(&report.read()))}</dl>
        <div class="live over"><Charts charts cursor=Cursor::default() /></div>
        <p class="note">
            {move || match charts.read().is_empty() {
                true => "The run was too short for a timeline.",
                false => "Latencies are those of measured requests, as they are judged, and stand where those fell due.",
            }}
        </p>
    }
}
