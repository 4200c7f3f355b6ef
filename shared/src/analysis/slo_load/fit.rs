//! Estimates the rate at which one objective is just met.
//!
//! The share of requests that miss is modelled as `logit(share) = logit(allowed) + slope × ln(rate / load)`, and
//! fitted by binomial likelihood. Within this file, rates and loads are natural logarithms.

use super::{Estimate, Point};
use crate::base::stats::student;
use crate::log::event::Capacity;
use crate::plan::slo::Objective;
use crate::summary::Summary;
use crate::verdict::Tally;
use crate::verdict::confidence::length_factor;

/// The model holds only near the load, so only steps within the first of these distances are fitted. If those leave a
/// side of the interval open, the larger distances are tried in turn.
const REACHES: [f64; 3] = [0.4, 0.8, 1.6];
/// The range of slopes. The lowest is that of a single slot, whose chance of being busy is proportional to the rate.
const SLOPES: (f64, f64) = (1.0, 400.0);
/// The number of times that the steps are chosen again around the latest estimate.
const PASSES: usize = 3;
/// A step with fewer arrivals than this is taken at its planned rate, and not at its actual one.
const MIN_ARRIVALS: f64 = 30.0;
/// The quantile of Student's t-distribution that gives the interval. It is above 0.975 because each step's rate
/// depends on the earlier results, and the model is only approximate. In simulation this covers the truth 95% of the
/// time.
const QUANTILE: f64 = 0.99;
/// The fewest degrees of freedom. Even with few steps, the blocks within them show something of the noise.
const MIN_FREEDOM: usize = 4;

/// What one step contributes to the fit.
#[derive(Debug, Clone, Copy)]
struct Trial {
    /// The rate at which the requests really fell due. Chance in their number is much of the noise between steps.
    rate: f64,
    /// The variance of `rate` around the planned rate.
    spread: f64,
    requests: f64,
    missed: f64,
    clumping: f64,
    is_met: bool,
}

impl Trial {
    fn new(point: &Point<'_>, summary: &Summary) -> Option<Self> {
        let (arrivals, rate) = summary.arrivals(point.step)?;
        let starts = arrivals - point.step.later_turns() as f64;
        let has_enough_arrivals = starts >= MIN_ARRIVALS;
        Some(Self {
            rate: if has_enough_arrivals { rate } else { point.level }.ln(),
            spread: if has_enough_arrivals { summary.setup.arrival.variance() / starts } else { 0.0 },
            requests: point.result.determined as f64,
            missed: point.result.missed as f64,
            clumping: point.result.clumping,
            is_met: point.result.met == Some(true),
        })
    }
}

