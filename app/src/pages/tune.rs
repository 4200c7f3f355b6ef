//! The page of a tune, while it is going and after it has ended, as both the app and a saved page show it.

mod editors;
mod state;

use leptos::html::Pre;
use leptos::prelude::*;
use loadline_shared::report::ranking::Ranking;
use loadline_shared::tune::{Candidate, Stage, Tune};
use loadline_view::sheet;
use loadline_view::words::tune as words;

pub use self::state::TuneState;
use crate::browser;
use crate::components::{FixedSheet, HeadlineText, Icon, Problem, Warnings, facts, frontier};

#[component]
pub fn TuneView(state: TuneState) -> impl IntoView {
    // The editors are drawn only once, so that they keep the focus while the figures change.
    let is_loaded = Memo::new(move |_| state.judged.read().is_some());
    let page = move || {
        let status = state.status.get_untracked();
        is_loaded.get().then(|| untrack(|| status.map(|status| loaded(state, &status.tune))))
    };
    view! { <Problem problem=state.problem />{page} }
}

fn loaded(state: TuneState, tune: &Tune) -> impl IntoView + use<> {
    let title = words::title(tune);
    browser::set_title(&title);
    let ranked = Memo::new(move |_| state.shown().map(|tune| (tune.ranking(), tune)));
    let part = move |draw: fn(&Tune, &Ranking) -> AnyView| {
        move || ranked.read().as_ref().map(|(ranking, tune)| draw(tune, ranking))
    };
    let warnings = Signal::derive(move || {
        let warnings =
            ranked.read().as_ref().map(|(ranking, tune)| words::warnings(tune, ranking, state.is_running()));
        warnings.unwrap_or_default()
    });
    view! {
        <header class="head">
            <h1>{title}</h1>
            <div class="row">
                <Show when=move || state.can_stop()><button type="button" class="stop" on:click=move |_| state.stop()>"Stop"</button></Show>
                <button type="button" class="primary" on:click=move |_| state.save_page()>"Save page"<span class="wide">" to share"</span></button>
            </div>
        </header>
        {move || activity(state)}
        <div class="comparison tune" aria-busy=move || state.is_behind().to_string()>
            <section aria-labelledby="answer">
                <h2 class="headline" id="answer" aria-live="polite">
                    {part(|tune, ranking| view! { <HeadlineText headline=words::headline(tune, ranking) /> }.into_any())}
                </h2>
                <div class="stack">
                    {part(|tune, ranking| words::command(tune, ranking).map(command).into_any())}
                    <dl class="facts words">{part(|tune, _| facts(words::conditions(tune)).into_any())}</dl>
                </div>
            </section>
            <div class="split">
                <div>{part(tables)}</div>
                {editors::settings(state)}
            </div>
            {part(|_, ranking| frontier(ranking).into_any())}
            {part(failures)}
            <Warnings warnings />
            {editors::candidates(state, tune)}
        </div>
    }
}

/// What a running tune is doing, with a link to its sweep.
fn activity(state: TuneState) -> Option<impl IntoView> {
    let tune = state.status.get().filter(|status| status.is_running)?.tune;
    let sweep = tune.activity.as_ref().filter(|activity| activity.stage == Stage::Sweeping);
    let link = sweep
        .and_then(|sweep| state.address_of(&sweep.run))
        .map(|address| view! { " "<a href=address>"Watch this sweep"</a> });
    let text = words::activity(&tune)?;
    Some(
        view! { <p class="notice" id="activity" role="status"><Icon kind="pass" /><span>{text}{link}</span></p> },
    )
}

fn command(text: &str) -> impl IntoView + use<> {
    let (block, label) = (NodeRef::<Pre>::new(), RwSignal::new("Copy"));
    let copy = move |_| block.get().into_iter().for_each(|block| label.set(browser::copy(&block)));
    view! {
        <pre class="command" id="serve-command" tabindex="0" aria-label="The command that starts this server" node_ref=block>{text.to_owned()}</pre>
        <div class="row tight under"><button type="button" class="plain" on:click=copy>{label}</button></div>
    }
}

fn tables(tune: &Tune, ranking: &Ranking) -> AnyView {
    let sheets =
        [sheet::ranking::standings(ranking, Some(tune))].into_iter().chain(sheet::ranking::effects(ranking));
    sheets.map(|sheet| view! { <FixedSheet sheet /> }).collect_view().into_any()
}

fn failures(tune: &Tune, ranking: &Ranking) -> AnyView {
    let failure = |candidate: &Candidate| {
        let log =
            candidate.failure.as_ref().map(|failure| failure.log.join("\n")).filter(|log| !log.is_empty());
        view! {
            <li>
                <h3>{candidate.settings.to_string()}</h3>
                <p>{words::problem(candidate)}</p>
                {log.map(|log| view! { <pre class="command" tabindex="0" aria-label="The end of the server’s log">{log}</pre> })}
            </li>
        }
    };
    let failures: Vec<_> = words::failed(tune, ranking).map(failure).collect();
    let section = (!failures.is_empty()).then(|| {
        view! {
            <section class="section" aria-labelledby="failures">
                <header><h2 id="failures">"Failed candidates"</h2></header>
                <ul class="stack failures">{failures}</ul>
            </section>
        }
    });
    section.into_any()
}
