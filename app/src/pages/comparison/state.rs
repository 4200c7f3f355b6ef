//! The state of a comparison: the choices, which the address keeps, and the runs that have been read for them.

use std::cell::LazyCell;
use std::sync::Arc;

use gloo_timers::future::TimeoutFuture;
use leptos::prelude::*;
use leptos::task::spawn_local;
use loadline_shared::base::text::Invalid;
use loadline_shared::report::compare::{Comparison, Lineup, Profile};
use loadline_shared::report::snapshot::{Snapshot, packed, unpacked};
use loadline_view::protocol::{COMPARISON_ID, PAIRING_ID, PLAIN_ID, Pairing, RUNS_ID};
use loadline_view::{export, words};

use crate::address;
use crate::browser::{self, SavedPage};
use crate::components::TYPING_PAUSE_MS;
use crate::connection::Runner;

pub const JUDGE_ALL: &str = "For other objectives, run `loadline compare BASE RUN --slo OBJECTIVES --export html` on the runs’ folders";

/// The fragment key under which the choices are kept.
const PAIRING_KEY: &str = "of";

/// The snapshot of each run, in the order of [`Lineup::all`]. They are unpacked when they are first needed.
type Snapshots =
    LazyCell<Result<Vec<Snapshot>, Invalid>, Box<dyn FnOnce() -> Result<Vec<Snapshot>, Invalid>>>;

/// What a saved page holds.
struct Saved {
    page: SavedPage,
    /// The runs, under the objectives that the page was first saved with.
    lineup: Arc<Lineup>,
    snapshots: Option<Snapshots>,
}

/// Where the runs come from.
#[derive(Clone, Copy)]
enum Source {
    Served(Runner),
    Saved(StoredValue<Saved, LocalStorage>),
}

/// The runs that were read for a [selection](Pairing::selection).
#[derive(Clone)]
pub struct Loaded {
    pub selection: Pairing,
    pub lineup: Arc<Lineup>,
}

/// The signals that the components of a comparison share.
#[derive(Clone, Copy)]
pub struct ComparisonState {
    /// The choices in force.
    pub pairing: RwSignal<Pairing>,
    /// The runs that were read last. They may still be those of earlier choices.
    pub loaded: RwSignal<Option<Loaded>>,
    pub problem: RwSignal<Option<Invalid>>,
    source: Source,
}

impl Saved {
    fn lineup(&self, pairing: &Pairing) -> Result<Arc<Lineup>, Invalid> {
        let Some(slo) = pairing.chosen_slo()? else { return Ok(self.lineup.clone()) };
        let too_large = || Invalid::new("this page does not hold the runs’ requests", JUDGE_ALL);
        let snapshots =
            LazyCell::force(self.snapshots.as_ref().ok_or_else(too_large)?).as_ref().map_err(Clone::clone)?;
        let base_runs = self.lineup.base.len();
        snapshots.get(base_runs).map(|first_run| slo.check(&first_run.plan)).transpose()?;
        let judge = |(saved, run): (&Profile, &Snapshot)| {
            words::compare::profile(saved.member.name.clone(), run, Some(&slo))
        };
        let mut base: Vec<Profile> = self.lineup.all().zip(snapshots).map(judge).collect();
        let runs = base.split_off(base_runs.min(base.len()));
        Ok(Arc::new(Lineup { base, runs, left_out: self.lineup.left_out.clone() }))
    }
}

impl ComparisonState {
    /// The comparison of runs that the runner reads.
    pub fn served(runner: Runner) -> Self {
        Self::new(Source::Served(runner), Pairing::default())
    }

    /// The comparison that a saved page holds.
    pub fn saved(page: SavedPage) -> Result<Self, Invalid> {
        let lineup = Arc::new(Lineup::unpack(&page.text(COMPARISON_ID).unwrap_or_default())?);
        let pairing = page.text(PAIRING_ID).and_then(|text| unpacked(&text));
        let pairing =
            pairing.ok_or_else(|| Invalid::new("the page is damaged", "Export the comparison again"))?;
        let snapshots = page.text(RUNS_ID).filter(|text| !text.is_empty());
        let snapshots = snapshots
            .map(|text| Snapshots::new(Box::new(move || text.lines().map(Snapshot::unpack).collect())));
        Ok(Self::new(Source::Saved(StoredValue::new_local(Saved { page, lineup, snapshots })), pairing))
    }

