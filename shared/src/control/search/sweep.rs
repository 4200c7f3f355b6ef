//! The sweep. It measures the unloaded latency (sync), then fills the server and fits a model to it, and then runs the
//! judged steps, and two steps of other prompt lengths. Where no model suits, it searches for the capacity before the
//! judged steps. See `docs/methods/search.md`.

mod failure_streak;
mod known_capacity;
mod model_attempt;

use std::sync::Arc;
use std::time::Duration;

use self::failure_streak::FailureStreak;
use self::known_capacity::KnownCapacity;
use self::model_attempt::ModelAttempt;
use super::capacity_phase::CapacityPhase;
use super::effort::PhaseTimes;
use super::fill::{Counted, Fill};
use super::judged_steps::{FIT_TIME, JudgedSteps, Resources};
use super::other_lengths::{OtherLengths, Scales};
use super::rate_limit::RateLimit;
use super::server_pause::ServerPauses;
use super::spending::Spending;
use super::sync::{Latencies, Sync};
use super::throughput::{CapacityEstimate, ReplyLength, Throughput};
use super::{Decision, Search, Tick, suitability};
use crate::base::units::Time;
use crate::load::step::Step;
use crate::load::workload::Workload;
use crate::log::event::{Bound, Capacity, Cause, Pause};
use crate::log::model::{Fallback, ModelState};
use crate::log::step::StepKind;
use crate::log::workload_info::WorkloadInfo;
use crate::model::Fitter;
use crate::plan::{Method, Plan, SweepOptions};
use crate::summary::{ServerFailure, StepSummary, Summary};
use crate::verdict::judgement::Judgement;

/// The sync phase may use this share of a limit on requests or tokens.
const SYNC_SHARE: f64 = 0.05;
/// The search for capacity measures again after at most this many pauses of the generator. After more, its answer is a
/// lower bound.
const MAX_GENERATOR_PAUSES: usize = 3;
/// The longest that a sweep goes on at full load in order to spend the burst of a rate limit.
const MAX_BURST_TIME: Duration = Duration::from_secs(900);
/// A step in which more than this share of the attempts is refused has met a rate limit.
const REFUSED_SHARE: f64 = 0.05;

/// Until capacity is known, a server is assumed to serve this many users at its unloaded latency.
const TYPICAL_USERS: u64 = 8;

enum Phase {
    Start,
    Sync(Sync),
    Fill(Box<Fill>),
    Capacity(Box<CapacityPhase>),
    JudgedSteps(Box<JudgedSteps>),
    OtherLengths(Box<OtherLengths>),
}

pub struct Sweep {
    plan: Plan,
    options: SweepOptions,
    workload: Arc<Workload>,
    phase: Phase,
    model: ModelAttempt,
    other_lengths: Scales,
    has_filled_twice: bool,
    /// Whether the search for the capacity has been begun a second time.
    has_searched_twice: bool,
    /// It is `None` until the sync phase has ended.
    latencies: Option<Latencies>,
    capacity: KnownCapacity,
    is_hurried: bool,
    failure_streak: FailureStreak,
    spending: Spending,
    server_pauses: ServerPauses,
    generator_pauses: usize,
    /// When the sweep first kept the load on in order to spend the burst of a stated rate limit.
    spending_burst_since: Option<Time>,
}

impl Sweep {
    pub fn new(
        plan: &Plan,
        options: &SweepOptions,
        workload: &Arc<Workload>,
        workload_info: &WorkloadInfo,
    ) -> Self {
        let mix = &workload.mix;
        let model_state = suitability::wants_a_model(plan, options).then(|| {
            let suitability = suitability::of_plan(plan, options, mix, workload_info);
            suitability.map_or_else(ModelState::Unsuitable, |()| ModelState::Collecting)
        });
        let has_recorded_lengths =
            options.trace.is_some() || plan.classes.iter().any(|class| class.data.is_some());
        let length = ReplyLength::new(mix.output_tokens(), has_recorded_lengths);
        Self {
            plan: plan.clone(),
            options: options.clone(),
            workload: workload.clone(),
            phase: Phase::Start,
            model: ModelAttempt::new(model_state),
            other_lengths: Scales::new(plan, options, workload_info),
            has_filled_twice: false,
            has_searched_twice: false,
            latencies: None,
            capacity: KnownCapacity::new(length, RateLimit::new(workload_info), plan.limits.rate_cap()),
            is_hurried: false,
            failure_streak: FailureStreak::default(),
            spending: Spending::new(plan, mix, workload_info),
            server_pauses: ServerPauses::new(mix),
            generator_pauses: 0,
            spending_burst_since: None,
        }
    }

