//! A run's events and records, folded in one pass into what later layers need. No figure here depends on an objective.

mod batch;
mod cache_lookup;
mod cells;
mod columns;
mod coverage;
mod extremes;
mod history;
mod observations;
mod quality;
mod recordings;
mod replies;
mod requests;
mod sample;
pub mod server_metrics;
mod sessions;
mod setup;
mod slowest;
mod step;
mod tasks;
mod thinning;
mod work;

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::batch::BatchTotals;
pub use self::cache_lookup::CacheLookup;
pub(crate) use self::columns::samples_of;
pub use self::columns::{Columns, Row, by_due, samples};
pub use self::coverage::Coverage;
pub(crate) use self::coverage::{RATE_LIMIT_TOLERANCE, spoils, tightest_rate_limit};
pub use self::extremes::Extremes;
pub use self::history::{Attempts, FirstRequest, RunHistory, TickCounts};
pub use self::observations::Observations;
pub(crate) use self::observations::{Observation, Served};
pub use self::quality::{Checks, GradedCanary, Quality};
pub use self::recordings::{Recording, Recordings, Typical};
pub use self::replies::{Replies, Sums};
pub use self::sample::{Sample, SampleOutcome, Samples, ServerFailure};
use self::server_metrics::Metrics;
pub use self::sessions::{Session, SessionExample, Sessions, TurnTimes};
pub use self::setup::{ClassSetup, Setup};
pub use self::slowest::{SlowRequest, Slowest};
pub(crate) use self::step::NamedClass;
pub use self::step::{AbandonedReply, ClassSummary, StepSummary};
pub use self::tasks::TaskSummary;
pub use self::work::{Completed, DecodePasses, Passes};
use crate::base::stats::ratio;
use crate::base::text::Invalid;
use crate::base::units::{Time, mean};
use crate::log::batch::EngineState;
use crate::log::event::{Capacity, Cause, Event, Pause, impossible_figure};
use crate::log::job::Task;
use crate::log::model::ModelState;
use crate::log::record::{Clock, ErrorKind, Failure, Record};
use crate::log::step::StepKind;
use crate::log::tokens::Tokens;
use crate::plan::{MAX_TASKS, Plan, check_format};

/// A run writes a tick every second. A run that has written none for this long is taken to have been killed.
const MAX_SILENCE: Duration = Duration::from_secs(10);

/// Everything that is known about a run, without any objective.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Summary {
    /// What was measured, and with which settings.
    pub setup: Setup,
    /// The steps, in the order in which they ran.
    pub steps: Vec<StepSummary>,
    /// The search's latest estimate of the capacity.
    pub capacity: Option<Capacity>,
    /// The sweep's model of the server. It is `None` if the run did not try to fit one.
    pub model: Option<ModelState>,
    /// The sweep shortened its phases to stay within a limit on time, requests or tokens.
    pub is_hurried: bool,
    /// Why the run ended. It is `None` while the run goes on, or if it was killed.
    pub ended: Option<Cause>,
    /// The number of records that have been added.
    pub records: u64,
    /// The number of records that the run wrote, if its end says.
    pub records_written: Option<u64>,
    /// The file of records ends in the middle of a line.
    pub is_torn: bool,
    /// The number of requests that have ended, measured or not.
    pub requests: u64,
    /// The requests whose last attempt failed, measured or not, by the kind of error.
    pub failures: BTreeMap<ErrorKind, Failures>,
    /// Totals over the successes, measured or not.
    pub replies: Replies,
    /// What the checks found in the text of the replies, measured or not.
    pub checks: Checks,
    /// The number of replies that each clock timed.
    pub clocks: BTreeMap<Clock, u64>,
    /// The counts of the whole run, second by second.
    pub history: RunHistory,
    /// The scrapes of the server's metrics.
    pub metrics: Metrics,
    /// The times at which loadline itself did not run.
    pub generator_pauses: Vec<Pause>,
    /// The times at which the server served nothing. Only a sweep looks for these.
    pub server_pauses: Vec<Pause>,
    /// The engines of a batch, by their indexes in `setup.engines`.
    pub engines: BTreeMap<usize, EngineState>,
    /// The tasks of a distributed run, by rank.
    pub tasks: BTreeMap<u32, TaskSummary>,
    /// The latest time in any event or record.
    pub latest: Time,
    /// The number of requests that are known to have fallen due.
    started: u64,
    /// When the latest success fell due.
    last_served: Time,
    /// The time of day at which the run would have started, if the time of day has jumped since.
    shifted_start: Option<Duration>,
}

