//! The work on one candidate after another: start its server, warm it up, sweep it, and stop it.

use std::time::Duration;

use loadline_shared::base::text::List;
use loadline_shared::base::units::{Count, Span};
use loadline_shared::plan::{Plan, Tuning};
use loadline_shared::report::ranking::SweepResult;
use loadline_shared::report::{Outcome, Report};
use loadline_shared::tune::race::{self, Assignment};
use loadline_shared::tune::{Activity, Allowance, Ending, Failure, Stage, Sweep, Tune};
use loadline_view::words;

use super::notice::{TuneNotice, TuneObserver};
use super::runs::Runs;
use super::server::{self, ManagedServer, Presence};
use super::supervisor::{Orders, wait_until};
use crate::error::{Category, Error, Result};
use crate::modes::run::PreparedRun;
use crate::net::Secrets;
use crate::os::clock::RunClock;
use crate::os::env;
use crate::store::{Place, TuneWriter};

/// How long a server may take to start, unless `--wait` says otherwise.
const DEFAULT_WAIT: Duration = Duration::from_secs(30 * 60);
/// How long a server that was stopped may go on answering. Before a start, it is the server of a killed tune.
const LINGERING: Duration = Duration::from_secs(120);
const LINGERING_BEFORE_START: Duration = Duration::from_secs(15);
const PRESENCE_INTERVAL: Duration = Duration::from_millis(500);
/// The warm-up sends this many short requests at once.
const WARM_UP_REQUESTS: u64 = 8;

/// Why the work on a candidate gave no sweep.
enum Setback {
    /// The candidate is out. The others go on.
    Failed {
        stage: Stage,
        cause: String,
        was_hurried: bool,
    },
    Interrupted,
    /// The tune cannot go on.
    Fatal(Error),
}

impl Setback {
    /// An error of a run is the candidate's, unless the user has to change the command.
    fn of(stage: Stage, error: Error) -> Self {
        match error.category {
            Category::BadInput => Self::Fatal(error),
            Category::CouldNotMeasure => {
                Self::Failed { stage, cause: error.problem.cause, was_hurried: false }
            }
        }
    }
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

/// A tune that is running.
pub struct Tuner<'a> {
    pub tuning: &'a Tuning,
    pub tune: Tune,
    pub writer: &'a TuneWriter,
    pub runs: Runs<'a>,
    pub api_key: Option<&'a str>,
    pub observer: TuneObserver<'a>,
    pub allowance: Allowance,
    pub clock: RunClock,
}

