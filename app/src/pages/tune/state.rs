//! The state of a tune's page: the tune as far as it has come, and the reader's choices, which the address keeps.

use std::cell::OnceCell;

use gloo_timers::future::TimeoutFuture;
use leptos::prelude::*;
use leptos::task::spawn_local;
use loadline_shared::base::text::Invalid;
use loadline_shared::report::snapshot::{Snapshot, packed, unpacked};
use loadline_shared::tune::Tune;
use loadline_view::protocol::{PLAIN_ID, RUNS_ID, TUNE_CHOICES_ID, TUNE_ID, TuneChoices, TuneStatus};
use loadline_view::words;

use crate::browser::{self, SavedPage};
use crate::connection::Runner;
use crate::{address, components};

pub const JUDGE_AGAIN: &str =
    "For other objectives, run `loadline report FOLDER --slo OBJECTIVES` on the tune’s folder";

/// The fragment key under which the choices are kept.
const CHOICES_KEY: &str = "with";
/// How often the runner is asked about a tune that is going, and about one that may be resumed.
const LIVE_POLL_MS: u32 = 1000;
const IDLE_POLL_MS: u32 = 5000;

/// What a saved page holds.
struct Saved {
    page: SavedPage,
    /// The packed snapshot of each sweep, one on each line.
    runs: String,
    snapshots: OnceCell<Result<Vec<Snapshot>, Invalid>>,
}

/// Where the tune comes from.
#[derive(Clone, Copy)]
enum Source {
    Served(Runner, StoredValue<String>),
    Saved(StoredValue<Saved, LocalStorage>),
}

/// The signals that the components of a tune's page share.
#[derive(Clone, Copy)]
pub struct TuneState {
    /// The tune under its own objectives.
    pub status: RwSignal<Option<TuneStatus>>,
    pub choices: RwSignal<TuneChoices>,
    /// The objectives that the tune was last judged by, which are blank for its own, and the tune under those.
    pub judged: RwSignal<Option<(String, Tune)>>,
    pub problem: RwSignal<Option<Invalid>>,
    source: Source,
}

impl Saved {
    fn judge(&self, tune: Tune, choices: &TuneChoices) -> Result<Tune, Invalid> {
        let Some(slo) = choices.chosen_slo()? else { return Ok(tune) };
        let snapshots = self.snapshots.get_or_init(|| self.runs.lines().map(Snapshot::unpack).collect());
        let mut snapshots = snapshots.as_ref().map_err(Clone::clone)?.iter();
        tune.judged_again(|_| {
            let run = snapshots
                .next()
                .ok_or_else(|| Invalid::new("this page does not hold the runs’ requests", JUDGE_AGAIN))?;
            slo.check(&run.plan).map(|()| run.report_under(Some(&slo)))
        })
    }
}

impl TuneState {
    /// The tune that the runner has under `name`. The page follows it for as long as it is open.
    pub fn served(runner: Runner, name: String) -> Self {
        let state =
            Self::new(Source::Served(runner, StoredValue::new(name.clone())), None, TuneChoices::default());
        spawn_local(async move {
            let mut failure = None;
            loop {
                let fetched = runner.tune(&name, "").await;
                if failure.as_ref() != fetched.as_ref().err() {
                    failure = fetched.as_ref().err().cloned();
                    state.problem.set(failure.clone());
                }
                if let Some(status) =
                    fetched.ok().filter(|status| state.status.read_untracked().as_ref() != Some(status))
                {
                    state.status.set(Some(status));
                }
                TimeoutFuture::new(if untrack(|| state.is_running()) { LIVE_POLL_MS } else { IDLE_POLL_MS })
                    .await;
            }
        });
        state
    }

    /// The tune that a saved page holds.
    pub fn saved(page: SavedPage) -> Result<Self, Invalid> {
        let text = |id: &str| page.text(id).unwrap_or_default();
        let (tune, choices) =
            unpacked(&text(TUNE_ID)).zip(unpacked(&text(TUNE_CHOICES_ID))).ok_or_else(|| {
                Invalid::new("the page is damaged", "Make it anew with `loadline report FOLDER`")
            })?;
        let saved = Saved { runs: text(RUNS_ID), page, snapshots: OnceCell::new() };
        Ok(Self::new(
            Source::Saved(StoredValue::new_local(saved)),
            Some(TuneStatus { tune, is_running: false }),
            choices,
        ))
    }