/// The requests that failed with one kind of error.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Failures {
    /// The number of requests.
    pub count: u64,
    /// The first of the failures, as an example.
    pub first: Failure,
}

impl Summary {
    /// The summary of a run that has no events yet.
    pub fn new(plan: &Plan) -> Self {
        Self { setup: Setup::new(plan), ..Self::default() }
    }

    /// Adds the next event. Returns an error if it does not follow from the events before it.
    pub fn add_event(&mut self, event: &Event) -> Result<(), Invalid> {
        match *event {
            Event::Start { format, ref version, since_epoch, ref server, ref withheld, ref workload } => {
                check_format(format)?;
                self.setup.version.clone_from(version);
                self.setup.server.clone_from(server);
                self.setup.withheld.clone_from(withheld);
                self.setup.workload_info.clone_from(workload);
                for class in &mut self.setup.classes {
                    class.has_media |= workload.classes_with_media.contains(&class.name);
                }
                self.setup.since_epoch = since_epoch;
            }
            Event::Clock { since_epoch } => self.shifted_start = Some(since_epoch),
            Event::Step { step, at, kind, rate, concurrency, refines, round } => {
                if step as usize != self.steps.len() {
                    return Err(out_of_order(step));
                }
                let classes = self
                    .setup
                    .classes
                    .iter()
                    .map(|class| (class.name.clone(), ClassSummary::default()))
                    .collect();
                self.steps.push(StepSummary {
                    kind,
                    rate,
                    concurrency,
                    refines,
                    began: at,
                    from: None,
                    end: None,
                    lost_task: false,
                    extremes: Extremes::default(),
                    classes,
                    billed: Tokens::default(),
                    round,
                    totals: BatchTotals::default(),
                    given: None,
                    observations: Observations::default(),
                });
            }
            Event::Engine { engine, ref state } => drop(self.engines.insert(engine, state.clone())),
            Event::Window { step, from } => self.step(step)?.from = Some(from),
            Event::StepEnd { step, from, until, cause } => {
                let step = self.step(step)?;
                (step.from, step.end) = (Some(from), Some((until, cause)));
            }
            Event::Tick { at, sent, ended, in_flight, tokens, .. } => {
                self.started = self.started.max(ended.saturating_add(in_flight));
                self.latest = self.latest.max(at);
                self.history.ticks.push(TickCounts { at, sent, in_flight, tokens });
            }
            Event::Trial(ref record) => {
                self.history.note_first(record, self.setup.class_index(&record.class)?, None)
            }
            Event::Metrics { source, at, ref values } => self.metrics.source(source).add(at, values),
            Event::NoMetrics { source, ref why } => self.metrics.source(source).fail(why),
            Event::Task(ref task) => self.task(task.rank)?.task.clone_from(task),
            Event::TaskLost(ref loss) => {
                self.task(loss.rank)?.loss = Some(loss.clone());
                // The levels of a hold and the segments of a pattern have no drain between them, so earlier steps may
                // lack records too.
                let last = self.steps.len().saturating_sub(1);
                for (nth, step) in self.steps.iter_mut().enumerate() {
                    step.lost_task |= nth == last || step.end.is_none_or(|(until, _)| until > loss.since);
                }
            }
            Event::Imported(ref source) => self.setup.imported = Some(source.clone()),
            Event::Given { step, ref figures } => self.step(step)?.given = Some(figures.clone()),
            Event::Capacity(capacity) => self.capacity = Some(capacity),
            Event::Model { ref state } => self.set_model(state)?,
            Event::GeneratorPause(pause) => self.generator_pauses.push(pause),
            Event::ServerPause(pause) => self.server_pauses.push(pause),
            Event::Hurried => self.is_hurried = true,
            Event::End { cause, records, .. } => (self.ended, self.records_written) = (Some(cause), records),
        }
        Ok(())
    }

