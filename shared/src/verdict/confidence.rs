//! Whether a step has enough requests to be confident of its verdict.
//!
//! A queue makes consecutive requests alike, so n of them hold less information than n independent ones. The factor by
//! which they fall short is called their clumping; statisticians call it the design effect.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use statrs::statistics::Statistics;

use crate::base::stats::{one_percentile, ratio, wilson};
use crate::base::units::to_ms;
use crate::plan::slo::Objective;
use crate::summary::{Sample, SampleOutcome, Samples};
use crate::verdict::Tally;

/// The number of consecutive blocks into which a step is cut to estimate its clumping.
const BLOCKS: usize = 10;
/// The 0.975 quantile of Student's t-distribution with `BLOCKS` − 1 degrees of freedom.
const T_QUANTILE: f64 = 2.262;
/// A confident pass needs a window of this many mean latencies. In a shorter one, a queue may not have formed yet.
pub const LATENCIES_FOR_A_PASS: u32 = 20;

/// A share from 0 to 1, with its 95% interval.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ShareEstimate {
    /// The share that was seen.
    pub value: f64,
    /// The lower end of the interval.
    pub low: f64,
    /// The upper end of the interval.
    pub high: f64,
}

/// The clumping of a series of misses: the variance of their number in consecutive blocks, divided by the variance
/// that independent requests would have. It is at least 1.
pub fn clumping(series: &[bool]) -> f64 {
    clumping_in(series, BLOCKS)
}

fn clumping_in(series: &[bool], blocks: usize) -> f64 {
    let count = |part: &[bool]| part.iter().filter(|&&is_so| is_so).count() as f64;
    let (n, blocks) = (series.len(), blocks.min(series.len()));
    let share = ratio(count(series), n as f64).unwrap_or(0.0);
    let excess = |nth: usize| {
        let block = &series[nth * n / blocks..(nth + 1) * n / blocks];
        (count(block) - share * block.len() as f64).powi(2)
    };
    let independent = n as f64 * share * (1.0 - share) * (1.0 - 1.0 / blocks.max(1) as f64);
    ratio((0..blocks).map(excess).sum(), independent).map_or(1.0, |clumping| clumping.max(1.0))
}

/// Estimates the clumping from the slowest fifth of `values`, because a step with few misses does not show how misses
/// would clump. It is 1 if even the slowest value is far below the limit. `values` must be in the order of falling
/// due.
pub fn clumping_of_the_slow(values: &[Duration], limit: Duration) -> f64 {
    let at = |quantile: f64| one_percentile(values.iter().copied(), quantile).unwrap_or(0.0);
    let worst = values.iter().max().copied().map_or(0.0, to_ms);
    if to_ms(limit) >= worst && to_ms(limit) >= worst + 2.0 * (worst - at(0.5)) {
        return 1.0;
    }
    let edge = at(0.8);
    let slow: Vec<bool> = values.iter().map(|&value| to_ms(value) > edge).collect();
    // A queue that lasts longer than a block shows only in longer blocks.
    clumping(&slow).max(clumping_in(&slow, BLOCKS / 2))
}

/// The factor by which the number of requests would have to grow for Wilson's interval on their share of misses to
/// exclude the allowed share p. At 1 or less, the verdict is confident.
///
/// factor = t² × p × (1 − p) × clumping / (n × (missed / n − p)²)
pub fn length_factor(tally: Tally, objective: Objective, clumping: f64) -> f64 {
    let (n, allowed) = (tally.determined() as f64, objective.allowed().fraction());
    // With few requests, a single miss would make too confident a fail. So an excess of misses counts half a miss
    // less.
    let excess = tally.missed as f64 / n - allowed;
    let distance = if excess > 0.0 { (excess - 0.5 / n).max(0.0) } else { excess };
    ratio(T_QUANTILE.powi(2) * allowed * (1.0 - allowed) * clumping, n * distance.powi(2))
        .unwrap_or(f64::INFINITY)
}

/// The share of `tally` that is within its limit, with Wilson's 95% interval. Returns `None` if it is empty.
pub fn share_within(tally: Tally, clumping: f64) -> Option<ShareEstimate> {
    let value = ratio(tally.within as f64, tally.determined() as f64)?;
    let (below, above) = wilson(value, tally.determined() as f64 / clumping, T_QUANTILE);
    Some(ShareEstimate { value, low: (value - below).max(0.0), high: (value + above).min(1.0) })
}

