//! The sweep. It measures the unloaded latency (sync), then finds capacity, and then runs the judged steps. See
//! `docs/methods/search.md`.

use std::time::Duration;

use super::capacity_phase::CapacityPhase;
use super::effort::PhaseTimes;
use super::judged_steps::{JudgedSteps, Resources};
use super::rate_limit::RateLimit;
use super::server_pause::ServerPauses;
use super::spending::Spending;
use super::sync::{Latencies, Sync};
use super::throughput::{CapacityEstimate, ReplyLength, SendRate, Throughput};
use super::{Decision, Search, Tick};
use crate::base::units::Time;
use crate::load::step::Step;
use crate::load::workload::Mix;
use crate::log::event::{Bound, Capacity, Cause, Pause};
use crate::log::record::Outcome;
use crate::log::step::StepKind;
use crate::log::workload_info::WorkloadInfo;
use crate::plan::{Plan, SweepOptions};
use crate::summary::{ServerFailure, StepSummary, Summary};
use crate::verdict::judgement::Judgement;

/// This many failures in a row end a sweep, once they have gone on for long enough.
const FAILURES_IN_A_ROW: u64 = 5;
/// A throughput of this share of `max_rate` may be caused by that limit instead of the server.
const AT_MAX_RATE: f64 = 0.95;
/// The smallest relative error of a capacity. It covers the variation that a minute of measuring cannot show.
const MIN_ERROR: f64 = 0.02;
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
/// Failures in a row end a sweep after max(`MIN_FAILING_TIME`, `FAILING_LATENCIES` × the unloaded latency).
const MIN_FAILING_TIME: Duration = Duration::from_secs(10);
const FAILING_LATENCIES: u32 = 16;

enum Phase {
    Start,
    Sync(Sync),
    Capacity(Box<CapacityPhase>),
    JudgedSteps(Box<JudgedSteps>),
}

pub struct Sweep {
    plan: Plan,
    options: SweepOptions,
    mix: Mix,
    phase: Phase,
    /// It is `None` until the sync phase has ended.
    latencies: Option<Latencies>,
    length: ReplyLength,
    send_rate: SendRate,
    capacity: Option<Capacity>,
    is_hurried: bool,
    last_success: Time,
    failures_since: u64,
    spending: Spending,
    server_pauses: ServerPauses,
    generator_pauses: usize,
    rate_limit: Option<RateLimit>,
    /// When the sweep first kept the load on in order to spend the burst of `rate_limit`.
    spending_burst_since: Option<Time>,
}

impl Sweep {
    pub fn new(plan: &Plan, options: &SweepOptions, mix: &Mix, workload_info: &WorkloadInfo) -> Self {
        Self {
            plan: plan.clone(),
            options: options.clone(),
            mix: mix.clone(),
            phase: Phase::Start,
            latencies: None,
            length: ReplyLength::new(
                mix.output_tokens(),
                options.trace.is_some() || plan.classes.iter().any(|class| class.data.is_some()),
            ),
            send_rate: SendRate::default(),
            capacity: None,
            is_hurried: false,
            last_success: Time::ZERO,
            failures_since: 0,
            spending: Spending::new(plan, mix, workload_info),
            server_pauses: ServerPauses::new(mix),
            generator_pauses: 0,
            rate_limit: RateLimit::new(workload_info),
            spending_burst_since: None,
        }
    }

    pub fn expected_time(
        plan: &Plan,
        options: &SweepOptions,
        mix: &Mix,
        latency: Duration,
    ) -> Option<Duration> {
        let (sync, latencies) = Sync::expected(mix, latency);
        let mut sweep = Self::new(plan, options, mix, &WorkloadInfo::default());
        sweep.begin_capacity_phase(latencies, sync);
        Some(sync + sweep.time_left()?)
    }

