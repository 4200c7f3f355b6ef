//! The page of a run that is still going.

use leptos::prelude::*;
use leptos::task::spawn_local;
use loadline_shared::base::text::Invalid;
use loadline_view::chart;
use loadline_view::live::{Live, Phase, PhaseState, Second};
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
        true => view! { <span class="verdict warn"><Icon kind="warn" />"Behind"</span> },
        false => view! { <span class="verdict pass"><Icon kind="pass" />"Keeping up"</span> },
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
        {move || lag_warning.get().map(|message| view! { <Notice kind="warn" message /> })}
        <div class="split">
            <section class="live" aria-label="The run over time"><Charts charts cursor=Cursor::default() /></section>
            <aside class="stack">
                <section class="panel stack" id="so-far">
                    <h2>"So far"</h2>
                    <dl class="stack">{move || live.read().cards.iter().cloned().map(card).collect_view()}</dl>
                    <Show when=move || !live.read().table.rows.is_empty()>
                        <Steps table=Signal::derive(move || live.read().table.clone()) current=Signal::derive(move || live.read().step) />
                    </Show>
                </section>
                <section class="panel stack">
                    <div class="row spread"><h2>"Generator"</h2>{health}</div>
                    <dl class="facts ends">{move || facts(live.read().generator.clone())}</dl>
                </section>
            </aside>
        </div>
    }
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
