//! Percentiles and distributions.

use std::time::Duration;

use hdrhistogram::Histogram;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::units::{nanos_to_ms, to_ms, to_nanos};

/// The value at `quantile` of `sorted`, interpolated linearly as NumPy does by default.
pub fn percentile(sorted: &[f64], quantile: f64) -> Option<f64> {
    interpolate(sorted.len(), quantile, |rank| sorted[rank])
}

/// The value at `quantile` of unsorted durations, in milliseconds. For one quantile this is faster than sorting.
pub(crate) fn one_percentile(values: impl Iterator<Item = Duration>, quantile: f64) -> Option<f64> {
    let mut nanos: Vec<u64> = values.map(to_nanos).collect();
    interpolate(nanos.len(), quantile, |rank| nanos_to_ms(*nanos.select_nth_unstable(rank).1))
}

/// The value at `quantile` of unsorted numbers. It reorders `values`.
pub fn select(values: &mut [f64], quantile: f64) -> Option<f64> {
    interpolate(values.len(), quantile, |rank| *values.select_nth_unstable_by(rank, f64::total_cmp).1)
}

/// The arithmetic mean, or `None` if there are no values.
pub fn average(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, n) = values.into_iter().fold((0.0, 0.0), |(sum, n), value| (sum + value, n + 1.0));
    ratio(sum, n)
}

fn interpolate(n: usize, quantile: f64, mut at_rank: impl FnMut(usize) -> f64) -> Option<f64> {
    let rank = quantile * n.checked_sub(1)? as f64;
    let (below, above) = (at_rank(rank.floor() as usize), at_rank(rank.ceil() as usize));
    Some(below + (above - below) * rank.fract())
}

/// Converts durations to milliseconds, in rising order.
pub fn sorted_ms(values: impl Iterator<Item = Duration>) -> Vec<f64> {
    let mut nanos: Vec<u64> = values.map(to_nanos).collect();
    nanos.sort_unstable();
    nanos.into_iter().map(nanos_to_ms).collect()
}

/// `part / whole`, or `None` unless `whole` is above zero.
pub fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}

/// A quantile of Student's t-distribution with these degrees of `freedom`.
pub fn student(quantile: f64, freedom: usize) -> f64 {
    StudentsT::new(0.0, 1.0, freedom as f64).map_or(f64::INFINITY, |student| student.inverse_cdf(quantile))
}

/// Whether `in_a_row` consecutive failures are too unlikely to be chance, given the other attempts' outcomes. The
/// chance of one failure is taken to be (failures + 1) / (failures + successes + 2).
pub(crate) fn is_no_chance(in_a_row: usize, failures: u64, successes: u64) -> bool {
    const MAX_PROBABILITY: f64 = 1e-4;
    ((failures + 1) as f64 / (failures + successes + 2) as f64).powf(in_a_row as f64) < MAX_PROBABILITY
}

/// A distribution of times in milliseconds, or of lengths in tokens. A figure is missing only if the distribution was
/// imported from another tool.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Distribution {
    /// The number of values.
    pub n: Option<u64>,
    /// The arithmetic mean.
    pub mean: f64,
    /// The median.
    pub p50: f64,
    /// The 90th percentile.
    pub p90: Option<f64>,
    /// The 95th percentile.
    pub p95: Option<f64>,
    /// The 99th percentile.
    pub p99: Option<f64>,
    /// The largest value.
    pub max: Option<f64>,
}

impl Distribution {
    /// The exact distribution of `values` in milliseconds, or `None` if there are none.
    pub fn of(values: impl Iterator<Item = Duration>) -> Option<Self> {
        Self::of_sorted(&sorted_ms(values))
    }

    pub(crate) fn of_counts(values: impl Iterator<Item = u32>) -> Option<Self> {
        let mut counts: Vec<u32> = values.collect();
        counts.sort_unstable();
        Self::of_sorted(&counts.into_iter().map(f64::from).collect::<Vec<_>>())
    }