/// The load at which `objective` is just met. Returns `None` if the steps put it far below all of them, or show that a
/// lower rate does not help.
pub(super) fn load(points: &[Point<'_>], objective: Objective, summary: &Summary) -> Option<Estimate> {
    let trials: Vec<Trial> = points.iter().filter_map(|point| Trial::new(point, summary)).collect();
    let rates = || trials.iter().map(|trial| trial.rate);
    let (lowest, highest) = (rates().reduce(f64::min)?, rates().reduce(f64::max)?);
    // The logit of zero is infinite, so an objective that allows no miss is treated as allowing 1 in 10,000.
    let allowed = Some(objective.allowed().fraction()).filter(|&allowed| allowed > 0.0).unwrap_or(1e-4);
    let offset = (allowed / (1.0 - allowed)).ln();
    let range = (lowest - REACHES[0], highest + REACHES[0]);
    let around = |centre: f64, reach: f64| Fit::new(near(&trials, centre.min(highest), reach), offset, range);

    let mut fit = around(highest, f64::INFINITY);
    for _ in 0..PASSES {
        fit = around(fit.load, REACHES[0]);
    }
    if fit.load < range.0 + 0.01 {
        return None;
    }
    // Between a step with no miss and a step with only misses, all loads are equally likely. So the middle of the
    // likelihood's plateau is taken, and not its peak.
    let [below, above] = [range.0, range.1].map(|end| fit.edge(end, 0.5).unwrap_or(fit.load));
    let load = below.midpoint(above);
    let side = |end: f64| {
        REACHES.into_iter().find_map(|reach| {
            let (centre, fit) = (load.min(highest), around(load, reach));
            let freedom = fit.trials.len().saturating_sub(2).max(MIN_FREEDOM);
            fit.edge(end.clamp(centre - reach, centre + reach), student(QUANTILE, freedom))
        })
    };
    // No rate above capacity can be sustained, however well a short step went.
    let Capacity { low: least_capacity, high: most_capacity, .. } = summary.capacity.unwrap_or_default();
    let value = load.exp();
    let high =
        side(range.1).map(|high| high.exp().max(value)).into_iter().chain(most_capacity).reduce(f64::min);
    let low = side(range.0);
    if low.is_none() && around(load, REACHES[2]).misses_at_any_load(objective) {
        return None;
    }
    let low = low.map_or(0.0, f64::exp).min(least_capacity.unwrap_or(f64::INFINITY));
    Some(Estimate { value, low, high })
}

/// The trials within `reach` of `centre`, extended to the nearest pass below and the nearest miss above. That miss
/// must lie above every pass within reach, because trials that end on a pass would suggest that misses hardly grow
/// with the rate.
fn near(trials: &[Trial], centre: f64, reach: f64) -> Vec<Trial> {
    let rates =
        |is_met: bool| trials.iter().filter(move |trial| trial.is_met == is_met).map(|trial| trial.rate);
    let below = rates(true).filter(|&rate| rate <= centre).reduce(f64::max).unwrap_or(centre);
    let highest_met = rates(true).filter(|&rate| rate <= centre + reach).fold(centre, f64::max);
    let above = rates(false).filter(|&rate| rate >= highest_met).reduce(f64::min).unwrap_or(centre);
    let range = below.min(centre - reach)..=above.max(centre + reach);
    trials.iter().copied().filter(|trial| range.contains(&trial.rate)).collect()
}

/// The most likely load for some trials. `offset` is logit(allowed).
struct Fit {
    trials: Vec<Trial>,
    offset: f64,
    load: f64,
}

impl Fit {
    fn new(trials: Vec<Trial>, offset: f64, range: (f64, f64)) -> Self {
        let mut fit = Self { trials, offset, load: 0.0 };
        fit.load = maximise(range, |load| fit.best_slope(load).1).0;
        fit
    }

    fn logit(&self, trial: &Trial, load: f64, slope: f64) -> f64 {
        // A long run has stretches above its mean rate, and those add more misses than the stretches below it save. So
        // the load is lowered by the effect of these swings.
        let swings = ((slope + 1.0) * trial.spread / 2.0).min(trial.spread.sqrt());
        self.offset + slope * (trial.rate - load - swings)
    }

    /// The most likely slope for this load, and its log-likelihood.
    fn best_slope(&self, load: f64) -> (f64, f64) {
        let of_all = |slope: f64| {
            let each =
                |trial: &Trial| likelihood(trial.missed, trial.requests, self.logit(trial, load, slope));
            self.trials.iter().map(each).sum()
        };
        let (slope, best) = maximise((SLOPES.0.ln(), SLOPES.1.ln()), |slope| of_all(slope.exp()));
        (slope.exp(), best)
    }

    /// The variance of the misses divided by the binomial variance. It comes from the steps' scatter around the fit,
    /// or from their clumping if that is larger.
    fn dispersion(&self, slope: f64) -> f64 {
        let (mut scatter, mut clumped, mut binomial) = (0.0, 0.0, 0.0);
        for trial in &self.trials {
            let share = (1.0 / (1.0 + (-self.logit(trial, self.load, slope)).exp())).clamp(1e-9, 1.0 - 1e-9);
            let variance = trial.requests * share * (1.0 - share);
            scatter += (trial.missed - trial.requests * share).powi(2);
            clumped += variance * trial.clumping;
            binomial += variance;
        }
        let steps = self.trials.len() as f64;
        clumped.max(scatter * steps / (steps - 2.0).max(1.0)) / binomial
    }

    /// Whether too many requests miss, and a share of misses that does not depend on the rate is more likely than the
    /// fit.
    fn misses_at_any_load(&self, objective: Objective) -> bool {
        let sum = |of: fn(&Trial) -> f64| self.trials.iter().map(of).sum::<f64>();
        let (missed, within) = (sum(|trial| trial.missed), sum(|trial| trial.requests - trial.missed));
        let tally = Tally { within: within as u64, missed: missed as u64 };
        let (slope, fitted) = self.best_slope(self.load);
        tally.meets(objective) == Some(false)
            && length_factor(tally, objective, self.dispersion(slope)) <= 1.0
            && likelihood(missed, missed + within, (missed / within).ln()) > fitted
    }

    /// The load that lies `errors` standard errors from the best one, towards `end`. Returns `None` if `end` comes
    /// first.
    fn edge(&self, end: f64, errors: f64) -> Option<f64> {
        let (slope, best) = self.best_slope(self.load);
        let least = best - self.dispersion(slope) * errors.powi(2) / 2.0;
        let is_within = |load: f64| self.best_slope(load).1 >= least;
        let halve = |(within, beyond): (f64, f64), _| match within.midpoint(beyond) {
            middle if is_within(middle) => (middle, beyond),
            middle => (within, middle),
        };
        (!is_within(end)).then(|| (0..10).fold((self.load, end), halve).1)
    }
}

/// The binomial log-likelihood, if the log-odds of a miss are `logit`.
fn likelihood(missed: f64, requests: f64, logit: f64) -> f64 {
    missed * logit - requests * (logit.max(0.0) + (-logit.abs()).exp().ln_1p())
}

/// The position and the value of the maximum of a function with a single peak, by golden-section search.
fn maximise((mut low, mut high): (f64, f64), of: impl Fn(f64) -> f64) -> (f64, f64) {
    let section = |from: f64, to: f64| {
        let place = from + (to - from) / std::f64::consts::GOLDEN_RATIO;
        (place, of(place))
    };
    let (mut left, mut right) = (section(high, low), section(low, high));
    for _ in 0..16 {
        if left.1 > right.1 {
            (high, right) = (right.0, left);
            left = section(high, low);
        } else {
            (low, left) = (left.0, right);
            right = section(low, high);
        }
    }
    if left.1 > right.1 { left } else { right }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lucky_pass_above_the_first_miss_does_not_hide_the_misses_beyond_it() {
        let trial = |(rate, requests, missed): (f64, f64, f64)| Trial {
            rate: rate.ln(),
            spread: 1.0 / requests,
            requests,
            missed,
            clumping: 1.0,
            is_met: missed == 0.0,
        };
        let steps = [
            (28.0, 112.0, 0.0),
            (31.0, 184.0, 0.0),
            (41.0, 82.0, 0.0),
            (42.0, 84.0, 19.0),
            (45.5, 182.0, 0.0),
            (58.5, 117.0, 101.0),
        ];
        let fit = Fit::new(near(&steps.map(trial), 36_f64.ln(), REACHES[0]), -99_f64.ln(), (2.0, 4.6));
        assert!((34.0..42.0).contains(&fit.load.exp()), "{}", fit.load.exp());
    }

    #[test]
    fn the_load_is_lowered_by_what_swings_in_the_rate_cost() {
        // The odds of a miss go as the ninth power of the rate, and are 1 to 19 at 60 a second.
        let load = |spread: f64| {
            let trial = |rate: f64| {
                let odds = (rate / 60.0).powi(9) / 19.0;
                let missed = 1e4 * odds / (1.0 + odds);
                Trial { rate: rate.ln(), spread, requests: 1e4, missed, clumping: 1.0, is_met: rate <= 60.0 }
            };
            Fit::new([50.0, 56.0, 64.0, 70.0].map(trial).into(), -19_f64.ln(), (3.8, 4.4)).load.exp()
        };
        assert!((load(0.0) - 60.0).abs() < 0.1, "{}", load(0.0));
        // Lognormal swings of variance v multiply the misses by exp(10 × 9 v / 2), as a rate that is exp(10 v / 2)
        // times as high would.
        assert!((load(0.004) - 60.0 * (-0.02_f64).exp()).abs() < 0.1, "{}", load(0.004));
    }
}
