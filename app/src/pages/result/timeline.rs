//! The whole run over time, and what it showed of overload.

use std::time::Duration;

use leptos::prelude::*;
use loadline_view::live::{self, Backdrop, Second};
use loadline_view::{chart, words};

use super::state::ResultState;
use crate::components::{Charts, Cursor, facts};

#[component]
pub fn Timeline(state: ResultState) -> impl IntoView {
    let ResultState { run, report, .. } = state;
    // The timeline reads every request, so it waits until the answer has been drawn.
    let seconds = RwSignal::new(None::<Vec<Second>>);
    request_animation_frame(move || {
        set_timeout(move || seconds.set(Some(live::history(&run.read_value().summary))), Duration::ZERO)
    });
    let backdrop = Memo::new(move |_| Backdrop::new(&run.read_value().summary, &report.read()));
    let charts =
        Memo::new(move |_| chart::history(&backdrop.read(), seconds.read().as_deref().unwrap_or_default()));
    view! {
        <dl class="facts words caching" id="overload">{move || facts(words::overload(&report.read()))}</dl>
        <div class="live over"><Charts charts cursor=Cursor::default() /></div>
        <p class="note">
            {move || match charts.read().is_empty() && seconds.read().is_some() {
                true => "The run was too short for a timeline.",
                false => "Each latency is drawn at the time when its request was due to be sent. Warm-ups are not measured, so they leave gaps.",
            }}
        </p>
    }
}