    fn of_sorted(sorted: &[f64]) -> Option<Self> {
        Self::new(sorted.len() as u64, sorted.iter().sum(), |quantile| percentile(sorted, quantile))
    }

    fn new(n: u64, sum: f64, at: impl Fn(f64) -> Option<f64>) -> Option<Self> {
        let mean = ratio(sum, n as f64)?;
        Some(Self {
            n: Some(n),
            mean,
            p50: at(0.5)?,
            p90: at(0.9),
            p95: at(0.95),
            p99: at(0.99),
            max: at(1.0),
        })
    }
}

/// A histogram of chunk gaps, which are too many to keep singly. Its percentiles are exact to 0.1% or 1 µs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredGaps", into = "StoredGaps")]
pub struct Gaps {
    micros: Histogram<u64>,
    sum: Duration,
    longest: Duration,
}

/// The serialized form of [`Gaps`]. Each bucket is given by its distance from the bucket before, because those
/// distances compress far better than the values.
#[derive(Serialize, Deserialize)]
struct StoredGaps {
    strides: Vec<u64>,
    counts: Vec<u64>,
    sum: Duration,
    longest: Duration,
}

impl From<Gaps> for StoredGaps {
    fn from(Gaps { micros, sum, longest }: Gaps) -> Self {
        let buckets = micros.iter_recorded().scan(0, |before, bucket| {
            let value = bucket.value_iterated_to();
            Some((value - std::mem::replace(before, value), bucket.count_at_value()))
        });
        let (strides, counts) = buckets.unzip();
        Self { strides, counts, sum, longest }
    }
}

impl From<StoredGaps> for Gaps {
    fn from(StoredGaps { strides, counts, sum, longest }: StoredGaps) -> Self {
        let (mut micros, mut value) = (Self::default().micros, 0_u64);
        for (stride, count) in strides.into_iter().zip(counts) {
            value = value.saturating_add(stride);
            // Recording cannot fail, because the histogram grows to hold any value.
            let _ = micros.record_n(value, count);
        }
        Self { micros, sum, longest }
    }
}

impl Default for Gaps {
    fn default() -> Self {
        let micros = Histogram::new(3).expect("three significant figures are allowed");
        Self { micros, sum: Duration::ZERO, longest: Duration::ZERO }
    }
}

impl Gaps {
    /// Records one gap.
    pub fn add(&mut self, gap: Duration) {
        self.micros += gap.as_micros() as u64;
        self.sum += gap;
        self.longest = self.longest.max(gap);
    }

    /// Adds all the gaps of `other`.
    pub fn merge(mut self, other: &Self) -> Self {
        self.micros += &other.micros;
        Self { sum: self.sum + other.sum, longest: self.longest.max(other.longest), ..self }
    }

    /// The number of gaps.
    pub fn count(&self) -> u64 {
        self.micros.len()
    }

    /// The number of gaps that are longer than `limit`.
    pub fn beyond(&self, limit: Duration) -> u64 {
        if limit >= self.longest {
            0
        } else {
            self.count() - self.micros.count_between(0, limit.as_micros() as u64)
        }
    }

    /// The gap at `quantile`, in milliseconds.
    pub fn percentile(&self, quantile: f64) -> Option<f64> {
        let at = Duration::from_micros(self.micros.value_at_quantile(quantile)).min(self.longest);
        (self.count() > 0).then(|| to_ms(at))
    }

    /// The standard deviation of the gaps, in milliseconds.
    pub fn deviation(&self) -> f64 {
        self.micros.stdev() / 1e3
    }

    /// The distribution of the gaps in milliseconds, or `None` if there are none.
    pub fn distribution(&self) -> Option<Distribution> {
        Distribution::new(self.count(), to_ms(self.sum), |quantile| self.percentile(quantile))
    }
}

/// How far below and above `share` Wilson's interval reaches, for `n` trials and the normal quantile `z`.
pub fn wilson(share: f64, n: f64, z: f64) -> (f64, f64) {
    let weight = z * z / n;
    let middle = (share + weight / 2.0) / (1.0 + weight);
    let reach = (weight * share * (1.0 - share) + weight * weight / 4.0).sqrt() / (1.0 + weight);
    (share - (middle - reach), middle + reach - share)
}

