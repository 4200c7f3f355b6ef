//! Lengths with weights, as a user types them or as they follow from the lengths that a server has seen.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::sync::Arc;

use super::{Length, range, rounded};
use crate::base::stats::average;
use crate::base::text::Invalid;

const MAX_RANGES: usize = 100;
/// Weights are kept as whole multiples of one part in this many, so that they compare and print exactly.
const PARTS_OF_ONE: f64 = 1e6;
const MAX_WEIGHT: f64 = 1e12;
/// A sample is split at these quantiles. They are closer together in the tail, which decides the slowest requests.
const SAMPLE_QUANTILES: [f64; 13] = [0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.96, 0.99, 1.0];
/// The last bucket of a histogram has no end. Its lengths are taken to reach this multiple of its start.
const LAST_BUCKET_REACH: f64 = 1.5;

/// Lengths that are uniform from `low` to `high`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct WeightedRange {
    low: u32,
    high: u32,
    /// The weight, times `PARTS_OF_ONE`.
    parts: u64,
}

impl WeightedRange {
    /// The widest range within `low..=high` whose mean lies at `position`, from 0 for `low` to 1 for `high`.
    fn with_mean_at(low: f64, high: f64, position: f64, requests: f64) -> Self {
        let mean = low + (high - low) * position.clamp(0.0, 1.0);
        let reach = (mean - low).min(high - mean);
        let parts = (requests.min(MAX_WEIGHT) * PARTS_OF_ONE).ceil() as u64;
        Self { low: rounded(mean - reach), high: rounded(mean + reach), parts }
    }

    fn length(self) -> Length {
        if self.low == self.high {
            Length::Fixed(self.low)
        } else {
            Length::Uniform { low: self.low, high: self.high }
        }
    }
}

/// Lengths or ranges that each have a weight, written as `128:70,1000..2000:30`. There is at least one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Weighted(Arc<[WeightedRange]>);

/// How many requests had lengths in each bucket, as a server's metrics give it.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Histogram {
    /// Each bucket's longest length, which may be infinite, with the number of requests of at most that length. The
    /// lengths rise.
    pub cumulative: Vec<(f64, f64)>,
    /// The sum of all the lengths, if it is known.
    pub sum: Option<f64>,
}

impl Weighted {
    /// Lengths that are distributed as `sample` is, and have its mean. Returns `None` if the sample is empty.
    pub fn of_sample(mut sample: Vec<u32>) -> Option<Self> {
        sample.sort_unstable();
        let ends = SAMPLE_QUANTILES.map(|quantile| (quantile * sample.len() as f64).round() as usize);
        let groups = ends.array_windows().filter_map(|&[from, until]| {
            let group = &sample[from..until];
            let (low, high) = (f64::from(*group.first()?), f64::from(*group.last()?));
            let position = (average(group.iter().copied().map(f64::from))? - low) / (high - low).max(1.0);
            Some(WeightedRange::with_mean_at(low, high, position, group.len() as f64))
        });
        let mut ranges: Vec<WeightedRange> = groups.collect();
        ranges.dedup_by(|later, earlier| {
            let is_same = (later.low, later.high) == (earlier.low, earlier.high);
            earlier.parts += if is_same { later.parts } else { 0 };
            is_same
        });
        (!ranges.is_empty()).then(|| Self(ranges.into()))
    }

    /// Lengths with the shares of `histogram`. Buckets are wide, so each one's range is narrowed until the mean is the
    /// histogram's.
    pub fn of_histogram(histogram: &Histogram) -> Result<Self, Invalid> {
        let (mut buckets, mut below) = (Vec::new(), (0.0, 0.0));
        for &(bound, requests) in &histogram.cumulative {
            let low = f64::floor(below.0) + 1.0;
            let high = if bound.is_finite() { bound.floor() } else { low * LAST_BUCKET_REACH };
            if requests > below.1 {
                buckets.push((low.min(high), high, requests - below.1));
            }
            below = (bound, requests.max(below.1));
        }
        if !(1..=MAX_RANGES).contains(&buckets.len()) {
            let cause = format!("{} of its buckets hold requests", buckets.len());
            let remedy = format!(
                "Read the metrics of a server that has served requests, with at most {MAX_RANGES} buckets in use"
            );
            return Err(Invalid::new(cause, remedy));
        }
        let least: f64 = buckets.iter().map(|(low, _, requests)| low * requests).sum();
        let most: f64 = buckets.iter().map(|(_, high, requests)| high * requests).sum();
        let position = histogram.sum.map_or(0.5, |sum| (sum - least) / (most - least).max(1.0));
        let each = buckets.into_iter();
        Ok(Self(
            each.map(|(low, high, requests)| WeightedRange::with_mean_at(low, high, position, requests))
                .collect(),
        ))
    }

