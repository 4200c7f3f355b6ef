//! How far a figure could be off by chance, and from that the interval of a change in the figure.

use serde::{Deserialize, Serialize};

use super::{Figure, Subject};
use crate::base::stats::{difference_of_shares, ratio, student};

/// A step is cut into this many consecutive blocks, whose scatter shows its noise.
pub const BLOCKS: usize = 5;
/// The chance of a false alarm, which is divided among all the figures of a gate.
const RISK: f64 = 0.05;
/// The chance of a false alarm that is divided among a gate's rates of errors.
const RISK_OF_ERRORS: f64 = 0.025;
/// A server that slows in the middle of a step would look merely noisy. So the standard error of a run's robust
/// figures is capped at this many times the base's, though never below `MIN_NOISE_CAP`.
const MAX_NOISE_FACTOR: f64 = 3.0;
const MIN_NOISE_CAP: f64 = 0.1;
/// With this many degrees of freedom, Student's t-distribution is the normal distribution.
const NORMAL: usize = 1000;

/// The value of a figure in one run, with its noise.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Estimate {
    /// A positive figure, with the standard errors of its logarithm below and above. An unbounded side has an infinite
    /// error.
    Level { value: f64, below: f64, above: f64, freedom: usize },
    /// A count of failures, in which `clumping` consecutive requests hold as much information as one.
    Share { failed: f64, total: f64, clumping: f64 },
}

/// The estimates of one figure in the runs of a base, combined.
#[derive(Debug, Clone, Copy)]
pub struct Pooled {
    pub estimate: Estimate,
    /// The variation between runs beyond the noise within one. For a level it is the half-width of an interval of the
    /// logarithm, and for errors it is a clumping factor.
    pub drift: f64,
    /// The standard error within a single run.
    pub typical_error: f64,
}

impl Estimate {
    /// An estimate whose noise is unknown.
    pub fn with_unknown_noise(value: f64) -> Self {
        Self::Level { value, below: f64::INFINITY, above: f64::INFINITY, freedom: NORMAL }
    }

    /// Estimates the noise of `value` from its `parts`: the figure in each block or repeat. `whole` is the figure of
    /// all the parts together, on the same scale as they are.
    pub fn of_parts(value: f64, whole: f64, parts: &[f64]) -> Self {
        let Some(freedom @ 1..) = parts.len().checked_sub(1) else { return Self::with_unknown_noise(value) };
        let squares: f64 = parts.iter().map(|part| (part / whole).ln().powi(2)).sum();
        let error = Some((squares / (parts.len() * freedom) as f64).sqrt()).filter(|error| !error.is_nan());
        let error = error.unwrap_or(f64::INFINITY);
        Self::Level { value, below: error, above: error, freedom }
    }

    /// Makes an estimate from its 95% interval.
    pub fn within(value: f64, low: Option<f64>, high: Option<f64>) -> Self {
        let error = |edge: Option<f64>| {
            edge.filter(|&edge| edge > 0.0)
                .map_or(f64::INFINITY, |edge| (edge / value).ln().abs() / student(0.975, NORMAL))
        };
        Self::Level { value, below: error(low), above: error(high), freedom: NORMAL }
    }

    /// Interpolates `share` of the way to `other`, on a logarithmic scale. A straight line misses the bend of a curve,
    /// so a part of the distance between the two counts as noise.
    pub fn towards(self, other: Self, share: f64) -> Option<Self> {
        let (
            Self::Level { value: from, above: first, freedom, .. },
            Self::Level { value: to, above: second, .. },
        ) = (self, other)
        else {
            return None;
        };
        let bend = share * (1.0 - share) * (to / from).ln().abs() / 2.0;
        let weighted = |weight: f64, error: f64| if weight > 0.0 { weight * error } else { 0.0 };
        let error = weighted(1.0 - share, first).hypot(weighted(share, second)).hypot(bend);
        Some(Self::Level { value: from * (to / from).powf(share), below: error, above: error, freedom })
    }

    /// The estimate of a figure with this `value` that is proportional to this figure, and so has the same noise.
    pub fn proportional(self, value: f64) -> Self {
        let Self::Level { below, above, freedom, .. } = self else { return self };
        Self::Level { value, below, above, freedom }
    }

    /// The estimate of a figure with this `value` that is inversely proportional to this figure.
    pub fn inversely_proportional(self, value: f64) -> Self {
        let Self::Level { below, above, freedom, .. } = self else { return self };
        Self::Level { value, below: above, above: below, freedom }
    }

