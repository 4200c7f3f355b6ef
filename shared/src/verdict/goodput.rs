//! Counts the requests that meet all the limits of an SLO.

use super::{Conformance, Judge, Tally, is_held_to};
use crate::base::stats::ratio;
use crate::plan::slo::{Objective, Slo};
use crate::summary::{Sample, SampleOutcome, Samples};

/// Some of an SLO's limits, from which a success may be exempt as a whole, and how the other successes did.
struct LimitGroup {
    limits: Vec<Objective>,
    tally: Tally,
}

impl LimitGroup {
    /// Counts a success. Returns `None` if it is exempt.
    fn add(&mut self, judge: Judge, success: &Sample) -> Option<Conformance> {
        let is_held = self.limits.iter().all(|&limit| is_held_to(success, limit));
        let conformance = is_held.then(|| judge.conformance(success, &self.limits))?;
        self.tally.count(conformance);
        Some(conformance)
    }

    /// The chance that a success with no known miss meets these limits. `None` if no success shows it.
    fn chance(&self, is_exempt: bool) -> Option<f64> {
        if is_exempt { ratio(self.tally.within as f64, self.tally.determined() as f64) } else { Some(1.0) }
    }
}

impl Judge {
    /// The tally that goodput and attainment come from. It is empty if the only latency limits are on pooled gaps or on
    /// whole sessions, which say nothing about any single request.
    ///
    /// A success may be exempt from the limits on latency, as a canary is, or from that on correct replies, as a request
    /// without an answer is. It is then taken to miss them as often as the other successes do. Otherwise a server that
    /// gets every canary wrong would keep nearly all of its goodput.
    pub(crate) fn conforming(self, samples: impl Samples, slo: &Slo) -> Tally {
        let limits = slo.request_limits();
        let has_latency = |objectives: &[Objective]| objectives.iter().any(|limit| limit.metric().is_some());
        if has_latency(slo.objectives()) && !has_latency(&limits) {
            return Tally::default();
        }
        let (on_correctness, on_latency) = limits.iter().partition(|limit| limit.is_on_correctness());
        let [mut latency, mut correctness] =
            [on_latency, on_correctness].map(|limits| LimitGroup { limits, tally: Tally::default() });
        let mut all = Tally::default();
        // The successes with no known miss, by whether they are exempt from the limits on latency and on correctness.
        let mut without_a_miss = [[0u64; 2]; 2];
        for sample in samples {
            if sample.outcome != SampleOutcome::Ok {
                all.count(self.conformance(&sample, &limits));
                continue;
            }
            let (of_latency, of_correctness) = (latency.add(self, &sample), correctness.add(self, &sample));
            match of_latency.max(of_correctness) {
                None | Some(Conformance::Conforms) => {
                    without_a_miss[usize::from(of_latency.is_none())]
                        [usize::from(of_correctness.is_none())] += 1
                }
                Some(other) => all.count(other),
            }
        }
        for (skips_latency, skips_correctness) in [(false, false), (false, true), (true, false), (true, true)]
        {
            let requests = without_a_miss[usize::from(skips_latency)][usize::from(skips_correctness)];
            match latency.chance(skips_latency).zip(correctness.chance(skips_correctness)) {
                Some((of_latency, of_correctness)) => {
                    let within = (requests as f64 * of_latency * of_correctness).round() as u64;
                    all = all.plus(Tally { within, missed: requests - within });
                }
                None if requests > 0 => return Tally::default(),
                None => {}
            }
        }
        all
    }
}
