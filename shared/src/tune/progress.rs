//! How far a tune has come. Its folder keeps this in `tune.json`, from which it is resumed and shown.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::FORMAT;
use crate::base::text::Invalid;
use crate::log::warning::WarningText;
use crate::plan::endpoint::Api;
use crate::plan::slo::Slo;
use crate::plan::tune::Settings;
use crate::plan::{Class, Cost, SHOWN_PORT, Tuning};
use crate::report::ranking::{Entrant, Place, Ranking, SweepResult};
use crate::report::{Conclusion, Report};

/// A tune, which may still be going. It holds no credential.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tune {
    /// The version of this file's format.
    pub format: u32,
    /// When the tune first began, counted from the Unix epoch.
    pub since_epoch: Duration,
    /// The API of the requests.
    #[serde(default)]
    pub api: Api,
    /// The workload in words, a line for each class.
    pub workload: Vec<String>,
    /// The name of each class, with the SLO that it is judged by.
    pub classes: Vec<(String, Option<Slo>)>,
    /// The varied flags that change what is sent.
    pub varied_workload: Vec<String>,
    /// Whether any prompt comes from the user's own files.
    pub has_data: bool,
    /// The candidates, in the order in which they are first swept.
    pub candidates: Vec<Candidate>,
    /// What the tune is doing now.
    pub activity: Option<Activity>,
    /// About how long the tune needs from the start of `activity`, once that is known.
    pub time_left: Option<Duration>,
    /// How the tune ended. It is `None` while the tune is going, and after it was killed.
    pub ending: Option<Ending>,
}

/// One set of settings, and what has been measured of it.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Candidate {
    /// The value of each setting.
    pub settings: Settings,
    /// The server's GPUs and price.
    pub cost: Cost,
    /// The command that starts the server, for a shell.
    pub command: Option<String>,
    /// The sweeps that have ended, in order.
    pub sweeps: Vec<Sweep>,
    /// Why the candidate is out of the tune, if it is.
    pub failure: Option<Failure>,
}

keywords! {
    /// Why a candidate is swept.
    pub enum Purpose: "a purpose of a sweep" {
        /// A first look, which ends as soon as it gives a rough load.
        Screen = "screen",
        /// A closer look at a candidate that cannot yet be told apart from the leader.
        Refine = "refine",
        /// A last sweep of the leader, which never ends early.
        Confirm = "confirm",
    }
}

/// One sweep of a candidate.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sweep {
    /// The name of the run's folder, within the tune's.
    pub run: String,
    /// Why the sweep was made.
    pub purpose: Purpose,
    /// How long the sweep took, with the start and the stop of its server.
    pub time: Duration,
    /// What the sweep showed.
    pub result: SweepResult,
    /// The run's headline.
    pub headline: String,
    /// The run's warnings that bear on whether its figures are the server's.
    pub warnings: Vec<WarningText>,
}

/// Why a candidate could not be measured.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    /// What the tune was doing.
    pub stage: Stage,
    /// What went wrong, as a clause.
    pub cause: String,
    /// The last lines of the server's output.
    pub log: Vec<String>,
    /// The name of the file with all that output, within the tune's folder.
    pub log_file: Option<String>,
    /// The name of the run's folder, if any load was sent.
    pub run: Option<String>,
    /// Whether the time limit left the server less time to start than `--wait` allows. A resumed tune tries it again.
    pub was_hurried: bool,
}

keywords! {
    /// A part of the work on one candidate.
    pub enum Stage: "a stage of a tune" {
        /// The server is starting, or warming up.
        Starting = "starting",
        /// The sweep is running.
        Sweeping = "sweeping",
        /// The server is being stopped.
        Stopping = "stopping",
    }
}

/// What a tune is doing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Activity {
    /// The index of the candidate.
    pub candidate: usize,
    /// Why the candidate is being swept.
    pub purpose: Purpose,
    /// The part of the work that is going on.
    pub stage: Stage,
    /// The name of the sweep's folder.
    pub run: String,
}

keywords! {
    /// How a tune ended.
    pub enum Ending: "an end of a tune" {
        /// Nothing is left to measure.
        Done = "done",
        /// A limit on time, requests or tokens was used up.
        Limit = "limit",
        /// The user interrupted the tune.
        Interrupted = "interrupted",
        /// An error kept the tune from going on.
        Error = "error",
    }
}

impl Candidate {
    /// Whether the candidate has had a sweep for this purpose.
    pub fn has_had(&self, purpose: Purpose) -> bool {
        self.sweeps.iter().any(|sweep| sweep.purpose == purpose)
    }