    /// Adds the next record. All the events up to the record's end must have been added before; later ones may have
    /// been.
    pub fn add_record(&mut self, record: &Record) -> Result<(), Invalid> {
        let class_index = self.setup.class_index(&record.class)?;
        let mut sample = Sample::from(record);
        sample.cache_lookup = self.add_to_session(record, &sample)?;
        self.records += 1;
        self.started = self.started.max(record.id.saturating_add(1));
        self.history.add(record, &sample, class_index);
        self.latest = self.latest.max(record.ended);
        let class = &self.setup.classes[class_index];
        let template = self.setup.workload_info.lengths.template_tokens;
        sample.new_tokens = class.new_in_prompt(record, template);
        let is_modelled = matches!(self.model, Some(ModelState::Collecting | ModelState::Fitted(_)));
        let step = self.step(record.step)?;
        step.extremes.add(&sample);
        step.billed += record.billed_tokens();
        if is_modelled {
            step.observations.add(record, &sample, class_index);
        }
        if step.round.is_some() {
            step.totals.add(record);
        }
        let class_summary = step.class(&record.class)?;
        if record.measured {
            class_summary.billed += record.billed_tokens();
        }
        if !record.is_last() {
            if record.measured {
                class_summary.retried.push(record, &sample);
            }
            return Ok(());
        }
        if record.measured {
            class_summary.add_measured(record, &sample);
        }
        // Steps may follow each other without a drain, so a reply's tokens may arrive in the windows of later steps.
        for step in
            self.steps[record.step as usize..].iter_mut().take_while(|step| step.began <= record.ended)
        {
            if let Some(from) = step.from {
                let until = step.end.map_or(Time::MAX, |(until, _)| until);
                let left_out = step.idle_in(&self.generator_pauses);
                step.class(&record.class)?.add_throughput(record, (from, until), left_out);
            }
        }
        if let Some(error) = &record.error {
            let first = || Failures { count: 0, first: error.clone() };
            self.failures.entry(error.kind).or_insert_with(first).count += 1;
        }
        if record.is_ok() {
            self.replies.add(record, &self.setup.classes[class_index]);
            self.checks.add(record);
            self.last_served = self.last_served.max(record.due);
        }
        if let Some(clock) = record.clock {
            *self.clocks.entry(clock).or_default() += 1;
        }
        if let Some(rank) = record.task {
            self.task(rank)?.add(record);
        }
        self.requests += 1;
        Ok(())
    }

    /// Adds a turn to its session, which belongs to the step in which it began. Only judged steps keep their sessions,
    /// because the others leave out the waits between turns.
    fn add_to_session(&mut self, record: &Record, sample: &Sample) -> Result<Option<CacheLookup>, Invalid> {
        let Some(place) = record.session else { return Ok(None) };
        match self.steps.iter_mut().rfind(|step| step.began <= place.due).filter(|step| step.kind.is_judged())
        {
            Some(step) => Ok(step.class(&record.class)?.sessions.add(record, sample, place)),
            None => Ok(None),
        }
    }

    /// Whether records have been lost or repeated since the run wrote them. A torn last line does not count as damage.
    pub(crate) fn is_damaged(&self) -> bool {
        self.records_written
            .is_some_and(|written| written != self.records && !(self.is_torn && written == self.records + 1))
    }