    pub fn expected_time(
        plan: &Plan,
        options: &SweepOptions,
        workload: &Arc<Workload>,
        latency: Duration,
    ) -> Option<Duration> {
        let (sync, latencies) = Sync::expected(&workload.mix, latency);
        let mut sweep = Self::new(plan, options, workload, &WorkloadInfo::default());
        sweep.load_fully(latencies, sync, Ok(0.0));
        Some(sync + sweep.time_left()?)
    }

    /// Begins the fill, or the search for the capacity if no model suits. `prefill_to_decode` is that of the sync phase.
    fn load_fully(
        &mut self,
        latencies: Latencies,
        now: Time,
        prefill_to_decode: Result<f64, Fallback>,
    ) -> Step {
        let mut times = PhaseTimes::of_mix(self.options.effort, &self.workload.mix, &latencies);
        times.modelling.doubling = self.options.doubling.unwrap_or(times.modelling.doubling);
        self.latencies = Some(latencies);
        self.server_pauses.calibrate();
        self.capacity.set(CapacityEstimate::unfinished(Throughput::Requests(times.sync_rate()), 1));
        let start = (now, self.spending.requests_left());
        if self.model.method == Method::Model {
            match prefill_to_decode.and_then(|ratio| Fill::new(times, &self.plan.limits, ratio, start)) {
                Ok(fill) => {
                    let step = fill.first_step();
                    self.phase = Phase::Fill(Box::new(fill));
                    return step;
                }
                Err(fallback) => self.model.give_up(fallback),
            }
        }
        let later = self.later_time(times);
        let capacity_phase =
            CapacityPhase::new(&self.plan, &self.options, times, later, start, self.capacity.length.mean());
        let step = capacity_phase.finder.first_step();
        self.phase = Phase::Capacity(Box::new(capacity_phase));
        step
    }

    fn load_fully_now(&mut self, summary: &Summary) -> Option<Step> {
        let latencies = self.latencies.take()?;
        Some(self.load_fully(
            latencies,
            summary.latest,
            suitability::prefill_to_decode(summary.steps.first()?),
        ))
    }

    /// The expected time of the judged steps. Capacity is not known yet, so it is that of a typical server.
    fn later_time(&self, times: PhaseTimes) -> Duration {
        let typical = Capacity {
            rps: times.sync_rate() * TYPICAL_USERS as f64,
            users: Some(TYPICAL_USERS),
            ..Capacity::default()
        };
        let goal = (!self.plan.objectives().is_empty(), self.model.method);
        JudgedSteps::new(&self.plan, &self.options, times, typical, goal, Resources::UNLIMITED).time_left()
    }

    /// The expected time of the steps of other lengths, until they begin.
    fn time_of_other_lengths(&self) -> Duration {
        let latencies = self.latencies.as_ref().filter(|_| self.model.method == Method::Model);
        latencies.map_or(Duration::ZERO, |latencies| self.other_lengths.time(latencies.mean))
    }

    /// Goes on from the last judged step, if the model has held.
    fn begin_other_lengths(&mut self, summary: &Summary) -> Option<Step> {
        let Phase::JudgedSteps(judged_steps) = &mut self.phase else { return None };
        let (model, latency) = (judged_steps.take_checked_model()?, self.latencies.as_ref()?.mean);
        let phase =
            OtherLengths::new(model, self.other_lengths, &self.plan.limits, latency, self.capacity.rps());
        self.phase = Phase::OtherLengths(Box::new(phase));
        self.next_step(summary)
    }