    /// Whether the candidate has neither been swept nor failed.
    pub fn is_untried(&self) -> bool {
        self.sweeps.is_empty() && self.failure.is_none()
    }

    /// The names of the folders of the candidate's runs, in order.
    pub fn runs(&self) -> impl Iterator<Item = &str> {
        let failed_run = self.failure.as_ref().and_then(|failure| failure.run.as_deref());
        self.sweeps.iter().map(|sweep| sweep.run.as_str()).chain(failed_run)
    }
}

impl Tune {
    /// A tune of which nothing has been measured.
    pub fn new(tuning: &Tuning, since_epoch: Duration, workload: Vec<String>) -> Result<Self, Invalid> {
        let plans = (0..tuning.candidates.len()).map(|index| tuning.plan(index, SHOWN_PORT));
        let plans = plans.collect::<Result<Vec<_>, _>>()?;
        let candidates = plans.iter().enumerate().map(|(index, plan)| Candidate {
            settings: tuning.shown_settings(index),
            cost: plan.cost,
            command: tuning.shown_command(index),
            ..Candidate::default()
        });
        let with_slo = |class: &Class| (class.name.clone(), class.slo.clone());
        Ok(Self {
            format: FORMAT,
            since_epoch,
            api: plans[0].api(),
            workload,
            classes: plans[0].classes.iter().map(with_slo).collect(),
            varied_workload: tuning.varied_workload(),
            candidates: candidates.collect(),
            has_data: plans.iter().any(|plan| {
                plan.kind.trace().is_some() || plan.classes.iter().any(|class| class.data.is_some())
            }),
            activity: None,
            time_left: None,
            ending: None,
        })
    }

    /// The tune as it goes on after it has ended or was killed. `None` if it ended without a single sweep, since its user
    /// has then mended something and wants a fresh start.
    pub fn resumed(mut self) -> Option<Self> {
        self.candidates
            .iter_mut()
            .for_each(|candidate| drop(candidate.failure.take_if(|failure| failure.was_hurried)));
        let is_worth_keeping = self.sweeps().next().is_some()
            || (self.ending.is_none() && !self.candidates.iter().all(Candidate::is_untried));
        is_worth_keeping.then_some(Self { activity: None, time_left: None, ending: None, ..self })
    }

    /// Ranks the candidates by what has been measured so far.
    pub fn ranking(&self) -> Ranking {
        let entrants = self.candidates.iter().map(|candidate| Entrant {
            name: candidate.settings.to_string(),
            settings: candidate.settings.clone(),
            cost: candidate.cost,
            results: candidate
                .sweeps
                .iter()
                .filter(|_| candidate.failure.is_none())
                .map(|sweep| &sweep.result)
                .collect(),
        });
        Ranking::new(entrants.collect())
    }

    /// What the tune means for a script.
    pub fn conclusion(&self) -> Conclusion {
        match self.ranking().standings.first().map(|first| first.status) {
            Some(Place::Best | Place::Tied) => Conclusion::Done,
            Some(Place::Worse) => Conclusion::MissedObjectives,
            Some(Place::Failed) | None => Conclusion::CouldNotMeasure,
        }
    }

    /// The sweeps of all candidates.
    pub fn sweeps(&self) -> impl Iterator<Item = &Sweep> {
        self.candidates.iter().flat_map(|candidate| &candidate.sweeps)
    }

    /// The same tune under other objectives. `report_of` judges a run by those, and is called in the order of
    /// [`sweeps`](Self::sweeps).
    pub fn judged_again<E>(
        mut self,
        mut report_of: impl FnMut(&str) -> Result<Report, E>,
    ) -> Result<Self, E> {
        for sweep in self.candidates.iter_mut().flat_map(|candidate| &mut candidate.sweeps) {
            let report = report_of(&sweep.run)?;
            self.classes.iter_mut().for_each(|(name, slo)| *slo = report.meta.slo.get(name).cloned());
            sweep.result = SweepResult::of(&report);
        }
        Ok(self)
    }

    /// The tune as a shared page may hold it. A server that has seen the user's own prompts may quote them, so its words
    /// are left out.
    pub fn shareable(mut self) -> Self {
        let failures = self.candidates.iter_mut().filter_map(|candidate| candidate.failure.as_mut());
        for failure in failures.filter(|failure| self.has_data && failure.stage != Stage::Starting) {
            failure.cause =
                "the sweep failed. The server’s words are left out, because they may quote a prompt".into();
            failure.log.clear();
        }
        self
    }
}