    fn total(&self) -> f64 {
        self.0.iter().map(|range| range.parts as f64).sum()
    }

    pub(super) fn at(&self, quantile: f64) -> u32 {
        let mut left = quantile * self.total();
        for range in self.0.iter() {
            if left < range.parts as f64 {
                return range.length().at(left / range.parts as f64);
            }
            left -= range.parts as f64;
        }
        self.longest()
    }

    pub(super) fn mean(&self) -> f64 {
        self.0.iter().map(|range| range.length().mean() * range.parts as f64).sum::<f64>() / self.total()
    }

    /// The shortest length.
    pub fn shortest(&self) -> u32 {
        self.0.iter().map(|range| range.low).min().unwrap_or(1)
    }

    pub(super) fn longest(&self) -> u32 {
        self.0.iter().map(|range| range.high).max().unwrap_or(1)
    }

    pub(super) fn scaled(&self, factor: f64) -> Self {
        let scale = |length: u32| rounded(f64::from(length) * factor);
        let each = self.0.iter();
        Self(
            each.map(|&range| WeightedRange { low: scale(range.low), high: scale(range.high), ..range })
                .collect(),
        )
    }
}

impl FromStr for Weighted {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let parse = |item: &str| {
            let (lengths, weight) = item.split_once(':')?;
            let (low, high) = range(lengths)?;
            let weight: f64 = weight.trim().trim_end_matches('%').parse().ok()?;
            let parts = (weight * PARTS_OF_ONE).round() as u64;
            (parts > 0 && weight <= MAX_WEIGHT).then_some(WeightedRange { low, high, parts })
        };
        let items = text.split([',', ';']).filter(|item| !item.trim().is_empty());
        let ranges: Option<Arc<[WeightedRange]>> = items.take(MAX_RANGES + 1).map(parse).collect();
        ranges.filter(|ranges| (1..=MAX_RANGES).contains(&ranges.len())).map(Self).ok_or_else(|| {
            let remedy = format!(
                "Write up to {MAX_RANGES} lengths or ranges, each with a weight above zero, such as 128:70,1000..2000:30"
            );
            Invalid::value(text, "a list of lengths with weights", remedy)
        })
    }
}

impl Display for Weighted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let each =
            self.0.iter().map(|range| format!("{}:{}", range.length(), range.parts as f64 / PARTS_OF_ONE));
        f.write_str(&each.collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_are_drawn_by_their_weights() {
        let length: Length = "128:0.75, 1000..2000:0.25".parse().unwrap();
        assert_eq!([0.0, 0.74, 0.875, 1.0].map(|quantile| length.at(quantile)), [128, 128, 1500, 2000]);
        assert_eq!((length.mean(), length.longest()), (471.0, 2000));
        assert_eq!(length.to_string(), "128:0.75,1000..2000:0.25");
    }

    #[test]
    fn a_weight_must_be_a_number_above_zero() {
        for text in ["128:0", "128:-1", "128:nan", "128:inf", "128:1,256", ":", "0:1", &"1:1,".repeat(101)] {
            assert!(text.parse::<Length>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_histogram_keeps_its_shares_and_its_mean() {
        let cumulative =
            vec![(100.0, 0.0), (200.0, 30.0), (500.0, 30.0), (1000.0, 40.0), (f64::INFINITY, 40.0)];
        let weighted = Weighted::of_histogram(&Histogram { cumulative, sum: Some(10_000.0) }).unwrap();
        assert_eq!(weighted.to_string(), "101..150:30,501..747:10");
        assert!((weighted.mean() - 250.0).abs() < 0.5);
    }

    #[test]
    fn a_histogram_without_requests_is_refused() {
        let empty = Histogram { cumulative: vec![(100.0, 0.0), (f64::INFINITY, 0.0)], sum: Some(0.0) };
        assert!(Weighted::of_histogram(&empty).is_err());
    }

    #[test]
    fn a_sample_keeps_its_mean_and_its_tail() {
        let source: Length = "lognormal:1000~900".parse().unwrap();
        let weighted = Weighted::of_sample(source.slices().collect()).unwrap();
        assert!((weighted.mean() / 1000.0 - 1.0).abs() < 0.005);
        assert!(weighted.at(0.99).abs_diff(source.at(0.99)) < 300);
    }

    #[test]
    fn a_sample_of_one_length_is_that_length() {
        assert_eq!(Weighted::of_sample(vec![64; 500]).unwrap().to_string(), "64:500");
    }
}
