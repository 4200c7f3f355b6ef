//! Counts the requests that meet all the limits of an SLO.

use super::{Conformance, Judge, Tally, is_held_to};
use crate::base::stats::ratio;
use crate::plan::metric::Metric;
use crate::plan::slo::{Objective, Slo};
use crate::summary::{SampleOutcome, Samples};

impl Judge {
    /// The tally that goodput and attainment come from. It is empty if the only latency limit is on pooled gaps, which
    /// says nothing about any single request.
    ///
    /// A success may be exempt from the limits on latency, as a canary is, or from that on correct replies, as a request
    /// without an answer is. It is then taken to miss them as often as the other successes do. Otherwise a server that
    /// gets every canary wrong would keep nearly all of its goodput.
    pub(crate) fn conforming(self, samples: impl Samples, slo: &Slo) -> Tally {
        let limits = slo.request_limits();
        if limits.iter().all(|limit| limit.metric().is_none()) && slo.limit_on(Metric::Itl).is_some() {
            return Tally::default();
        }
        let groups: [Vec<Objective>; 2] =
            <(Vec<_>, Vec<_>)>::into(limits.iter().partition(|limit| !limit.is_on_correctness()));
        let (mut all, mut by_group) = (Tally::default(), [Tally::default(); 2]);
        // The successes that miss nothing, by whether they are exempt from the first group and from the second.
        let mut conforming = [[0u64; 2]; 2];
        for sample in samples {
            if sample.outcome != SampleOutcome::Ok {
                all.count(self.conformance(&sample, &limits));
                continue;
            }
            let each = groups.each_ref().map(|group| {
                group
                    .iter()
                    .all(|&limit| is_held_to(&sample, limit))
                    .then(|| self.conformance(&sample, group))
            });
            by_group
                .iter_mut()
                .zip(each)
                .for_each(|(tally, each)| each.into_iter().for_each(|each| tally.count(each)));
            match each.into_iter().flatten().max().unwrap_or(Conformance::Conforms) {
                Conformance::Conforms => {
                    conforming[usize::from(each[0].is_none())][usize::from(each[1].is_none())] += 1
                }
                other => all.count(other),
            }
        }
        let shares = by_group.map(|tally| [Some(1.0), ratio(tally.within as f64, tally.determined() as f64)]);
        for (first, second) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
            let requests = conforming[first][second];
            match shares[0][first].zip(shares[1][second]) {
                Some((a, b)) => {
                    let within = (requests as f64 * a * b).round() as u64;
                    all = all.plus(Tally { within, missed: requests - within });
                }
                None if requests > 0 => return Tally::default(),
                None => {}
            }
        }
        all
    }
}