    /// Whether the run goes on at `now`, which counts from the Unix epoch.
    pub fn is_running(&self, now: Duration) -> bool {
        let start = self.shifted_start.unwrap_or(self.setup.since_epoch);
        self.ended.is_none() && now.abs_diff(start + self.latest) < MAX_SILENCE
    }

    /// Whether the server died before `step` was over, so that the step's failures say nothing about its load.
    pub(crate) fn died_in(&self, step: &StepSummary) -> bool {
        self.ended.is_some_and(Cause::is_death)
            && step
                .samples()
                .any(|sample| sample.outcome != SampleOutcome::Ok && sample.due > self.last_served)
    }

    /// The mean latency in a sweep's sync step, where each request had the server to itself.
    pub(crate) fn unloaded_latency(&self) -> Option<Duration> {
        let sync = self.steps.iter().find(|step| step.kind == StepKind::Sync)?;
        mean(
            sync.samples()
                .filter(|sample| sample.outcome == SampleOutcome::Ok)
                .filter_map(|sample| sample.served()),
        )
    }

    /// The streamed replies that a model can replay, without those to canaries and to prompts of other lengths than
    /// the workload's.
    pub(crate) fn observed_replies(&self) -> impl Iterator<Item = &Observation> + Clone {
        let steps = self.steps.iter().filter(|step| !step.kind.has_other_lengths());
        steps
            .flat_map(|step| &step.observations.attempts)
            .filter(|attempt| attempt.served == Served::Streamed && !attempt.is_canary)
    }

    /// How many of the loads that the plan lists were never begun.
    pub fn steps_not_run(&self) -> usize {
        self.setup.listed_steps.saturating_sub(self.steps.len())
    }

    /// Whether the server's refusals come from a rate limit, and not from being full.
    pub(crate) fn is_rate_limited(&self) -> bool {
        let RunHistory { refused_with_429, refusal_names_a_limit, .. } = self.history;
        refusal_names_a_limit || (refused_with_429 && !self.setup.workload_info.rate_limits.is_empty())
    }

    /// Whether the run ended because the server kept refusing every request, as a spent rate limit does. What the server
    /// took until then may have been only that limit's burst, and so shows no capacity.
    pub(crate) fn ended_in_refusals(&self) -> bool {
        self.ended == Some(Cause::NothingSucceeds) && self.history.last_failure_is_refusal
    }

    /// The name of the step at `index`, such as `Ramp`, `Hold 2`, `Step 5` or `Refine 1`. `--step` takes these names.
    pub fn step_name(&self, index: usize) -> String {
        let StepSummary { kind, refines, round, .. } = self.steps[index];
        let nth =
            self.steps[..=index].iter().filter(|step| (step.kind, step.refines) == (kind, refines)).count();
        match kind {
            StepKind::Sync => "Sync".into(),
            StepKind::Ramp => "Ramp".into(),
            StepKind::Throughput => "Throughput".into(),
            StepKind::ShortPrompts => "Short prompts".into(),
            StepKind::LongPrompts => "Long prompts".into(),
            StepKind::Hold => format!("Hold {nth}"),
            StepKind::Batch => round.map_or(format!("Batch {nth}"), |round| self.setup.round_name(round)),
            _ if refines => format!("Refine {nth}"),
            StepKind::Rate | StepKind::Concurrency | StepKind::Pattern | StepKind::Trace => {
                format!("Step {nth}")
            }
        }
    }

    /// The index of the step that has this name, in any letter case. `2` stands for `Step 2`.
    pub fn step_named(&self, text: &str) -> Result<usize, Invalid> {
        let plain = |name: &str| name.replace([' ', '-', '_'], "").to_lowercase();
        let has_name = |&index: &usize| {
            [plain(text), plain(&format!("step{text}"))].contains(&plain(&self.step_name(index)))
        };
        (0..self.steps.len()).find(has_name).filter(|_| !text.starts_with('-')).ok_or_else(|| {
            Invalid::value(
                text,
                "a step of this run",
                "Name one from the table of steps, such as 2 or 'Refine 1'",
            )
        })
    }