    fn tick_fill(&mut self, tick: &Tick<'_>, server_resumed: bool) -> Option<Decision> {
        let Phase::Fill(fill) = &mut self.phase else { return None };
        // A model cannot explain a pause, so the fill ends, and the sweep decides later whether to begin it again.
        let decision = match fill.result.is_none() && (server_resumed || tick.is_late) {
            true => fill.end(Err(Fallback::Pauses)),
            false => fill.tick(tick, self.spending.requests_left()),
        };
        let so_far = CapacityEstimate::unfinished(Throughput::Tokens(fill.best_tps), fill.users());
        if self.capacity.in_requests(so_far).0 > self.capacity.rps() {
            self.capacity.set(so_far);
        }
        Some(decision)
    }

    /// Fits a model to the fill, and takes the capacity from the model and the `counted` tokens together.
    fn fit(&mut self, summary: &Summary, counted: Counted) -> Result<Fitter, Fallback> {
        if self.available(summary).time <= FIT_TIME {
            return Err(Fallback::Limits);
        }
        let fitter = Fitter::new(summary, &self.workload)?;
        let capacity = self.model.first_capacity(&fitter, counted, &self.capacity.length)?;
        self.capacity.set(capacity);
        Ok(fitter)
    }

    /// Goes on from a fill that has ended with `result`.
    fn after_fill(
        &mut self,
        summary: &Summary,
        result: Result<Counted, Fallback>,
        times: PhaseTimes,
    ) -> Option<Step> {
        // A request that the server lost in a restart ends the fill before the pause is known.
        let was_disturbed =
            result.is_err() && !(summary.server_pauses.is_empty() && summary.generator_pauses.is_empty());
        if (was_disturbed || matches!(result, Err(Fallback::Pauses))) && !self.has_filled_twice {
            self.has_filled_twice = true;
            return self.load_fully_now(summary);
        }
        match result.and_then(|counted| self.fit(summary, counted)) {
            Ok(fitter) => self.begin_judged_steps(summary, times, Some(fitter)),
            Err(fallback) => {
                self.model.give_up(fallback);
                let is_exact =
                    |counted: &Counted| counted.is_plateau && counted.error <= times.stay.precision;
                let Some(counted) = result.ok().filter(is_exact) else { return self.load_fully_now(summary) };
                self.capacity.set(counted.capacity());
                self.begin_judged_steps(summary, times, None)
            }
        }
    }

    fn begin_judged_steps(
        &mut self,
        summary: &Summary,
        times: PhaseTimes,
        fitter: Option<Fitter>,
    ) -> Option<Step> {
        // If the SLO has no verdict even for one request at a time, it cannot be measured on this workload.
        let (sync, objectives) = (summary.steps.first()?, self.plan.objectives());
        let refines =
            !objectives.is_empty() && !Judgement::of_step(summary, 0, &objectives).lacks_a_metric(sync);
        self.capacity.rate_limit.iter_mut().for_each(|limit| limit.note_full_load(summary.latest));
        let (goal, available) = ((refines, self.model.method), self.available(summary));
        let judged_steps =
            JudgedSteps::new(&self.plan, &self.options, times, self.capacity.latest?, goal, available);
        self.phase =
            Phase::JudgedSteps(Box::new(fitter.into_iter().fold(judged_steps, JudgedSteps::with_model)));
        self.next_step(summary)
    }

    /// What is left of the plan's limits.
    fn available(&self, summary: &Summary) -> Resources {
        let time = self.plan.limits.deadline().saturating_sub(summary.latest);
        Resources { time, requests: self.spending.requests_left() }
    }

    fn capacity_phase(&mut self) -> Option<&mut CapacityPhase> {
        if let Phase::Capacity(capacity_phase) = &mut self.phase { Some(capacity_phase) } else { None }
    }

    /// Discards the measurement of throughput that a pause has just interrupted. Returns `None` if there is none.
    fn measure_again(&mut self, tick: &Tick<'_>, server_resumed: bool) -> Option<Decision> {
        let generator_resumed = tick.is_late && self.generator_pauses < MAX_GENERATOR_PAUSES;
        let is_excused = generator_resumed || (server_resumed && self.server_pauses.count == 1);
        self.generator_pauses += usize::from(tick.is_late);
        let capacity_phase = self.capacity_phase().filter(|_| is_excused)?;
        let decision = capacity_phase.finder.measure_again(tick);
        capacity_phase.is_spoiled |= matches!(decision, Some(Decision::EndStep(_)));
        decision
    }