    fn begin_capacity_phase(&mut self, latencies: Latencies, now: Time) -> Step {
        let times = PhaseTimes::of_mix(self.options.effort, &self.mix, &latencies);
        // Capacity is not known yet, so the time of the later phases is estimated for a typical server.
        let typical = Capacity {
            rps: times.sync_rate() * TYPICAL_USERS as f64,
            users: Some(TYPICAL_USERS),
            ..Capacity::default()
        };
        let has_slo = !self.plan.objectives().is_empty();
        let later =
            JudgedSteps::new(&self.plan, &self.options, times, typical, has_slo, Resources::UNLIMITED)
                .time_left();
        let start = (now, self.spending.requests_left());
        let capacity_phase =
            CapacityPhase::new(&self.plan, &self.options, times, later, start, self.length.mean());
        let step = capacity_phase.finder.first_step();
        (self.phase, self.latencies) = (Phase::Capacity(Box::new(capacity_phase)), Some(latencies));
        self.server_pauses.calibrate();
        self.note_capacity(CapacityEstimate::unfinished(Throughput::Requests(times.sync_rate()), 1));
        step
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
        let so_far = self.capacity.map_or(0.0, |so_far| so_far.rps);
        let rps = so_far.max(self.send_rate.rate);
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
            self.send_rate.observe(tick);
        } else if let Some(stay) =
            found.filter(|_| decision != Decision::GoOn).and_then(|found| self.spend_burst(tick, found))
        {
            (decision, found) = (stay, self.capacity_phase()?.finder.estimate());
        } else if self.is_hurried && decision == Decision::GoOn {
            decision = Decision::StopSending;
        }
        self.is_hurried |= is_hurried;
        if let Some(found) = found {
            self.note_capacity(found);
        }
        Some(decision)
    }

    /// Keeps the load on if `found` may come only from the burst of a rate limit, and the limits allow spending that
    /// burst.
    fn spend_burst(&mut self, tick: &Tick<'_>, found: CapacityEstimate) -> Option<Decision> {
        let (rps, requests_left) = (self.measured(found).0, self.spending.requests_left());
        let seconds = self.rate_limit?.seconds_to_settle(rps)?;
        let spent = tick.now.saturating_sub(*self.spending_burst_since.get_or_insert(tick.now));
        let capacity_phase = self.capacity_phase()?;
        let with_a_stay = seconds + capacity_phase.times.stay.shortest.as_secs_f64();
        let is_affordable = spent.as_secs_f64() + seconds <= MAX_BURST_TIME.as_secs_f64()
            && capacity_phase.limit_within(tick.now, with_a_stay, requests_left, rps).is_none();
        is_affordable.then(|| capacity_phase.finder.stay_again(tick)).flatten()
    }

    /// An estimate's throughput in requests a second, and its relative error.
    fn measured(&self, found: CapacityEstimate) -> (f64, f64) {
        match found.throughput {
            Throughput::Tokens(tps) => (tps / self.length.mean(), found.error.hypot(self.length.error())),
            Throughput::Requests(rps) => (rps, found.error),
        }
    }

    fn note_capacity(&mut self, found: CapacityEstimate) {
        let (max_rate, (measured, error)) = (self.plan.limits.rate_cap(), self.measured(found));
        let sustained = self.rate_limit.and_then(|limit| limit.exceeded_by(measured.min(max_rate)));
        let (rps, error) = (sustained.unwrap_or(measured).min(max_rate), error.hypot(MIN_ERROR));
        let bound = match found.bound {
            Some(Bound::Unfinished) => found.bound,
            _ if sustained.is_some() => Some(Bound::RateLimit),
            _ if rps.max(self.send_rate.rate) >= max_rate * AT_MAX_RATE => Some(Bound::MaxRate),
            bound => bound,
        };
        self.capacity = (rps > 0.0).then(|| Capacity {
            rps,
            low: Some(rps * (-error).exp()),
            high: bound.is_none().then(|| rps * error.hypot(found.headroom).exp()),
            output_tps: self.length.is_counted.then(|| rps * self.length.mean()),
            users: Some(found.users),
            bound,
        });
    }

    fn nothing_succeeds(&mut self, tick: &Tick<'_>) -> bool {
        for record in tick.ended {
            if record.is_ok() {
                (self.last_success, self.failures_since) = (record.ended, 0);
            } else if record.outcome == Outcome::Error {
                self.failures_since += 1;
            }
        }
        let latency = self.latencies.as_ref().map_or(Duration::ZERO, |known| known.mean);
        let renewal = self.rate_limit.map_or(Duration::ZERO, |limit| limit.longest_refusal());
        let patience = (latency * FAILING_LATENCIES).max(MIN_FAILING_TIME) + renewal;
        self.failures_since >= FAILURES_IN_A_ROW && tick.now >= self.last_success + patience
    }
}