    fn no_noisier_than(self, base_error: f64) -> Self {
        let Self::Level { value, below, above, freedom } = self else { return self };
        let most = (MAX_NOISE_FACTOR * base_error).max(MIN_NOISE_CAP);
        let [below, above] =
            [below, above].map(|error| if error.is_finite() { error.min(most) } else { error });
        Self::Level { value, below, above, freedom }
    }

    /// A share, with the number of independent trials that it is worth at a clumping of at least `least_clumping`.
    pub fn trials(self, least_clumping: f64) -> Option<(f64, f64)> {
        let Self::Share { total, clumping, .. } = self else { return None };
        Some((self.value(), total / clumping.max(least_clumping)))
    }

    /// The value of the figure. For errors it is their share of the requests.
    pub fn value(self) -> f64 {
        match self {
            Self::Level { value, .. } => value,
            Self::Share { failed, total, .. } => ratio(failed, total).unwrap_or(0.0),
        }
    }
}

keywords! {
    /// How a run's figure differs from the base's.
    pub enum Change: "a change" {
        /// The whole interval of the change is worse than the threshold.
        Worse = "worse",
        /// The whole interval of the change is better than the threshold.
        Better = "better",
        /// The figure reads worse by more than the threshold, but that may be noise.
        Unsettled = "unsettled",
        /// The figure reads better by more than the threshold, but that may be noise.
        UnsettledGain = "unsettled_gain",
        /// The figure is within the threshold of the base's.
        Within = "within",
        /// The base lacks the figure, or one of the runs did not end well.
        Unknown = "unknown",
    }
}

impl Change {
    /// Classifies a change in which a higher number is worse. It is worse or better if its whole interval is beyond
    /// `allowed`, and unsettled if its likely value is beyond `notable`.
    pub(super) fn of([least, likely, most]: [f64; 3], allowed: f64, notable: f64) -> Self {
        match () {
            () if least > allowed => Self::Worse,
            () if most < -allowed => Self::Better,
            () if likely > notable => Self::Unsettled,
            () if likely < -notable => Self::UnsettledGain,
            () => Self::Within,
        }
    }
}

/// A run's figure, compared with the base's.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    /// The run's value.
    pub value: f64,
    /// The change, as a share of the base's value. For a share of the requests, such as errors, it is the change in that share.
    pub difference: Option<f64>,
    /// The lower end of the change's interval, or `None` if nothing bounds it.
    pub low: Option<f64>,
    /// The upper end of the change's interval, or `None` if nothing bounds it.
    pub high: Option<f64>,
    /// Whether the change is for the better or the worse.
    pub change: Change,
}

impl Reading {
    /// The reading of a figure that the base lacks.
    pub(super) fn alone(value: f64) -> Self {
        Self { value, difference: None, low: None, high: None, change: Change::Unknown }
    }

    pub(super) fn can_show_a_regression(self, subject: Subject) -> bool {
        if subject.is_better_high() { self.high } else { self.low }.is_some()
    }
}

/// The figures that one gate judges together, and among which the risk of a false alarm is divided.
#[derive(Debug, Clone, Copy)]
pub struct Family {
    pub figures: usize,
    pub error_rates: usize,
    pub threshold: f64,
}

impl Family {
    pub fn read(self, base: Option<Pooled>, run: Estimate, figure: Figure) -> Reading {
        let (value, subject) = (run.value(), figure.subject);
        let run =
            base.filter(|_| figure.is_central()).map_or(run, |base| run.no_noisier_than(base.typical_error));
        let Some(([low, difference, high], allowed)) = base.and_then(|base| self.interval(base, run)) else {
            return Reading::alone(value);
        };
        // The signs are turned so that from here on a higher number is worse.
        let rising =
            if subject.is_better_high() { [-high, -difference, -low] } else { [low, difference, high] };
        let change = Change::of(rising, allowed, allowed);
        let bounded = |edge: f64| Some(edge).filter(|edge| edge.is_finite());
        Reading { value, difference: Some(difference), low: bounded(low), high: bounded(high), change }
    }