/// Newcombe's interval for the difference `new − old` of two shares, as `[low, likely, high]`. Each share comes with its
/// number of trials.
pub fn difference_of_shares((old, old_n): (f64, f64), (new, new_n): (f64, f64), z: f64) -> [f64; 3] {
    let ((old_below, old_above), (below, above)) = (wilson(old, old_n, z), wilson(new, new_n, z));
    [new - old - below.hypot(old_above), new - old, new - old + above.hypot(old_below)]
}

/// The quantile of the standard normal distribution.
pub fn normal(quantile: f64) -> f64 {
    statrs::distribution::Normal::standard().inverse_cdf(quantile)
}

/// The value at `quantile` of the lognormal distribution that has this `mean` and standard `deviation`.
pub(crate) fn lognormal(mean: f64, deviation: f64, quantile: f64) -> f64 {
    let log_variance = (deviation / mean).powi(2).ln_1p();
    mean * (normal(quantile.max(1e-9)) * log_variance.sqrt() - log_variance / 2.0).exp()
}

/// The slope of the least-squares line through `points`, and its standard error. Returns `None` if there are fewer
/// than ten, or all have the same x.
pub fn line_slope(points: &[(f64, f64)]) -> Option<(f64, f64)> {
    const MIN_POINTS: usize = 10;
    let n = Some(points.len()).filter(|&n| n >= MIN_POINTS)? as f64;
    let sum = |of: &dyn Fn(f64, f64) -> f64| points.iter().map(|&(x, y)| of(x, y)).sum::<f64>();
    let (mean_x, mean_y) = (sum(&|x, _| x) / n, sum(&|_, y| y) / n);
    let spread = sum(&|x, _| (x - mean_x).powi(2));
    let slope = ratio(sum(&|x, y| (x - mean_x) * (y - mean_y)), spread)?;
    let residual = sum(&|x, y| (y - mean_y - slope * (x - mean_x)).powi(2));
    Some((slope, (residual / (n - 2.0) / spread).sqrt()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_interpolate_as_numpy_does() {
        let found = Distribution::of([40, 10, 100, 20, 30].map(Duration::from_millis).into_iter()).unwrap();
        // numpy.percentile([10, 20, 30, 40, 100], [50, 90, 95, 99])
        for (value, numpy) in
            [(Some(found.p50), 30.0), (found.p90, 76.0), (found.p95, 88.0), (found.p99, 97.6)]
        {
            assert!((value.unwrap() - numpy).abs() < 1e-9, "{value:?} against {numpy}");
        }
        assert_eq!((found.n, found.mean, found.max), (Some(5), 40.0, Some(100.0)));
        let unsorted = [100, 10, 40, 20, 30].map(Duration::from_millis);
        assert_eq!(one_percentile(unsorted.into_iter(), 0.95), found.p95);
    }

    #[test]
    fn no_values_give_no_distribution() {
        assert_eq!(Distribution::of([].into_iter()), None);
        assert_eq!(Gaps::default().distribution(), None);
    }

    #[test]
    fn pooled_gaps_are_within_a_percent_of_the_exact_figures() {
        let values = || (1..20_000u64).map(|i| Duration::from_micros(200 + i * i % 90_001));
        let mut halves = [Gaps::default(), Gaps::default()];
        values().enumerate().for_each(|(i, gap)| halves[i % 2].add(gap));
        let pooled = halves.iter().fold(Gaps::default(), Gaps::merge).distribution().unwrap();
        let exact = Distribution::of(values()).unwrap();
        assert_eq!((pooled.n, pooled.max), (exact.n, exact.max));
        for (pooled, exact) in
            [(pooled.mean, exact.mean), (pooled.p50, exact.p50), (pooled.p99.unwrap(), exact.p99.unwrap())]
        {
            assert!((pooled / exact - 1.0).abs() < 0.01, "{pooled} against {exact}");
        }
    }
}
