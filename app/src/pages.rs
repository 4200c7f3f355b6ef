//! The pages, with a file for each, and the navigation around the served pages.

mod compare;
mod comparison;
mod live;
mod new_run;
mod result;
mod run;
mod runs;
mod tune;

use leptos::prelude::*;
use leptos::task::spawn_local;
use loadline_shared::base::text::Invalid;
use loadline_shared::report::snapshot::Snapshot;
use loadline_view::protocol::{COMPARISON_ID, SNAPSHOT_ID, TUNE_ID};

use self::compare::Compare;
use self::comparison::{ComparisonState, ComparisonView};
use self::new_run::{NewRun, NewTune};
use self::result::{Origin, ResultPage};
use self::run::Run;
use self::runs::Runs;
use self::tune::{TuneState, TuneView};
use crate::address::Route;
use crate::browser::SavedPage;
use crate::components::Problem;
use crate::connection::Runner;

/// A saved report, comparison or tune. It has no navigation, and makes no request to any server.
#[component]
pub fn Saved(page: SavedPage) -> impl IntoView {
    let shown = match page.text(COMPARISON_ID) {
        Some(_) => ComparisonState::saved(page).map(|state| view! { <ComparisonView state /> }.into_any()),
        None if page.text(TUNE_ID).is_some() => {
            TuneState::saved(page).map(|state| view! { <TuneView state /> }.into_any())
        }
        None => Snapshot::unpack(&page.text(SNAPSHOT_ID).unwrap_or_default()).map(|run| {
            view! { <ResultPage run origin=Origin::Saved(StoredValue::new_local(page)) /> }.into_any()
        }),
    };
    shown.unwrap_or_else(|problem| view! { <Problem problem=Some(problem) /> }.into_any())
}

/// The app as the runner serves it.
#[component]
pub fn Served() -> impl IntoView {
    let (token, runner) = (StoredValue::default(), RwSignal::new(None::<Result<Runner, Invalid>>));
    spawn_local(async move { runner.set(Some(Runner::connect(token).await)) });
    // The browser does not load a link that differs only in its fragment, so a new token needs a reload.
    window_event_listener(leptos::ev::hashchange, |_| {
        if Runner::has_new_token() {
            let _ = window().location().reload();
        }
    });
    let can_control = move || runner.get().map(|runner| runner.is_ok_and(|runner| runner.access.can_control));
    let is_form = move || matches!(Route::current(), Route::NewRun) && can_control() == Some(true);
    let is_compare = matches!(Route::current(), Route::Compare);
    let can_tune =
        move || runner.get().is_some_and(|runner| runner.is_ok_and(|runner| runner.access.can_tune));
    let is_tune_form = move || matches!(Route::current(), Route::NewTune) && can_control() == Some(true);
    let page = move |runner: Result<Runner, Invalid>| match (runner, Route::current()) {
        (Err(problem), _) => view! { <Problem problem=Some(problem) /> }.into_any(),
        (Ok(runner), Route::NewRun) if runner.access.can_control => view! { <NewRun runner /> }.into_any(),
        (Ok(runner), Route::NewTune) if runner.access.can_control => view! { <NewTune runner /> }.into_any(),
        (Ok(runner), Route::Tune(name)) => {
            view! { <TuneView state=TuneState::served(runner, name) /> }.into_any()
        }
        (Ok(runner), Route::NewRun | Route::NewTune | Route::Runs) => view! { <Runs runner /> }.into_any(),
        (Ok(runner), Route::Compare) => view! { <Compare runner /> }.into_any(),
        (Ok(runner), Route::Run(name)) => view! { <Run runner name /> }.into_any(),
    };
    view! {
        <header class="top">
            <nav aria-label="Main">
                <a class="brand" href="/">
                    <svg viewBox="0 0 24 18" aria-hidden="true"><circle cx="12" cy="9" r="7" /><path d="M0 9h24" /></svg>
                    "loadline"
                </a>
                <a href="/runs" aria-current=move || (!is_form() && !is_tune_form() && !is_compare).then_some("page")>"Runs"</a>
                <a href="/compare" aria-current=is_compare.then_some("page")>"Compare"</a>
                <Show when=move || can_control() == Some(true)>
                    <a href="/new" aria-current=move || is_form().then_some("page")>"New run"</a>
                </Show>
                <Show when=can_tune>
                    <a href="/tune" aria-current=move || is_tune_form().then_some("page")>"New tune"</a>
                </Show>
                <Show when=move || runner.get().is_some_and(|runner| runner.is_ok()) && can_control() == Some(false)>
                    <small>"View only"</small>
                </Show>
            </nav>
        </header>
        <main>{move || runner.get().map(page)}</main>
    }
}