/// Whether the hold measured only the burst of a rate limit. The sign is that the last step had many refusals,
/// although the hold kept more requests in flight and had none.
fn has_just_spent_a_burst(summary: &Summary) -> bool {
    let Some(last) = summary.steps.last() else { return false };
    let refused =
        last.attempts().filter(|row| row.sample().server_failure == Some(ServerFailure::Refused)).count();
    let has_searched_once = summary.steps.iter().filter(|step| step.kind == StepKind::Ramp).count() == 1;
    let mut searching = summary.steps.iter().filter(|step| !step.kind.is_judged());
    refused as f64 > last.attempts().count() as f64 * REFUSED_SHARE
        && has_searched_once
        && searching.clone().any(|step| step.kind == StepKind::Hold)
        && !searching.any(StepSummary::has_failed_attempt)
}

impl Search for Sweep {
    fn next_step(&mut self, summary: &Summary) -> Option<Step> {
        self.spending.settle(summary);
        let time = self.plan.limits.deadline().saturating_sub(summary.latest);
        let available = Resources { time, requests: self.spending.requests_left() };
        match &mut self.phase {
            Phase::Start => {
                self.phase = Phase::Sync(Sync::new(&self.plan, &self.mix, available.requests * SYNC_SHARE));
                Some(Step::SYNC)
            }
            Phase::Sync(sync) => {
                sync.latencies().map(|found| self.begin_capacity_phase(found, summary.latest))
            }
            Phase::Capacity(capacity_phase) if capacity_phase.is_spoiled => {
                self.latencies.take().map(|known| self.begin_capacity_phase(known, summary.latest))
            }
            Phase::Capacity(capacity_phase) => {
                // If the SLO has no verdict even for one request at a time, it cannot be measured on this workload.
                let (sync, objectives) = (summary.steps.first()?, self.plan.objectives());
                let refines = !objectives.is_empty()
                    && !Judgement::of_step(summary, 0, &objectives).lacks_a_metric(sync);
                let judged_steps = JudgedSteps::new(
                    &self.plan,
                    &self.options,
                    capacity_phase.times,
                    self.capacity?,
                    refines,
                    available,
                );
                self.phase = Phase::JudgedSteps(Box::new(judged_steps));
                self.next_step(summary)
            }
            Phase::JudgedSteps(_) if has_just_spent_a_burst(summary) => {
                self.latencies.take().map(|known| self.begin_capacity_phase(known, summary.latest))
            }
            Phase::JudgedSteps(judged_steps) => {
                let step = judged_steps.next_step(summary, available);
                self.is_hurried |= judged_steps.is_hurried;
                step
            }
        }
    }

    fn tick(&mut self, tick: &Tick<'_>) -> Decision {
        if self.nothing_succeeds(tick) {
            return Decision::Finish(Cause::NothingSucceeds);
        }
        tick.successes().for_each(|record| self.length.add(record));
        self.spending.observe(tick);
        self.rate_limit.iter_mut().for_each(|limit| limit.observe(tick));
        let server_resumed = self.server_pauses.observe(tick);
        match &mut self.phase {
            Phase::Start => Decision::GoOn,
            Phase::Sync(sync) => sync.tick(tick),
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
        self.capacity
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
            Phase::Capacity(capacity_phase) => Some(capacity_phase.finder.time_left() + capacity_phase.later),
            Phase::JudgedSteps(judged_steps) => Some(judged_steps.time_left()),
        }
    }
}