    /// `default` has the choices that apply when the address has none.
    fn new(source: Source, status: Option<TuneStatus>, default: TuneChoices) -> Self {
        let choices = address::kept(CHOICES_KEY, default, |given, _| given);
        let state = Self {
            status: RwSignal::new(status),
            choices,
            judged: RwSignal::new(None),
            problem: RwSignal::new(None),
            source,
        };
        // Judging reads every run, so it is done again only for other objectives or for another result.
        let wanted = Memo::new(move |_| {
            let tune = state.status.get()?.tune;
            Some((choices.read().slo.clone(), Tune { activity: None, time_left: None, ..tune }))
        });
        Effect::new(move || {
            let Some((slo, tune)) = wanted.get() else { return };
            spawn_local(async move {
                let is_wanted =
                    || wanted.read_untracked().as_ref().is_some_and(|now| now.0 == slo && now.1 == tune);
                if !slo.is_empty() && state.judged.read_untracked().is_some() {
                    TimeoutFuture::new(components::TYPING_PAUSE_MS).await;
                }
                if !is_wanted() {
                    return;
                }
                let judged = state.judge(tune.clone(), &slo).await;
                if is_wanted() {
                    state.problem.set(judged.as_ref().err().cloned());
                    state.judged.set(Some(judged.map_or((String::new(), tune), |judged| (slo, judged))));
                }
            });
        });
        state
    }

    async fn judge(self, tune: Tune, slo: &str) -> Result<Tune, Invalid> {
        match self.source {
            _ if slo.is_empty() => Ok(tune),
            Source::Served(runner, name) => {
                runner.tune(&name.get_value(), slo).await.map(|status| status.tune)
            }
            Source::Saved(saved) => saved.read_value().judge(tune, &self.choices.read_untracked()),
        }
    }

    /// The tune under the objectives that it was last judged by, and with the chosen prices.
    pub fn shown(self) -> Option<Tune> {
        let (_, tune) = self.judged.get()?;
        Some(self.choices.read().priced(tune.clone()).unwrap_or(tune))
    }

    pub fn is_running(self) -> bool {
        self.status.read().as_ref().is_some_and(|status| status.is_running)
    }

    /// Whether what is shown is not yet the ranking under the chosen objectives.
    pub fn is_behind(self) -> bool {
        self.judged.read().as_ref().is_none_or(|(slo, _)| *slo != self.choices.read().slo)
    }

    /// Whether the runs can be judged by other objectives, which a page that was saved from large runs cannot do.
    pub fn can_judge_again(self) -> bool {
        match self.source {
            Source::Served(..) => true,
            Source::Saved(saved) => !saved.read_value().runs.is_empty(),
        }
    }

    /// The address of the page of one of the tune's runs. A saved page has none, since it may be shared alone.
    pub fn address_of(self, run: &str) -> Option<String> {
        let Source::Served(_, name) = self.source else { return None };
        Some(address::of_run(&format!("{}/{run}", name.read_value())))
    }

    pub fn can_stop(self) -> bool {
        matches!(self.source, Source::Served(runner, _) if runner.access.can_control) && self.is_running()
    }

    pub fn stop(self) {
        let Source::Served(runner, name) = self.source else { return };
        spawn_local(async move { self.problem.set(runner.stop_tune(&name.get_value()).await.err()) });
    }

    /// Downloads a page that opens with the choices in force.
    pub fn save_page(self) {
        let choices = self.choices.get_untracked();
        spawn_local(async move {
            let page = match self.source {
                Source::Served(runner, name) => runner.tune_page(&name.get_value(), &choices).await,
                Source::Saved(saved) => {
                    let plain = untrack(|| self.shown())
                        .map(|tune| words::tune::headline(&tune, &tune.ranking()).to_string());
                    let parts =
                        [(TUNE_CHOICES_ID, &*packed(&choices)), (PLAIN_ID, &*plain.unwrap_or_default())];
                    Ok(saved.read_value().page.with_parts(&parts))
                }
            };
            self.problem.set(page.map(|page| browser::download("tune.html", page.as_str())).err());
        });
    }
}
