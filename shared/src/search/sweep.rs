//! The sweep: sync, a way to find capacity, evenly spaced steps, and refining. See `docs/sweep.md`.

use std::collections::VecDeque;
use std::time::Duration;

use super::effort::Times;
use super::fixed::Fixed;
use super::hold::Hold;
use super::meter::{Finder, ReplyLength, Sends, Throughput};
use super::refine::Refine;
use super::shortfall::{DEFAULT_SHORTFALL, Shortfall};
use super::sync::Sync;
use super::{Decision, Search, Tick, expected_time, window};
use crate::arrival::Pace;
use crate::event::{Bound, Capacity, Cause};
use crate::judgement::Judgement;
use crate::plan::{Peak, Plan};
use crate::record::Outcome;
use crate::slo::Objectives;
use crate::step::{Load, Step, StepKind, Window};
use crate::summary::Summary;
use crate::units::Time;

/// This many failures in a row end a sweep, once they have lasted a while.
const FAILURES_IN_A_ROW: u64 = 5;
/// Throughput this close to `max_rate` may be the limit's doing.
const AT_MAX_RATE: f64 = 0.95;

enum Phase {
    Start,
    Sync(Sync),
    Peak(Times, Box<dyn Finder>),
    Rates(Times, VecDeque<f64>, Option<Refine>),
}

pub struct Sweep {
    plan: Plan,
    objectives: Objectives,
    phase: Phase,
    length: ReplyLength,
    sends: Sends,
    capacity: Option<Capacity>,
    last_success: Time,
    failures_since: u64,
}

impl Sweep {
    pub fn new(plan: &Plan) -> Self {
        Self {
            plan: plan.clone(),
            objectives: plan.objectives(),
            phase: Phase::Start,
            length: ReplyLength::new(plan.classes[0].output_length().mean()),
            sends: Sends::default(),
            capacity: None,
            last_success: Time::ZERO,
            failures_since: 0,
        }
    }

    pub fn expected_time(plan: &Plan, latency: Duration) -> Option<Duration> {
        let (sync, latency) = Sync::expected(latency);
        let mut sweep = Self::new(plan);
        sweep.begin_peak(latency);
        Some(sync + sweep.time_left()?)
    }

    fn begin_peak(&mut self, latency: Duration) -> Step {
        let Plan { load, limits, .. } = &self.plan;
        let mut times = Times::new(load.effort.unwrap_or_default(), latency);
        times.doubling = load.doubling.map_or(times.doubling, |span| span.0);
        let finder: Box<dyn Finder> = match load.peak.unwrap_or_default() {
            Peak::Hold => Box::new(Hold::new(times, limits, self.length.mean())),
            Peak::Ramp => {
                Box::new(Shortfall::new(times, limits, load.shortfall.unwrap_or(DEFAULT_SHORTFALL)))
            }
            Peak::Fixed => Box::new(Fixed::new(times, limits)),
        };
        let step = finder.first_step();
        self.phase = Phase::Peak(times, finder);
        self.note_capacity(Throughput::Requests(times.sync_rate()), Some(Bound::Unfinished));
        step
    }

    fn note_capacity(&mut self, throughput: Throughput, bound: Option<Bound>) {
        let most_rate = self.plan.limits.most_rate();
        let measured = match throughput {
            Throughput::Tokens(tps) => tps / self.length.mean(),
            Throughput::Requests(rps) => rps,
        };
        let rps = measured.min(most_rate);
        let bound = match bound {
            Some(Bound::Unfinished) => bound,
            _ if rps.max(self.sends.rate) >= most_rate * AT_MAX_RATE => Some(Bound::MaxRate),
            _ => bound,
        };
        let output_tps = self.length.is_counted.then(|| rps * self.length.mean());
        self.capacity = (rps > 0.0).then_some(Capacity { rps, output_tps, bound });
    }

