//! The page of one run: live while the run is going, and then its result.

use gloo_timers::future::TimeoutFuture;
use leptos::prelude::*;
use leptos::task::spawn_local;
use loadline_shared::base::text::Invalid;
use loadline_shared::report::snapshot::Snapshot;
use loadline_view::live::{Live, MAX_SECONDS, Second};

use super::live::LivePage;
use super::result::{Origin, ResultPage};
use crate::components::Problem;
use crate::connection::{Runner, unreachable};

const RETRY_MS: u32 = 1000;

/// What the page has received from the runner.
#[derive(Clone, Copy, Default)]
struct Received {
    live: RwSignal<Option<Live>>,
    seconds: RwSignal<Vec<Second>>,
    result: RwSignal<Option<Snapshot>>,
    problem: RwSignal<Option<Invalid>>,
}

#[component]
pub fn Run(runner: Runner, name: String) -> impl IntoView {
    let (received, name) = (Received::default(), StoredValue::new(name));
    spawn_local(async move {
        if let Err(problem) = received.follow(runner, &name.get_value()).await {
            received.live.set(None);
            received.problem.set(Some(problem));
        }
    });
    let is_live = Memo::new(move |_| received.live.with(Option::is_some));
    let page = move || {
        received.result.track();
        if let Some(run) = received.result.write_untracked().take() {
            view! { <ResultPage run origin=Origin::Served(runner, name) /> }.into_any()
        } else if is_live.get() {
            let live = Memo::new(move |before: Option<&Live>| {
                received.live.get().or_else(|| before.cloned()).unwrap_or_default()
            });
            view! { <LivePage runner name live seconds=received.seconds /> }.into_any()
        } else {
            let is_waiting = move || received.problem.with(Option::is_none);
            view! { <Show when=is_waiting><p class="head note" role="status">"Reading the run…"</p></Show> }
                .into_any()
        }
    };
    view! { <Problem problem=received.problem />{page} }
}

impl Received {
    /// Follows the run until it is over. While the runner cannot be reached, it keeps trying.
    async fn follow(self, runner: Runner, name: &str) -> Result<(), Invalid> {
        loop {
            match runner.snapshot(name).await {
                Ok(Some(packed)) => {
                    self.problem.set(None);
                    self.result.set(Some(Snapshot::unpack(&packed)?));
                    return Ok(());
                }
                Ok(None) => match runner.follow(name, |live, seconds| self.receive(live, seconds)).await {
                    Some(ending) => ending?,
                    None => self.problem.set(Some(Invalid::new(
                        "this page has stopped receiving updates",
                        "The run continues, and the page keeps trying to reconnect. Either the connection broke, or 200 pages are watching already",
                    ))),
                },
                Err(problem) if problem == unreachable() => self.problem.set(Some(problem)),
                Err(problem) => return Err(problem),
            }
            TimeoutFuture::new(RETRY_MS).await;
        }
    }

    fn receive(self, live: Live, fresh: Vec<Second>) {
        self.problem.set(None);
        self.live.set(Some(live));
        self.seconds.update(|seconds| {
            // A new socket starts again from the first second, so seconds that it repeats are replaced.
            seconds.retain(|known| fresh.first().is_none_or(|first| known.nth < first.nth));
            seconds.extend(fresh);
            seconds.drain(..seconds.len().saturating_sub(MAX_SECONDS));
        });
    }
}