    /// The change as `[low, likely, high]`, and the change that the threshold allows.
    fn interval(self, Pooled { estimate, drift, .. }: Pooled, run: Estimate) -> Option<([f64; 3], f64)> {
        match (estimate, run) {
            (
                Estimate::Level { value: old, below: old_below, above: old_above, freedom: old_freedom },
                Estimate::Level { value, below, above, freedom },
            ) => {
                let t = student(1.0 - RISK / self.figures as f64, old_freedom + freedom);
                let edge = |sign: f64, error: f64| match (t * error).hypot(drift) {
                    f64::INFINITY => sign * f64::INFINITY,
                    reach => value / old * (sign * reach).exp() - 1.0,
                };
                Some((
                    [
                        edge(-1.0, below.hypot(old_above)),
                        value / old - 1.0,
                        edge(1.0, above.hypot(old_below)),
                    ],
                    self.threshold,
                ))
            }
            _ => {
                let z = student(1.0 - RISK_OF_ERRORS / self.error_rates as f64, NORMAL);
                let change = difference_of_shares(estimate.trials(1.0)?, run.trials(drift)?, z);
                Some((change, self.threshold * estimate.value()))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::compare::history::pool;

    const ALONE: Family = Family { figures: 1, error_rates: 1, threshold: 0.05 };

    #[test]
    fn a_difference_in_errors_has_newcombes_published_interval() {
        // Statistics in Medicine 17 (1998), table II: 56 of 70 against 48 of 80.
        let errors = |failed, total| Estimate::Share { failed, total, clumping: 1.0 };
        let found = ALONE.read(pool(&[errors(48.0, 80.0)]), errors(56.0, 70.0), Subject::Errors.into());
        assert!(
            (found.low.unwrap() - 0.0524).abs() < 5e-4 && (found.high.unwrap() - 0.3339).abs() < 5e-4,
            "{found:?}"
        );
    }

    #[test]
    fn a_lower_bound_can_be_the_base_of_a_regression_and_never_shows_one() {
        let (bound, found) = (
            |value| Estimate::within(value, Some(value * 0.98), None),
            |value| Estimate::within(value, Some(value * 0.98), Some(value * 1.02)),
        );
        let change = |old, new| ALONE.read(pool(&[old]), new, Subject::Capacity.into()).change;
        assert_eq!(change(bound(100.0), found(80.0)), Change::Worse);
        assert_eq!(change(found(100.0), bound(80.0)), Change::Unsettled);
        assert_eq!(change(found(100.0), found(97.0)), Change::Within);
        assert_eq!(change(found(100.0), found(120.0)), Change::Better);
    }

    #[test]
    fn a_change_has_students_interval_at_eight_degrees_of_freedom_with_the_risk_shared_among_the_figures() {
        // Each variance is 0.001 / 20, so the standard error of the change is 0.01. The quantiles are from a table.
        let parts = [-0.02, -0.01, 0.0, 0.01, 0.02].map(f64::exp);
        let [old, new] = [100.0, 120.0].map(|value| Estimate::of_parts(value, 1.0, &parts));
        for (figures, t) in [(1, 1.860), (10, 3.355)] {
            let found = Family { figures, ..ALONE }.read(pool(&[old]), new, Subject::Ttft.into());
            let [low, high] = [-t, t].map(|t: f64| 1.2 * (t * 0.01).exp() - 1.0);
            assert!(
                (found.low.unwrap() - low).abs() < 2e-5 && (found.high.unwrap() - high).abs() < 2e-5,
                "{found:?}"
            );
        }
    }

    #[test]
    fn a_point_on_a_curve_is_interpolated_in_logarithms_with_up_to_an_eighth_of_the_distance_for_noise() {
        let exact = |value| Estimate::of_parts(value, 1.0, &[1.0; BLOCKS]);
        let at = |share| exact(10.0).towards(exact(160.0), share).unwrap();
        assert!((at(0.25).value() - 20.0).abs() < 1e-9);
        let Estimate::Level { below, above, .. } = at(0.5) else { panic!("no level") };
        assert!((below - 16_f64.ln() / 8.0).abs() < 1e-9 && above == below, "{below} and {above}");
    }

    #[test]
    fn less_is_worse_for_what_a_server_delivers_and_better_for_what_it_takes() {
        let exact = |value| Estimate::of_parts(value, 1.0, &[1.0; BLOCKS]);
        let halved = |subject: Subject| ALONE.read(pool(&[exact(100.0)]), exact(50.0), subject.into()).change;
        assert_eq!(
            [Subject::Capacity, Subject::SloLoad, Subject::PerGpu, Subject::Throughput].map(halved),
            [Change::Worse; 4]
        );
        assert_eq!(
            [Subject::Cost, Subject::Ttft, Subject::Tpot, Subject::E2el].map(halved),
            [Change::Better; 4]
        );
    }

    #[test]
    fn the_spread_of_a_history_is_that_of_one_more_night_about_its_mean() {
        let nights =
            [-0.1, 0.0, 0.1].map(|log: f64| Estimate::of_parts(100.0 * log.exp(), 1.0, &[1.0; BLOCKS]));
        let pooled = pool(&nights).unwrap();
        assert!((pooled.estimate.value() - 100.0).abs() < 1e-9);
        // Student's 4.303 at two degrees of freedom, times a deviation of 0.1, times √(1 + 1/3).
        assert!((pooled.drift - 0.4968).abs() < 1e-4, "{pooled:?}");
    }
}