    /// The indexes of the judged steps, in groups that had no drain between them. A pattern's segments are one group,
    /// and every other step is alone.
    pub fn stretches(&self) -> Vec<Range<usize>> {
        let mut next = 0;
        let groups = self.steps.chunk_by(|a, b| (a.kind, b.kind) == (StepKind::Pattern, StepKind::Pattern));
        let ranges = groups.map(|group| {
            next += group.len();
            next - group.len()..next
        });
        ranges.filter(|range| self.steps[range.start].kind.is_judged()).collect()
    }

    /// The start and the end of a step's window.
    pub fn bounds(&self, step: &StepSummary) -> (Time, Time) {
        let from = step.from.unwrap_or(step.began);
        (from, from + self.window(step))
    }

    /// The length of a step's window. A window that was never closed runs to the latest time that is known.
    pub(crate) fn window(&self, step: &StepSummary) -> Duration {
        let until = step.end.map_or(self.latest, |(until, _)| until);
        let observed = step.from.map_or(Duration::ZERO, |from| until.saturating_sub(from));
        // A trace's window may begin or end with a time without requests, which no record shows.
        let planned = || Duration::try_from_secs_f64(step.requests() as f64 / step.rate?).ok();
        // Sessions go at the server's pace, and not at the recorded one.
        let is_replayed =
            step.kind == StepKind::Trace && self.setup.imported.is_none() && !step.has_sessions();
        match step.end {
            Some((_, Cause::Done)) if is_replayed => observed.max(planned().unwrap_or_default()),
            _ => observed,
        }
    }

    /// The number of requests that fell due in a rate step's window, and their rate. By chance the rate differs a
    /// little from the planned one.
    pub fn arrivals(&self, step: &StepSummary) -> Option<(f64, f64)> {
        let dues = || step.classes.values().flat_map(|class| class.requests.dues());
        let seconds = match self.setup.counts_requests {
            // A counted step's window runs on until the last reply, so the time is taken to one mean gap past the last
            // arrival.
            true => dues().max()?.saturating_sub(step.from?).as_secs_f64() + 1.0 / step.rate?,
            false => self.window(step).as_secs_f64(),
        };
        let requests = dues().count() as f64;
        Some((requests, ratio(requests, seconds)?))
    }

    fn set_model(&mut self, state: &ModelState) -> Result<(), Invalid> {
        match state {
            ModelState::Fitted(fit) if !fit.is_possible(self.setup.classes.len()) => {
                return Err(impossible_figure());
            }
            ModelState::Unsuitable(_) => {
                self.steps.iter_mut().for_each(|step| step.observations = Observations::default())
            }
            ModelState::Collecting | ModelState::Fitted(_) => {}
        }
        self.model = Some(state.clone());
        Ok(())
    }

    fn task(&mut self, rank: u32) -> Result<&mut TaskSummary, Invalid> {
        if u64::from(rank) >= MAX_TASKS {
            return Err(Invalid::new(format!("no job has a task {rank}"), MISMATCH));
        }
        let new = || TaskSummary { task: Task { rank, ..Task::default() }, ..TaskSummary::default() };
        Ok(self.tasks.entry(rank).or_insert_with(new))
    }

    fn step(&mut self, number: u32) -> Result<&mut StepSummary, Invalid> {
        self.steps.get_mut(number as usize).ok_or_else(|| out_of_order(number))
    }
}

const MISMATCH: &str = "The files must come from one run, unedited";

fn out_of_order(step: u32) -> Invalid {
    Invalid::new(format!("step {step} does not follow from the events so far"), MISMATCH)
}

fn unknown_class(name: &str) -> Invalid {
    Invalid::value(name, "a class of the plan", MISMATCH)
}
