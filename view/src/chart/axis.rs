//! Scales, and the round values that they are marked with.

/// Values that span more than this ratio are drawn on a logarithmic scale.
const WIDE_RATIO: f64 = 12.0;
const CLOCK_STRIDES: [f64; 11] = [1.0, 2.0, 5.0, 10.0, 15.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1800.0];

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Axis {
    low: f64,
    high: f64,
    /// The distance between marks; `None` on a logarithmic scale.
    stride: Option<f64>,
}

/// The least of 1, 2 and 5 times a power of ten that is at least `least`.
pub fn round_stride(least: f64) -> f64 {
    let decade = 10_f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0]
        .into_iter()
        .map(|digit| digit * decade)
        .find(|&stride| stride >= least * (1.0 - 1e-9))
        .unwrap_or(10.0 * decade)
}

impl Axis {
    /// From `low` to `high` exactly, with at most `strides` between its marks.
    pub fn between(low: f64, high: f64, strides: u8) -> Self {
        let high = if high > low { high } else { low + 1.0 };
        Self { low, high, stride: Some(round_stride((high - low) / f64::from(strides))) }
    }

    /// From zero to the first mark at or above `high`.
    pub fn up_to(high: f64, strides: u8) -> Self {
        let axis = Self::between(0.0, high, strides);
        let stride = axis.stride.unwrap_or(axis.high);
        Self { high: (axis.high / stride).ceil() * stride, ..axis }
    }

    /// Marked at whole numbers only.
    pub fn whole(self) -> Self {
        Self {
            high: self.high.max(self.low + 1.0),
            stride: self.stride.map(|stride| stride.max(1.0)),
            ..self
        }
    }

    /// Seconds, marked as a clock is.
    pub fn clock(low: f64, high: f64) -> Self {
        let least = (high - low) / 7.0;
        let stride = CLOCK_STRIDES.into_iter().find(|&stride| stride >= least);
        Self {
            stride: Some(stride.unwrap_or(round_stride(least / 3600.0).max(1.0) * 3600.0)),
            ..Self::between(low, high, 7)
        }
    }

    /// From zero if the values allow, and logarithmic if the small ones would be lost at the bottom.
    pub fn holding(values: impl IntoIterator<Item = f64>, strides: u8) -> Self {
        let positive = values.into_iter().filter(|&value| value > 0.0);
        let (low, high) =
            positive.fold((f64::INFINITY, 0.0), |(low, high), value| (value.min(low), value.max(high)));
        if high > low * WIDE_RATIO {
            Self { low: low / 1.5, high: high * 1.3, stride: None }
        } else {
            Self::up_to(high * 1.04, strides)
        }
    }

    pub fn is_logarithmic(self) -> bool {
        self.stride.is_none()
    }

    /// How far along `value` lies, from 0 to 1.
    pub fn share(self, value: f64) -> f64 {
        let scaled = |value: f64| if self.is_logarithmic() { value.ln() } else { value };
        (scaled(value.clamp(self.low, self.high)) - scaled(self.low)) / (scaled(self.high) - scaled(self.low))
    }

    pub fn ticks(self) -> Vec<f64> {
        let Some(stride) = self.stride else {
            let (low, high) = (self.low.log10(), self.high.log10());
            let digits: &[f64] = if high - low < 2.6 { &[1.0, 3.0] } else { &[1.0] };
            let decades =
                (low.floor() as i32..=high.ceil() as i32).step_by(((high - low) / 6.0).ceil() as usize);
            let marks =
                decades.flat_map(|decade| digits.iter().map(move |digit| digit * 10_f64.powi(decade)));
            return marks.filter(|mark| (self.low..=self.high).contains(mark)).collect();
        };
        let (first, last) =
            ((self.low / stride - 1e-9).ceil() as i64, (self.high / stride + 1e-9).floor() as i64);
        (first..=last).map(|nth| nth as f64 * stride).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn marks_are_round() {
        assert_eq!(Axis::up_to(57.7, 4).ticks(), [0.0, 20.0, 40.0, 60.0]);
        assert_eq!(Axis::holding([80.0, 1092.0], 4).ticks(), [100.0, 300.0, 1000.0]);
        assert_eq!(Axis::clock(0.0, 328.0).ticks(), [0.0, 60.0, 120.0, 180.0, 240.0, 300.0]);
        assert_eq!(Axis::up_to(2.0, 4).whole().ticks(), [0.0, 1.0, 2.0]);
        assert_eq!(Axis::holding([], 1).ticks(), [0.0, 1.0]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn an_axis_holds_its_values_in_order_with_a_few_marks(a in -3.0..9.0_f64, b in -3.0..9.0_f64) {
            let (low, high) = (10_f64.powf(a.min(b)), 10_f64.powf(a.max(b)));
            let axis = Axis::holding([low, high], 4);
            prop_assert!(0.0 < axis.share(low) && axis.share(low) <= axis.share(high) && axis.share(high) < 1.0);
            prop_assert!((2..=7).contains(&axis.ticks().len()), "{:?}", axis.ticks());
        }
    }
}