    /// `default` has the choices that apply when the address has none.
    fn new(source: Source, default: Pairing) -> Self {
        let pairing = address::kept(PAIRING_KEY, default, move |given, default| match source {
            Source::Served(_) => given,
            Source::Saved(_) => Pairing { base: default.base, runs: default.runs, ..given },
        });
        let state = Self { pairing, loaded: RwSignal::new(None), problem: RwSignal::new(None), source };
        let selection = Memo::new(move |_| pairing.read().selection());
        Effect::new(move || {
            let selection = selection.get();
            state.problem.set(None);
            if untrack(|| state.has_both_sides()) {
                spawn_local(state.load(selection));
            }
        });
        state
    }

    pub fn has_both_sides(self) -> bool {
        self.pairing.with(|pairing| !pairing.base.is_empty() && !pairing.runs.is_empty())
    }

    /// The runs that have been read, if they are the chosen runs. Their objectives may still be earlier ones.
    pub fn lineup(self) -> Option<Arc<Lineup>> {
        let (Loaded { selection, lineup }, pairing) = (self.loaded.get()?, self.pairing.read());
        (selection.base == pairing.base && selection.runs == pairing.runs).then_some(lineup)
    }

    /// Whether what is shown is not yet the comparison under the chosen objectives.
    pub fn is_behind(self) -> bool {
        self.loaded.read().as_ref().is_none_or(|loaded| loaded.selection != self.pairing.read().selection())
    }

    /// Whether the runs can be judged by other objectives, which a page that was saved from large runs cannot do.
    pub fn can_judge_again(self) -> bool {
        match self.source {
            Source::Served(_) => true,
            Source::Saved(saved) => saved.read_value().snapshots.is_some(),
        }
    }

    /// Reads the runs of `selection` and shows them, unless the choices have changed by then.
    async fn load(self, selection: Pairing) {
        let is_wanted = || self.pairing.read_untracked().selection() == selection;
        if untrack(|| self.lineup()).is_some() {
            TimeoutFuture::new(TYPING_PAUSE_MS).await;
        }
        if !is_wanted() {
            return;
        }
        let lineup = self.read(&selection).await;
        if is_wanted() {
            self.problem.set(lineup.map(|lineup| self.loaded.set(Some(Loaded { selection, lineup }))).err());
        }
    }

    async fn read(self, selection: &Pairing) -> Result<Arc<Lineup>, Invalid> {
        match (self.loaded.get_untracked(), self.source) {
            (Some(loaded), _) if loaded.selection == *selection => Ok(loaded.lineup),
            (_, Source::Served(runner)) => runner.compare(selection).await.map(Arc::new),
            (_, Source::Saved(saved)) => saved.read_value().lineup(selection),
        }
    }

    /// The comparison under `pairing`, even if the page has not caught up with it yet.
    async fn compare(self, pairing: &Pairing) -> Result<Comparison, Invalid> {
        pairing.compare(&*self.read(&pairing.selection()).await?)
    }

    /// Downloads the comparison as Markdown.
    pub fn save_markdown(self) {
        let pairing = self.pairing.get_untracked();
        spawn_local(async move {
            let text =
                self.compare(&pairing).await.map(|comparison| export::comparison_markdown(&comparison));
            self.problem.set(text.map(|text| browser::download("comparison.md", text.as_str())).err());
        });
    }

    /// Downloads a page that opens with the choices in force.
    pub fn save_page(self) {
        let pairing = self.pairing.get_untracked();
        spawn_local(async move {
            let page = match self.source {
                Source::Served(runner) => runner.comparison_page(&pairing).await,
                Source::Saved(saved) => self.compare(&pairing).await.map(|comparison| {
                    let plain = words::compare::plain(&comparison);
                    saved.read_value().page.with_parts(&[(PAIRING_ID, &packed(&pairing)), (PLAIN_ID, &plain)])
                }),
            };
            self.problem.set(page.map(|page| browser::download("comparison.html", page.as_str())).err());
        });
    }
}
