//! The page of a run that is still going.

use leptos::prelude::*;
use leptos::task::spawn_local;
use loadline_shared::base::text::Invalid;
use loadline_view::chart;
use loadline_view::live::{FailureNotice, Live, Phase, PhaseState, Second};
use loadline_view::words::Card;

use crate::browser;
use crate::components::{Charts, Cursor, Icon, Notice, Problem, Steps, ViewLink, facts};
use crate::connection::Runner;

#[component]
pub fn LivePage(
    runner: Runner,
    name: StoredValue<String>,
    live: Memo<Live>,
    seconds: RwSignal<Vec<Second>>,
) -> impl IntoView {
    let title = live.with_untracked(|live| live.title.clone());
    browser::set_title(&format!("Running: {title}"));
    let (is_stopping, problem) = (RwSignal::new(false), RwSignal::new(None::<Invalid>));
    let stop = move |_| {
        is_stopping.set(true);
        spawn_local(async move {
            let refusal = runner.stop(&name.get_value()).await.err();
            is_stopping.try_set(refusal.is_none());
            problem.try_set(refusal);
        });
    };
    let charts = Memo::new(move |_| chart::live(&live.read(), &seconds.read()));
    let lag_warning = Memo::new(move |_| live.read().lag_warning.clone());
    let health = move || match lag_warning.read().is_some() {
        true => view! { <span class="verdict warn"><Icon kind="warn" />"Behind schedule"</span> },
        false => view! { <span class="verdict pass"><Icon kind="pass" />"On schedule"</span> },
    };
    let card = |card: Card| view! { <div><dt class="note">{card.label}</dt><dd class="figure">{card.figure}</dd></div> };
    view! {
        <header class="head">
            <div><h1>{title}</h1><p class="note">{move || live.read().subtitle.clone()}</p></div>
            <div class="row">
                <p id="elapsed">
                    <b>{move || live.read().elapsed.clone()}</b>
                    <span class="muted">{move || live.read().left.as_ref().map(|left| format!(" · {left}"))}</span>
                </p>
                <Show when=move || runner.access.can_control>
                    <button type="button" class="stop" disabled=is_stopping on:click=stop>
                        <Icon kind="stop" />{move || if is_stopping.get() { "Stopping…" } else { "Stop" }}
                    </button>
                </Show>
            </div>
        </header>
        <Problem problem />
        <ViewLink runner />
        <ol class="phases" aria-label="Phases">{move || live.read().phases.iter().cloned().map(phase).collect_view()}</ol>
        <Failures live />
        {move || lag_warning.get().map(|message| view! { <Notice kind="warn" message /> })}
        <div class="split">
            <section class="live" aria-label="The run over time"><Charts charts cursor=Cursor::default() /></section>
            <aside class="stack">
                <section class="panel stack" id="so-far">
                    <h2>"Results so far"</h2>
                    <dl class="stack">{move || live.read().cards.iter().cloned().map(card).collect_view()}</dl>
                    <Show when=move || !live.read().table.rows.is_empty()>
                        <Steps table=Signal::derive(move || live.read().table.clone()) current=Signal::derive(move || live.read().step) />
                    </Show>
                </section>
                <section class="panel stack">
                    <div class="row spread"><h2>"Load generator"</h2>{health}</div>
                    <dl class="facts ends">{move || facts(live.read().generator.clone())}</dl>
                </section>
            </aside>
        </div>
    }
}

/// The notices about failing requests. Their counts change every second, and are not read out each time.
#[component]
fn Failures(live: Memo<Live>) -> impl IntoView {
    let notices = Memo::new(move |_| {
        let without_count =
            |notice: &FailureNotice| FailureNotice { extent: String::new(), ..notice.clone() };
        live.read().failures.iter().map(without_count).collect::<Vec<_>>()
    });
    let notice = move |(nth, FailureNotice { is_severe, cause, remedy, .. }): (usize, FailureNotice)| {
        let extent = move || live.read().failures.get(nth).map(|notice| notice.extent.clone());
        let kind = if is_severe { "fail" } else { "warn" };
        view! { <Notice kind message=cause remedy><span aria-live="off">{extent}" "</span></Notice> }
    };
    view! { <div id="failures">{move || notices.get().into_iter().enumerate().map(notice).collect_view()}</div> }
}

fn phase(Phase { name, note, state }: Phase) -> impl IntoView {
    let share = match state {
        PhaseState::Done => Some(1.0),
        PhaseState::Now(share) => share,
        PhaseState::Later => Some(0.0),
    };
    let is_done = state == PhaseState::Done;
    view! {
        <li class:done=is_done aria-current=matches!(state, PhaseState::Now(_)).then_some("step")>
            <progress value=share aria-hidden="true" />
            <b>{is_done.then_some("✓ ")}{name}</b>
            <small>{note}</small>
        </li>
    }
}