impl Tuner<'_> {
    /// Sweeps candidates until none needs it, or something else ends the tune.
    pub fn race(&mut self) -> Result<Ending> {
        while let Some(assignment) = race::next_within(&self.tune, self.allowance.time_left(self.clock.now()))
        {
            if self.runs.is_interrupted() {
                return Ok(Ending::Interrupted);
            }
            if self.allowance.is_spent(self.clock.now()) {
                return Ok(Ending::Limit);
            }
            self.carry_out(&assignment)?;
        }
        Ok(if race::next(&self.tune).is_some() { Ending::Limit } else { Ending::Done })
    }

    fn carry_out(&mut self, assignment: &Assignment) -> Result<()> {
        let (index, port, began) = (assignment.candidate, server::free_port()?, self.clock.now());
        let run = self.writer.new_run_name(index, &self.tune.candidates[index].settings);
        let mut file = self.tuning.plan_file(index, port)?;
        assignment.shorten(&mut file);
        file.drop_unused();
        let (plan, serve) = (file.resolve()?, self.tuning.serve(index, port));
        // A server that the tune starts is waited for in its warm-up. If it is gone after that, it has died.
        let mut sweep = plan.clone();
        sweep.target.wait.take_if(|_| serve.is_some());
        // The workload's files are read before a server is started, since they may have errors.
        let sweep = PreparedRun::new(sweep, Place::At(self.writer.path().join(&run)))?;
        let activity =
            Activity { candidate: index, purpose: assignment.purpose, stage: Stage::Starting, run };
        self.tune.activity = Some(activity.clone());
        self.writer.save(&self.tune)?;
        (self.observer)(TuneNotice::Starting(&self.tune));
        let Some(serve) = serve else {
            let outcome = self.sweep(sweep, assignment);
            return self.record(&activity, began, outcome);
        };

        let patience =
            LINGERING_BEFORE_START.min(self.allowance.time_left(began).unwrap_or(Duration::MAX) / 2);
        let before = self.wait_for_absence(&plan, Presence::OpenPort, patience);
        if before == Presence::Server && !self.runs.is_interrupted() {
            let remedy = "Stop it, since loadline would measure it in place of the candidate";
            return Err(Error::could_not_measure("another server already answers at the URL", remedy));
        } else if self.runs.is_interrupted() {
            return Ok(());
        }
        let (stop, log) =
            (self.tuning.stop(index, port), self.writer.path().join(TuneWriter::log_name(&activity.run)));
        let server = ManagedServer::start(&Orders { serve, stop, log, secrets: self.secrets() })?;
        let mut outcome = self.warm_up(&plan, &server, assignment).and_then(|()| {
            self.allowance.start_time = self.clock.now() - began;
            self.sweep(sweep, assignment)
        });

        let stopping = self.clock.now();
        let saved = self.enter(Stage::Stopping);
        let stopped = server.stop();
        if let (Err(Setback::Failed { stage, cause, .. }), Some(ending)) = (&mut outcome, stopped.ending) {
            *cause = if *stage == Stage::Starting { ending } else { format!("{ending}. {cause}") };
        }
        stopped.problem.iter().for_each(|problem| (self.observer)(TuneNotice::StopProblem(problem)));
        self.record(&activity, began, outcome).and(saved)?;
        if self.wait_for_absence(&plan, before, LINGERING) == Presence::Server && !self.runs.is_interrupted()
        {
            let remedy = "Stop it by hand, and give --stop a command that ends it";
            return Err(Error::could_not_measure("the server still answers after it was stopped", remedy));
        }
        self.allowance.stop_time = self.clock.now() - stopping;
        Ok(())
    }

    /// The credentials that a server may print.
    fn secrets(&self) -> Vec<String> {
        self.tuning
            .secrets()
            .iter()
            .cloned()
            .chain(self.api_key.map(Into::into))
            .chain(env::secrets())
            .collect()
    }

    fn enter(&mut self, stage: Stage) -> Result<()> {
        self.tune.activity.iter_mut().for_each(|activity| activity.stage = stage);
        self.writer.save(&self.tune)
    }

    /// Waits until there is no more than `most` at the plan's URL. Returns what is there in the end.
    fn wait_for_absence(&mut self, plan: &Plan, most: Presence, patience: Duration) -> Presence {
        let began = self.clock.now();
        loop {
            let presence = Presence::at(plan, self.api_key);
            if presence <= most || self.clock.now() - began >= patience {
                return presence;
            }
            if wait_until(PRESENCE_INTERVAL, || self.runs.is_interrupted()) {
                return presence;
            }
        }
    }

    /// Waits until the server answers, and sends it a few requests whose records are not kept.
    fn warm_up(
        &mut self,
        plan: &Plan,
        server: &ManagedServer,
        assignment: &Assignment,
    ) -> Result<(), Setback> {
        let (began, wait) = (self.clock.now(), plan.target.wait.map_or(DEFAULT_WAIT, |wait| wait.0));
        // A server that hangs must leave time for the others.
        let share = (assignment.share() * 2.0).clamp(0.5, 1.0);
        let patience =
            self.allowance.time_left(began).map(|left| left.mul_f64(share)).filter(|&left| left < wait);
        let mut plan = plan.clone().with_short_requests();
        self.allowance.limit(&mut plan.limits, began, assignment.share());
        let requests =
            Count::new(plan.limits.max_concurrency.map_or(u64::MAX, Count::get).min(WARM_UP_REQUESTS));
        plan.edit(|file| {
            (file.load.concurrency, file.load.requests) = (requests.map(|users| List(vec![users])), requests);
            (file.target.wait, file.target.metrics, file.salt) = (Some(Span(wait)), false, None);
            (file.limits.max_time, file.limits.max_errors) = (None, None);
        });
        let folder = tempfile::tempdir().map_err(Error::out_of_resources)?;
        let (run, clock) = (PreparedRun::new(plan, Place::At(folder.path().into()))?, self.clock);
        let is_late = || patience.is_some_and(|patience| clock.now() > began + patience);
        match self.runs.quietly(run, || server.has_ended() || is_late()) {
            Ok(Some(finished)) => {
                self.allowance.spend(&finished.report);
                Ok(())
            }
            _ if self.runs.is_interrupted() => Err(Setback::Interrupted),
            Ok(None) => Err(Setback::Failed {
                stage: Stage::Starting,
                cause: "the server was not ready within its part of --max-time".into(),
                was_hurried: !server.has_ended(),
            }),
            Err(error) => Err(Setback::of(Stage::Starting, error)),
        }
    }

    fn sweep(&mut self, mut run: PreparedRun, assignment: &Assignment) -> Result<Report, Setback> {
        self.enter(Stage::Sweeping)?;
        let now = self.clock.now();
        self.allowance.limit(run.limits_mut(), now, assignment.share());
        let Self { tune, allowance, writer, observer, .. } = self;
        let note_time_left = |sweep: Duration| {
            let whole = assignment.expected_time(tune, allowance.start_time + allowance.stop_time, sweep);
            let left = whole
                .saturating_sub(allowance.start_time)
                .min(allowance.time_left(now).unwrap_or(Duration::MAX));
            if tune.time_left.replace(left).is_none() {
                observer(TuneNotice::TimeLeft(left));
            }
            // A failed write shows again when the sweep is saved.
            let _ = writer.save(tune);
        };
        let finished = self.runs.sweep(run.cut_off_at(assignment.cutoff), note_time_left);
        let finished =
            finished.map_err(|error| Setback::of(Stage::Sweeping, error))?.ok_or(Setback::Interrupted)?;
        finished.saved?;
        let report = finished.report;
        self.allowance.spend(&report);
        if matches!(report.outcome(), Outcome::Measured | Outcome::NoVerdict(_)) {
            return Ok(report);
        }
        let cause = words::headline(&report).to_string();
        Err(Setback::Failed { stage: Stage::Sweeping, cause, was_hurried: false })
    }

    /// Saves what came of an `activity` that `began` at that time.
    fn record(
        &mut self,
        activity: &Activity,
        began: Duration,
        outcome: Result<Report, Setback>,
    ) -> Result<()> {
        let (folder, secrets) = (self.writer.path(), Secrets::new(self.secrets().iter().map(String::as_str)));
        let candidate = &mut self.tune.candidates[activity.candidate];
        let existing = |name: String| folder.join(&name).exists().then_some(name);
        match outcome {
            Ok(report) => candidate.sweeps.push(Sweep {
                run: activity.run.clone(),
                purpose: activity.purpose,
                time: self.clock.now() - began,
                result: SweepResult::of(&report),
                headline: words::headline(&report).to_string(),
                warnings: words::compare::doubts(&report),
            }),
            Err(Setback::Failed { stage, cause, was_hurried }) => {
                let log_file = existing(TuneWriter::log_name(&activity.run));
                let log = log_file.iter().flat_map(|name| server::last_lines(&folder.join(name))).collect();
                let (cause, run) = (secrets.blank(&cause), existing(activity.run.clone()));
                candidate.failure = Some(Failure { stage, cause, log, log_file, run, was_hurried });
            }
            Err(Setback::Interrupted) => return Ok(()),
            Err(Setback::Fatal(error)) => return Err(error),
        }
        self.writer.save(&self.tune)?;
        (self.observer)(TuneNotice::Measured(&self.tune.candidates[activity.candidate]));
        Ok(())
    }
}
