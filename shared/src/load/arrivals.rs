//! When the requests of an open load fall due. In an open load, requests never wait for replies.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::draw::{Key, Purpose};
use crate::plan::arrival::Arrival;

/// The rate of an open load over time. Rates are in requests a second.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Pace {
    /// A constant mean rate.
    Steady {
        /// The mean rate.
        rate: f64,
        /// The distribution of the gaps between requests.
        arrival: Arrival,
    },
    /// Evenly spaced requests at the rate min(from × 2^(elapsed / every), ceiling).
    Doubling {
        /// The rate at the start.
        from: f64,
        /// The time in which the rate doubles.
        every: Duration,
        /// The highest rate.
        ceiling: f64,
    },
    /// The times of the workload's trace.
    Replay {
        /// The factor by which the trace is replayed faster than it was recorded.
        speed: f64,
        /// The mean rate at that speed.
        rate: f64,
    },
}

impl Pace {
    /// The rate at a time after the start of the step.
    pub fn rate_at(self, elapsed: Duration) -> f64 {
        match self {
            Self::Steady { rate, .. } | Self::Replay { rate, .. } => rate,
            Self::Doubling { from, every, ceiling } => {
                (from * elapsed.div_duration_f64(every).exp2()).min(ceiling)
            }
        }
    }

    /// Converts a pace of requests to the pace of conversations that have `turns` requests on average.
    pub(crate) fn divided(self, turns: f64) -> Self {
        match self {
            Self::Steady { rate, arrival } => Self::Steady { rate: rate / turns, arrival },
            Self::Doubling { from, every, ceiling } => {
                Self::Doubling { from: from / turns, every, ceiling: ceiling / turns }
            }
            Self::Replay { .. } => self,
        }
    }

    /// The times at which requests fall due, drawn with `key`.
    pub fn arrivals(self, key: Key) -> Arrivals {
        Arrivals { pace: self, key, index: 0, seconds: 0.0, cycle: u64::MAX, stretch: 1.0 }
    }
}

/// An endless iterator over the times at which requests fall due, from the start of their step. The first is zero.
#[derive(Debug, Clone)]
pub struct Arrivals {
    pace: Pace,
    key: Key,
    index: u64,
    seconds: f64,
    /// The number of gaps after which the gaps repeat.
    cycle: u64,
    /// The factor by which each gap is multiplied.
    stretch: f64,
}

impl Arrivals {
    /// Repeats the first `cycle` gaps, scaled so that each cycle has exactly the planned rate. Without the scaling,
    /// chance alone would move the rate of 100 requests by about 10%.
    pub(crate) fn repeating_after(self, cycle: u64) -> Self {
        /// In a longer cycle, chance moves the rate by under 1%, so no scaling is needed.
        const MAX_SCALED_CYCLE: u64 = 10_000;
        if cycle > MAX_SCALED_CYCLE {
            return self;
        }
        let whole: f64 = (0..cycle).map(|index| self.gap(index)).sum();
        if whole.is_normal() { Self { cycle, stretch: cycle as f64 / whole, ..self } } else { self }
    }

    /// Repeats the gaps in cycles of about `length`. In a window of that length, every turn of a conversation then
    /// occurs equally often.
    pub(crate) fn repeating_about_every(self, length: Duration) -> Self {
        let cycle = (self.pace.rate_at(Duration::ZERO) * length.as_secs_f64()).round().max(1.0);
        self.repeating_after(cycle as u64)
    }

    /// The gap after the request with this index, as a multiple of the mean gap.
    fn gap(&self, index: u64) -> f64 {
        match self.pace {
            Pace::Steady { arrival, .. } => arrival.gap(self.key.rng(Purpose::Arrival, index)),
            Pace::Doubling { .. } | Pace::Replay { .. } => 1.0,
        }
    }
}

impl Iterator for Arrivals {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        let due = Duration::from_secs_f64(self.seconds);
        self.seconds += self.gap(self.index % self.cycle) * self.stretch / self.pace.rate_at(due);
        self.index += 1;
        Some(due)
    }
}

#[cfg(test)]
mod tests {
    use statrs::statistics::Statistics;

    use super::*;

    #[test]
    fn gaps_have_the_mean_and_the_spread_of_their_kind() {
        for (arrival, variation) in
            [("poisson", 1.0), ("constant", 0.0), ("gamma:0.25", 2.0), ("Gamma:4", 0.5)]
        {
            let pace = Pace::Steady { rate: 20.0, arrival: arrival.parse().unwrap() };
            let times: Vec<_> = pace.arrivals(Key::new(1)).take(50_000).collect();
            let gaps: Vec<f64> = times.windows(2).map(|pair| (pair[1] - pair[0]).as_secs_f64()).collect();
            let (mean, deviation) = (gaps.iter().mean(), gaps.iter().std_dev());
            assert!((mean / 0.05 - 1.0).abs() < 0.03, "{arrival}: mean {mean}");
            assert!((deviation / mean - variation).abs() < 0.06, "{arrival}: deviation {deviation}");
        }
    }

    #[test]
    fn poisson_counts_vary_as_they_should_within_a_step_and_between_seeds() {
        let pace = Pace::Steady { rate: 100.0, arrival: Arrival::Poisson };
        let mut within = [0.0; 1000];
        for due in pace.arrivals(Key::new(0).with(0)).take_while(|due| due.as_secs() < 1000) {
            within[due.as_secs() as usize] += 1.0;
        }
        let first_second =
            |seed| pace.arrivals(Key::new(seed)).take_while(|due| due.as_secs() < 1).count() as f64;
        for counts in [within.to_vec(), (0..1000).map(first_second).collect()] {
            let dispersion = counts.iter().variance() / counts.iter().mean();
            assert!((0.85..1.15).contains(&dispersion), "{dispersion}");
        }
    }

    #[test]
    fn a_ramp_doubles_until_its_ceiling() {
        let pace = Pace::Doubling { from: 100.0, every: Duration::from_secs(2), ceiling: 500.0 };
        let due_in =
            |second| pace.arrivals(Key::new(0)).take(5000).filter(|due| due.as_secs() == second).count();
        assert!((due_in(3) as f64 / due_in(1) as f64 - 2.0).abs() < 0.02);
        assert_eq!(due_in(6), 500);
    }

    #[test]
    fn an_infinite_rate_sends_everything_at_once() {
        let pace = Pace::Steady { rate: f64::INFINITY, arrival: Arrival::Poisson };
        assert!(pace.arrivals(Key::new(0)).take(100).all(|due| due.is_zero()));
    }

    #[test]
    fn a_ramp_of_conversations_keeps_their_requests_under_its_ceiling() {
        let pace = Pace::Doubling { from: 8.0, every: Duration::from_secs(2), ceiling: 100.0 }.divided(4.0);
        assert_eq!([0, 2, 60].map(|second| pace.rate_at(Duration::from_secs(second))), [2.0, 4.0, 25.0]);
    }
}