    fn begin_rates(&mut self, times: Times, summary: &Summary) -> Option<()> {
        let capacity = self.capacity?.rps;
        let lowest = if capacity < 2.0 * times.sync_rate() { 0.0 } else { times.sync_rate() };
        let steps = self.plan.load.steps();
        let rate = |nth: u32| capacity - (capacity - lowest) * f64::from(steps - nth) / f64::from(steps);
        // An SLO with no verdict at one request at a time cannot be measured on this workload.
        let is_judged = summary
            .steps
            .first()
            .and_then(|sync| Judgement::of_step(sync, &self.objectives).verdict)
            .is_some();
        let floor = times.sync_rate().min(capacity) / 16.0;
        let refine = is_judged.then(|| Refine::new(capacity, floor, times.refine_steps));
        self.phase = Phase::Rates(times, (1..=steps).map(rate).collect(), refine);
        Some(())
    }

    fn step_window(&self, times: &Times) -> Window {
        window(&self.plan.load, times.step_warmup, times.step)
    }

    fn refine_window(&self, times: &Times) -> Window {
        window(&self.plan.load, times.refine_warmup, times.refine)
    }

    fn nothing_succeeds(&mut self, tick: &Tick<'_>) -> bool {
        for record in tick.ended {
            if record.is_ok() {
                (self.last_success, self.failures_since) = (record.ended, 0);
            } else if record.outcome == Outcome::Error {
                self.failures_since += 1;
            }
        }
        let latency = match &self.phase {
            Phase::Start | Phase::Sync(_) => Duration::ZERO,
            Phase::Peak(times, _) | Phase::Rates(times, ..) => times.latency,
        };
        let patience = (latency * 16).max(Duration::from_secs(10));
        self.failures_since >= FAILURES_IN_A_ROW && tick.now >= self.last_success + patience
    }
}

impl Search for Sweep {
    fn next_step(&mut self, summary: &Summary) -> Option<Step> {
        let (rate, window) = match &mut self.phase {
            Phase::Start => {
                self.phase = Phase::Sync(Sync::default());
                return Some(Step::SYNC);
            }
            Phase::Sync(sync) => return sync.latency().map(|latency| self.begin_peak(latency)),
            &mut Phase::Peak(times, _) => {
                self.begin_rates(times, summary)?;
                return self.next_step(summary);
            }
            &mut Phase::Rates(times, ref mut rates, ref mut refine) => match rates.pop_front() {
                Some(rate) => (rate, self.step_window(&times)),
                None => (refine.as_mut()?.next_rate(summary, &self.objectives)?, self.refine_window(&times)),
            },
        };
        let load = Load::Open(Pace::Steady { rate, arrival: self.plan.load.arrival });
        Some(Step { kind: StepKind::Rate, load, window })
    }

    fn tick(&mut self, tick: &Tick<'_>) -> Decision {
        if self.nothing_succeeds(tick) {
            return Decision::Finish(Cause::NothingSucceeds);
        }
        tick.successes().for_each(|record| self.length.add(record));
        match &mut self.phase {
            Phase::Sync(sync) => sync.tick(tick),
            Phase::Peak(_, finder) => {
                let was_searching =
                    finder.finding().is_none_or(|(_, bound)| bound == Some(Bound::Unfinished));
                if was_searching {
                    self.sends.observe(tick);
                }
                let decision = finder.tick(tick);
                if let Some((throughput, bound)) = finder.finding() {
                    self.note_capacity(throughput, bound);
                }
                decision
            }
            Phase::Start | Phase::Rates(..) => Decision::GoOn,
        }
    }

    fn capacity(&self) -> Option<Capacity> {
        self.capacity
    }

    fn time_left(&self) -> Option<Duration> {
        let (times, peak, steps, refining) = match &self.phase {
            Phase::Start | Phase::Sync(_) => return None,
            Phase::Peak(times, finder) => {
                let refining = if self.objectives.is_empty() { 0 } else { times.refine_steps };
                (times, finder.time_left(), self.plan.load.steps(), refining)
            }
            Phase::Rates(times, rates, refine) => {
                (times, Duration::ZERO, rates.len() as u32, refine.as_ref().map_or(0, Refine::steps_left))
            }
        };
        let typical_rate = self.capacity?.rps / 2.0;
        let each = |window: Window| expected_time(window, typical_rate, times.latency);
        Some(peak + each(self.step_window(times)) * steps + each(self.refine_window(times)) * refining as u32)
    }
}
