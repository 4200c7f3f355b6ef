//! Linear and logarithmic axes, and their ticks.

use loadline_shared::base::units::HOUR_S;

/// Values that span more than this ratio are drawn on a logarithmic scale.
const MAX_LINEAR_RATIO: f64 = 12.0;
/// The intervals that a time axis may have between its ticks, in seconds.
const CLOCK_STRIDES: [f64; 11] = [1.0, 2.0, 5.0, 10.0, 15.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1800.0];
/// The most intervals between the ticks of a time axis.
const MAX_CLOCK_STRIDES: u8 = 7;
/// The relative error that is ignored, so that floating-point rounding neither adds nor drops a tick.
const ROUNDING_ERROR: f64 = 1e-9;
/// A linear axis of values extends to at least this multiple of its highest value.
pub(super) const Y_HEADROOM: f64 = 1.04;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Axis {
    low: f64,
    high: f64,
    /// The distance between ticks. `None` on a logarithmic scale.
    stride: Option<f64>,
}

/// The smallest number that is 1, 2 or 5 times a power of ten and is at least `min`.
pub(super) fn round_stride(min: f64) -> f64 {
    let decade = 10_f64.powf(min.log10().floor());
    [1.0, 2.0, 5.0]
        .into_iter()
        .map(|digit| digit * decade)
        .find(|&stride| stride >= min * (1.0 - ROUNDING_ERROR))
        .unwrap_or(10.0 * decade)
}

impl Axis {
    /// An axis from exactly `low` to `high`, with at most `strides` intervals between its ticks.
    pub(super) fn between(low: f64, high: f64, strides: u8) -> Self {
        let high = if high > low { high } else { low + 1.0 };
        Self { low, high, stride: Some(round_stride((high - low) / f64::from(strides))) }
    }

    /// An axis from zero to the first tick at or above `high`.
    pub(super) fn up_to(high: f64, strides: u8) -> Self {
        let axis = Self::between(0.0, high, strides);
        let stride = axis.stride.unwrap_or(axis.high);
        Self { high: (axis.high / stride).ceil() * stride, ..axis }
    }

    /// Restricts the ticks to whole numbers.
    pub(super) fn whole(self) -> Self {
        Self {
            high: self.high.max(self.low + 1.0),
            stride: self.stride.map(|stride| stride.max(1.0)),
            ..self
        }
    }

    /// An axis of seconds, with ticks at round times.
    pub(super) fn clock(low: f64, high: f64) -> Self {
        let min_stride = (high - low) / f64::from(MAX_CLOCK_STRIDES);
        let stride = CLOCK_STRIDES.into_iter().find(|&stride| stride >= min_stride);
        Self {
            stride: Some(stride.unwrap_or(round_stride(min_stride / HOUR_S).max(1.0) * HOUR_S)),
            ..Self::between(low, high, MAX_CLOCK_STRIDES)
        }
    }

    /// An axis that holds `values`: linear from zero, or logarithmic if the small values would be lost at the bottom.
    pub(super) fn fitting(values: impl IntoIterator<Item = f64>, strides: u8) -> Self {
        let positive = values.into_iter().filter(|&value| value > 0.0);
        let (low, high) =
            positive.fold((f64::INFINITY, 0.0), |(low, high), value| (value.min(low), value.max(high)));
        if high > low * MAX_LINEAR_RATIO {
            Self { low: low / 1.5, high: high * 1.3, stride: None }
        } else {
            Self::up_to(high * Y_HEADROOM, strides)
        }
    }

    pub(super) fn is_logarithmic(self) -> bool {
        self.stride.is_none()
    }

    /// How far along `value` lies, from 0 to 1.
    pub(super) fn share(self, value: f64) -> f64 {
        let scaled = |value: f64| if self.is_logarithmic() { value.ln() } else { value };
        (scaled(value.clamp(self.low, self.high)) - scaled(self.low)) / (scaled(self.high) - scaled(self.low))
    }

    /// The highest value that the axis holds.
    pub(super) fn top(self) -> f64 {
        self.high
    }

    /// The values to label, in rising order.
    pub(super) fn ticks(self) -> Vec<f64> {
        let Some(stride) = self.stride else {
            let (low, high) = (self.low.log10(), self.high.log10());
            let digits: &[f64] = if high - low < 2.6 { &[1.0, 3.0] } else { &[1.0] };
            let decades =
                (low.floor() as i32..=high.ceil() as i32).step_by(((high - low) / 6.0).ceil() as usize);
            let marks =
                decades.flat_map(|decade| digits.iter().map(move |digit| digit * 10_f64.powi(decade)));
            return marks.filter(|mark| (self.low..=self.high).contains(mark)).collect();
        };
        let (first, last) = (
            (self.low / stride - ROUNDING_ERROR).ceil() as i64,
            (self.high / stride + ROUNDING_ERROR).floor() as i64,
        );
        (first..=last).map(|index| index as f64 * stride).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_linear_axis_ends_at_a_round_tick() {
        assert_eq!(Axis::up_to(57.7, 4).ticks(), [0.0, 20.0, 40.0, 60.0]);
    }

    #[test]
    fn a_logarithmic_axis_has_ticks_at_ones_and_threes() {
        assert_eq!(Axis::fitting([80.0, 1092.0], 4).ticks(), [100.0, 300.0, 1000.0]);
    }

    #[test]
    fn a_time_axis_has_ticks_at_whole_minutes() {
        assert_eq!(Axis::clock(0.0, 328.0).ticks(), [0.0, 60.0, 120.0, 180.0, 240.0, 300.0]);
    }

    #[test]
    fn an_axis_of_counts_has_no_fractions() {
        assert_eq!(Axis::up_to(2.0, 4).whole().ticks(), [0.0, 1.0, 2.0]);
    }

    #[test]
    fn an_axis_without_values_runs_from_zero_to_one() {
        assert_eq!(Axis::fitting([], 1).ticks(), [0.0, 1.0]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn an_axis_holds_its_values_in_order_with_a_few_marks(a in -3.0..9.0_f64, b in -3.0..9.0_f64) {
            let (low, high) = (10_f64.powf(a.min(b)), 10_f64.powf(a.max(b)));
            let axis = Axis::fitting([low, high], 4);
            prop_assert!(0.0 < axis.share(low) && axis.share(low) <= axis.share(high) && axis.share(high) < 1.0);
            prop_assert!((2..=7).contains(&axis.ticks().len()), "{:?}", axis.ticks());
        }
    }
}