/// The fewest requests that can make a pass confident, if none of them misses or comes near the limit.
pub fn least_requests(objective: Objective) -> f64 {
    length_factor(Tally { within: 1, missed: 0 }, objective, 1.0)
}

/// Whether latency had stopped rising. `samples` must be in the order of falling due. Returns `None` if there are too
/// few.
pub fn has_settled(samples: impl Samples) -> Option<bool> {
    is_climbing(samples, |sample| sample.age).map(|is_climbing| !is_climbing)
}

/// Whether `time` rises as it does when a queue grows. Each third of the successes must be over 10% slower than the
/// third before, and the rise from the first third to the last must exceed three standard errors.
pub fn is_climbing(samples: impl Samples, time: impl Fn(&Sample) -> Duration) -> Option<bool> {
    const MIN_IN_A_THIRD: usize = 4;
    let served = samples.filter(|sample| sample.outcome == SampleOutcome::Ok);
    let ages: Vec<f64> = served.map(|sample| to_ms(time(&sample))).collect();
    let size = Some(ages.len() / 3).filter(|&size| size >= MIN_IN_A_THIRD)?;
    let third = |nth: usize| &ages[nth * size..][..size];
    let [first, middle, last] = [0, 1, 2].map(|nth| third(nth).mean());
    let error = || ((third(0).variance() + third(2).variance()) / size as f64).sqrt();
    Some(middle > 1.1 * first && last > 1.1 * middle && last - first > 3.0 * error())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn misses_in_one_run_clump_and_scattered_ones_do_not() {
        let series = |is_miss: fn(usize) -> bool| clumping(&(0..1000).map(is_miss).collect::<Vec<_>>());
        assert_eq!([series(|n| n % 20 == 0), series(|_| false), series(|_| true), clumping(&[])], [1.0; 4]);
        assert!((series(|n| n < 100) - 111.1).abs() < 0.1);
    }

    #[test]
    fn a_p99_without_a_miss_takes_507_requests() {
        let length_factor =
            |within| length_factor(Tally { within, missed: 0 }, "ttft=1s".parse().unwrap(), 1.0);
        assert!(length_factor(506) > 1.0 && length_factor(507) <= 1.0);
    }

    #[test]
    fn one_miss_in_ten_is_no_sure_fail_of_a_p99_but_is_of_no_errors_at_all() {
        let length_factor =
            |objective: &str| length_factor(Tally { within: 9, missed: 1 }, objective.parse().unwrap(), 1.0);
        assert!(length_factor("ttft=1s") > 1.0 && length_factor("errors=0%") <= 1.0);
    }

    #[test]
    fn slow_neighbours_count_only_if_they_come_near_the_limit() {
        let rising: Vec<Duration> = (100..200).map(Duration::from_millis).collect();
        assert!(clumping_of_the_slow(&rising, Duration::from_millis(250)) > 10.0);
        assert_eq!(clumping_of_the_slow(&rising, Duration::from_millis(300)), 1.0);
    }

    #[test]
    fn a_slow_stretch_that_outlasts_a_block_is_measured_in_longer_ones() {
        // The slow 20 of 100 fill one block of five: (16² + 4 × 4²) / (100 × 0.2 × 0.8 × 0.8).
        let rising: Vec<Duration> = (100..200).map(Duration::from_millis).collect();
        assert!((clumping_of_the_slow(&rising, Duration::from_millis(250)) - 25.0).abs() < 1e-9);
    }

    #[test]
    fn a_rise_that_is_within_the_scatter_of_the_latencies_is_no_growing_queue() {
        let settled = |scatter: u64| {
            let ages =
                [1000, 1200, 1400].map(|mean: u64| [mean - scatter, mean + scatter].repeat(2)).concat();
            has_settled(
                ages.into_iter().map(|age| Sample { age: Duration::from_millis(age), ..Sample::default() }),
            )
        };
        // Three standard errors are √6 times the scatter, against a rise of 400 ms.
        assert_eq!([settled(160), settled(170)], [Some(false), Some(true)]);
    }
}