    fn tick_capacity_phase(&mut self, tick: &Tick<'_>) -> Option<Decision> {
        let requests_left = self.spending.requests_left();
        let so_far = self.capacity.rps();
        let rps = so_far.max(self.capacity.send_rate.rate);
        let capacity_phase = self.capacity_phase()?;
        capacity_phase.pace(tick.now, requests_left, rps);
        let mut decision = capacity_phase.finder.tick(tick);
        let mut found = capacity_phase.finder.estimate();
        let is_hurried = capacity_phase.finder.is_hurried();
        if found.is_none_or(|found| found.bound == Some(Bound::Unfinished)) {
            let drain = if found.is_some() && so_far > 0.0 { tick.in_flight as f64 / so_far } else { 0.0 };
            if let Some(bound) = capacity_phase.limit_within(tick.now, drain, requests_left, so_far) {
                capacity_phase.finder.cut_short(bound);
                found = capacity_phase.finder.estimate();
                (decision, self.is_hurried) = (Decision::EndStep(Cause::Done), true);
            }
            self.capacity.send_rate.observe(tick);
        } else if let Some(stay) =
            found.filter(|_| decision != Decision::GoOn).and_then(|found| self.spend_burst(tick, found))
        {
            (decision, found) = (stay, self.capacity_phase()?.finder.estimate());
        } else if decision == Decision::GoOn
            && (self.is_hurried || self.capacity_phase()?.has_waited_enough(tick.now))
        {
            decision = Decision::StopSending;
        }
        self.is_hurried |= is_hurried;
        if let Some(found) = found {
            self.capacity.set(found);
        }
        Some(decision)
    }

    /// Keeps the load on if `found` may come only from the burst of a rate limit, and the limits allow spending that
    /// burst.
    fn spend_burst(&mut self, tick: &Tick<'_>, found: CapacityEstimate) -> Option<Decision> {
        let (rps, requests_left) = (self.capacity.in_requests(found).0, self.spending.requests_left());
        let seconds = self.capacity.rate_limit?.seconds_to_settle(rps)?;
        let spent = tick.now.saturating_sub(*self.spending_burst_since.get_or_insert(tick.now));
        let capacity_phase = self.capacity_phase()?;
        let with_a_stay = seconds + capacity_phase.times.stay.shortest.as_secs_f64();
        let is_affordable = spent.as_secs_f64() + seconds <= MAX_BURST_TIME.as_secs_f64()
            && capacity_phase.limit_within(tick.now, with_a_stay, requests_left, rps).is_none();
        is_affordable.then(|| capacity_phase.finder.stay_again(tick)).flatten()
    }
}

/// Whether the hold measured only the burst of a rate limit. The sign is that the last step had many refusals,
/// although the hold kept more requests in flight and had none.
fn has_just_spent_a_burst(summary: &Summary) -> bool {
    let Some(last) = summary.steps.last() else { return false };
    let refused =
        last.attempts().filter(|row| row.sample().server_failure == Some(ServerFailure::Refused)).count();
    let mut searching = summary.steps.iter().filter(|step| !step.kind.is_judged());
    refused as f64 > last.attempts().count() as f64 * REFUSED_SHARE
        && searching.clone().any(|step| step.kind == StepKind::Hold)
        && !searching.any(StepSummary::has_failed_attempt)
}

impl Search for Sweep {
    fn next_step(&mut self, summary: &Summary) -> Option<Step> {
        self.spending.settle(summary);
        let available = self.available(summary);
        match &mut self.phase {
            Phase::Start => {
                self.phase =
                    Phase::Sync(Sync::new(&self.plan, &self.workload.mix, available.requests * SYNC_SHARE));
                Some(Step::SYNC)
            }
            Phase::Sync(sync) => {
                self.latencies = sync.latencies();
                self.load_fully_now(summary)
            }
            Phase::Fill(fill) => {
                let (result, times) = (fill.result.unwrap_or(Err(Fallback::Limits)), fill.times);
                self.after_fill(summary, result, times)
            }
            Phase::Capacity(capacity_phase) if capacity_phase.is_spoiled => {
                self.has_searched_twice = true;
                self.load_fully_now(summary)
            }
            Phase::Capacity(capacity_phase) => {
                let times = capacity_phase.times;
                self.begin_judged_steps(summary, times, None)
            }
            Phase::JudgedSteps(_) if !self.has_searched_twice && has_just_spent_a_burst(summary) => {
                self.has_searched_twice = true;
                self.model.give_up(Fallback::RateLimit);
                self.load_fully_now(summary)
            }
            Phase::JudgedSteps(judged_steps) => {
                let wait = self.capacity.rate_limit.map(|limit| limit.time_to_renew(summary.latest));
                let step = judged_steps.next_step(summary, available, wait.unwrap_or_default());
                self.is_hurried |= judged_steps.is_hurried;
                if let Some(capacity) = judged_steps.take_model().and_then(|state| self.model.update(state)) {
                    self.capacity.set(capacity);
                }
                step.or_else(|| self.begin_other_lengths(summary))
            }
            Phase::OtherLengths(other_lengths) => {
                let step = other_lengths.next_step(summary, available);
                if step.is_none()
                    && let Some(fit) = other_lengths.final_fit(summary, available)
                {
                    self.model.new_state = Some(ModelState::Fitted(Box::new(fit)));
                }
                step
            }
        }
    }

    fn tick(&mut self, tick: &Tick<'_>) -> Decision {
        let latency = self.latencies.as_ref().map_or(Duration::ZERO, |known| known.mean);
        let longest_refusal =
            self.capacity.rate_limit.map_or(Duration::ZERO, |limit| limit.longest_refusal());
        if self.failure_streak.is_too_long(tick, latency, longest_refusal) {
            return Decision::Finish(Cause::NothingSucceeds);
        }
        self.spending.observe(tick);
        if let Phase::OtherLengths(_) = self.phase {
            return Decision::GoOn;
        }
        self.capacity.observe(tick);
        let server_resumed = self.server_pauses.observe(tick);
        match &mut self.phase {
            Phase::Start | Phase::OtherLengths(_) => Decision::GoOn,
            Phase::Sync(sync) => sync.tick(tick),
            Phase::Fill(_) => self.tick_fill(tick, server_resumed).unwrap_or(Decision::GoOn),
            Phase::Capacity(capacity_phase) if capacity_phase.is_spoiled => Decision::StopSending,
            Phase::Capacity(_) => self
                .measure_again(tick, server_resumed)
                .or_else(|| self.tick_capacity_phase(tick))
                .unwrap_or(Decision::GoOn),
            Phase::JudgedSteps(judged_steps) => judged_steps.tick(tick),
        }
    }

    fn draws(&self) -> Option<u32> {
        if let Phase::JudgedSteps(judged_steps) = &self.phase { judged_steps.draws() } else { None }
    }

    fn capacity(&self) -> Option<Capacity> {
        self.capacity.latest
    }

    fn take_model(&mut self) -> Option<ModelState> {
        self.model.new_state.take()
    }

    fn take_server_pauses(&mut self) -> Vec<Pause> {
        self.server_pauses.take()
    }

    fn is_hurried(&self) -> bool {
        self.is_hurried
    }

    fn time_left(&self) -> Option<Duration> {
        match &self.phase {
            Phase::Start | Phase::Sync(_) => None,
            Phase::Fill(fill) => {
                Some(fill.time_left() + self.later_time(fill.times) + self.time_of_other_lengths())
            }
            Phase::Capacity(capacity_phase) => Some(capacity_phase.finder.time_left() + capacity_phase.later),
            Phase::JudgedSteps(judged_steps) => Some(judged_steps.time_left() + self.time_of_other_lengths()),
            Phase::OtherLengths(other_lengths) => Some(other_lengths.time_left()),
        }
    }
}
