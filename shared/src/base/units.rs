//! Durations, rates, counts, shares and prices.

mod money;

use std::fmt::{self, Display};
use std::str::FromStr;
use std::time::Duration;

use serde::Serialize;

pub use self::money::{Currency, Price};
use super::text::Invalid;

/// The seconds in an hour.
pub const HOUR_S: f64 = 3600.0;

/// A moment, counted from the start of the run.
pub type Time = Duration;

/// The largest difference between two times that count as the same moment. A record rounds each of its times
/// separately, so a user's reply can seem to end just after that user's next request fell due.
pub(crate) const ROUNDING_MARGIN: Duration = Duration::from_micros(10);

/// Converts a duration to milliseconds.
pub fn to_ms(duration: Duration) -> f64 {
    nanos_to_ms(to_nanos(duration))
}

/// Converts a duration to nanoseconds, saturating at about 584 years. 64-bit arithmetic is much faster than the 128
/// bits of `Duration::as_nanos`, above all in WebAssembly.
pub(crate) fn to_nanos(duration: Duration) -> u64 {
    duration.as_secs().min(u64::MAX / 1_000_000_000 - 1) * 1_000_000_000 + u64::from(duration.subsec_nanos())
}

pub(crate) fn nanos_to_ms(nanos: u64) -> f64 {
    nanos as f64 / 1e6
}

/// The mean of `durations`, or `None` if there are none.
pub fn mean(durations: impl IntoIterator<Item = Duration>) -> Option<Duration> {
    let (sum, n) = durations.into_iter().fold((Duration::ZERO, 0), |(sum, n), d| (sum + d, n + 1));
    sum.checked_div(n)
}

/// Removes the commas from a number that is written as loadline prints it, such as `1,200.5 ms`. Any other text is
/// returned as it is, because the comma in `1,5` or `0,125` may be a decimal comma.
pub fn without_separators(text: &str) -> String {
    let is_whole_part = |c: char| c.is_ascii_digit() || c == ',';
    let (before, rest) = text.split_at(text.find(is_whole_part).unwrap_or(text.len()));
    let (whole, after) = rest.split_at(rest.find(|c| !is_whole_part(c)).unwrap_or(rest.len()));
    let mut groups = whole.split(',');
    let starts_well =
        groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'));
    match starts_well && groups.all(|group| group.len() == 3) && !before.ends_with('.') {
        true => format!("{before}{}{after}", whole.replace(',', "")),
        false => text.into(),
    }
}

/// A duration as people write it: `450ms`, `1.5s`, `2m30s`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Duration);

impl Span {
    /// The longest duration that may be typed: 30 days.
    pub const MAX: Duration = Duration::from_secs(30 * 24 * 3600);
}

impl FromStr for Span {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        // humantime reads `10M` as ten months, so the text is put in lower case first.
        match humantime::parse_duration(&text.trim().to_lowercase()) {
            Ok(duration) if duration <= Self::MAX => Ok(Self(duration)),
            _ => Err(Invalid::value(
                text,
                "a duration",
                "Give a number and a unit, such as 450ms, 1.5s or 10m, of at most 30 days",
            )),
        }
    }
}

impl Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0.as_secs(), self.0.subsec_nanos()) {
            (seconds @ 1.., 0) if seconds % 60 == 0 => write!(f, "{}m", seconds / 60),
            (seconds, 0) => write!(f, "{seconds}s"),
            _ => write!(f, "{}ms", to_ms(self.0)),
        }
    }
}

stored_as_text!(Span, {"type": "string", "examples": ["450ms", "1.5s", "10m"]});

/// Declares a type for a number that must pass `$range`. `$unit` strips the unit that people may write with it.
macro_rules! amount {
    ($(#[$meta:meta])* $name:ident, $range:expr, $unit:expr, $what:literal, $remedy:literal) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, PartialOrd, Serialize)]
        pub struct $name(f64);

        impl $name {
            /// The bare number.
            pub fn get(self) -> f64 {
                self.0
            }
        }

        impl FromStr for $name {
            type Err = Invalid;

            fn from_str(text: &str) -> Result<Self, Invalid> {
                let bare: fn(&str) -> String = $unit;
                let amount = bare(text.trim()).trim().parse::<f64>().ok().filter(|amount| $range(*amount));
                amount.map(|amount| Self(amount.abs())).ok_or_else(|| Invalid::value(text, $what, $remedy))
            }
        }

        impl Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        read_as_text!($name, {"type": "number", "minimum": 0});
    };
}

fn without_per_second(text: &str) -> String {
    text.trim_end_matches("/s").trim_end_matches("req").into()
}

amount!(
    /// Requests a second. `inf` means all at once.
    Rate,
    |rate: f64| (1e-4..=1e6).contains(&rate) || rate == f64::INFINITY,
    without_per_second,
    "a rate",
    "Give requests a second, from 0.0001 to 1000000, or inf to send them at once"
);

amount!(
    /// The requests a second that a deployment is to serve.
    Demand,
    |rate: f64| (1e-4..=1e9).contains(&rate),
    |text| without_separators(&without_per_second(text)),
    "a demand",
    "Give requests a second, from 0.0001 to 1000000000, with a point for decimals, such as 300 or 2.5"
);

amount!(
    /// The factor by which a trace is replayed faster than it was recorded.
    Speed,
    |speed: f64| (1e-3..=1e6).contains(&speed),
    |text| text.trim_end_matches(['x', 'X', '×']).into(),
    "a speed",
    "Give a factor from 0.001 to 1000000, such as 2 for twice as fast"
);

amount!(
    /// The factor by which a prediction multiplies lengths, or the requests of a trace.
    Factor,
    |factor: f64| (1e-3..=1e4).contains(&factor),
    |text| text.trim_matches(['x', 'X', '×']).into(),
    "a factor",
    "Give one from 0.001 to 10000, such as 2 for twice as much"
);

amount!(
    /// A percentage that is allowed on top of a measured figure.
    Margin,
    |percent: f64| (0.0..=1000.0).contains(&percent),
    |text| text.strip_suffix('%').unwrap_or_default().into(),
    "a margin",
    "Write a percentage with %, such as 20%, of at most 1000%"
);

/// A whole number above zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Count(u64);

impl Count {
    pub(crate) const MAX: u64 = 1_000_000_000_000_000;

    /// Returns `None` unless `count` is from 1 to 10^15.
    pub fn new(count: u64) -> Option<Self> {
        (1..=Self::MAX).contains(&count).then_some(Self(count))
    }

    /// The bare number.
    pub fn get(self) -> u64 {
        self.0
    }
}

impl FromStr for Count {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let typed = text.trim().replace('_', "");
        let (digits, scale) = [("k", 1_000), ("K", 1_000), ("M", 1_000_000)]
            .into_iter()
            .find_map(|(suffix, scale)| Some((typed.strip_suffix(suffix)?, scale)))
            .unwrap_or((&typed, 1));
        // Only a comma before `000` is a thousands separator. Any other comma may separate the items of a list.
        let digits = digits.replace(",000", "000");
        let count = digits.parse::<u64>().ok().and_then(|count| Self::new(count.checked_mul(scale)?));
        count.ok_or_else(|| {
            Invalid::value(text, "a count", "Give a whole number from 1 to 10^15, such as 4, 20000 or 20k")
        })
    }
}

impl Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

read_as_text!(Count, {"type": "integer", "minimum": 1, "maximum": Self::MAX});

/// A share of a whole. It is kept in millionths, so that "exactly 1% missed" does not depend on rounding.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Share(u32);

impl Share {
    const WHOLE: u32 = 1_000_000;
    /// The share 0%.
    pub const NONE: Self = Self(0);

    /// The share 100%.
    pub const ALL: Self = Self(Self::WHOLE);

    /// Reads a share above 0%. Unlike `from_str`, this accepts 100%.
    pub fn up_to_all(text: &str) -> Result<Self, Invalid> {
        let percent = text.trim().strip_suffix('%');
        let is_all = percent.is_some_and(|percent| percent.trim().parse() == Ok(100.0));
        let share = if is_all { Some(Self::ALL) } else { percent.and_then(Self::from_percent) };
        share.filter(|&share| share > Self::NONE).ok_or_else(|| {
            Invalid::value(text, "a share", "Write a percentage with %, above 0% and at most 100%")
        })
    }

    /// A share of so many whole percent.
    pub const fn percent(percent: u32) -> Self {
        Self(percent * (Self::WHOLE / 100))
    }

    /// Reads the `99.9` of `p99.9` or `99.9%`: at least 0 and below 100.
    pub(crate) fn from_percent(text: &str) -> Option<Self> {
        let millionths = (text.trim().parse::<f64>().ok()? * 1e4).round();
        (0.0..f64::from(Self::WHOLE)).contains(&millionths).then_some(Self(millionths as u32))
    }

    /// The share from 0 to 100.
    pub fn as_percent(self) -> f64 {
        f64::from(self.0) / 1e4
    }

    /// The share from 0 to 1.
    pub fn fraction(self) -> f64 {
        f64::from(self.0) / f64::from(Self::WHOLE)
    }

    /// The complement: 100% − this share.
    pub fn rest(self) -> Self {
        Self(Self::WHOLE - self.0)
    }

    /// This share times a `factor` from 0 to 1.
    pub(crate) fn times(self, factor: f64) -> Self {
        Self((f64::from(self.0) * factor.clamp(0.0, 1.0)) as u32)
    }

    /// Whether `part` of `whole` is at most this share.
    pub fn covers(self, part: u64, whole: u64) -> bool {
        part * u64::from(Self::WHOLE) <= whole * u64::from(self.0)
    }
}

impl FromStr for Share {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        text.trim().strip_suffix('%').and_then(Self::from_percent).ok_or_else(|| {
            Invalid::value(text, "a share", "Write a percentage with %, such as 0.5%, below 100%")
        })
    }
}

impl Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", self.as_percent())
    }
}

stored_as_text!(Share);

/// For `#[serde(with = "millis")]`: durations as milliseconds, to the microsecond.
pub mod millis {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

    /// The largest time, in milliseconds. Three centuries are enough for a date, and too few for sums to overflow.
    const MAX: f64 = 1e13;

    #[derive(Serialize, Deserialize)]
    struct Millis(#[serde(with = "self")] Duration);

    /// Writes a duration as milliseconds.
    pub fn serialize<S: Serializer>(duration: &Duration, output: S) -> Result<S::Ok, S::Error> {
        output.serialize_f64(((duration.as_nanos() + 500) / 1000) as f64 / 1e3)
    }

    /// Reads milliseconds as a duration.
    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
        match f64::deserialize(input)? {
            ms @ 0.0..=MAX => Ok(Duration::from_micros((ms * 1e3).round() as u64)),
            ms => Err(de::Error::custom(format_args!("{ms:e} is not a time in milliseconds"))),
        }
    }

    /// The form of [`millis`](super) for an optional duration.
    pub mod optional {
        use super::*;

        /// Writes a duration as milliseconds, or null.
        pub fn serialize<S: Serializer>(value: &Option<Duration>, output: S) -> Result<S::Ok, S::Error> {
            value.map(Millis).serialize(output)
        }

        /// Reads milliseconds or null.
        pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
            Ok(Option::<Millis>::deserialize(input)?.map(|ms| ms.0))
        }
    }

    /// The form of [`millis`](super) for a list of durations.
    pub mod list {
        use super::*;

        /// Writes durations as a list of milliseconds.
        pub fn serialize<S: Serializer>(values: &[Duration], output: S) -> Result<S::Ok, S::Error> {
            output.collect_seq(values.iter().copied().map(Millis))
        }

        /// Reads a list of milliseconds.
        pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Duration>, D::Error> {
            Ok(Vec::<Millis>::deserialize(input)?.into_iter().map(|ms| ms.0).collect())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_people_type_them() {
        for (text, micros) in [
            ("450ms", 450_000),
            (" 1.5 S", 1_500_000),
            ("15.05ms", 15_050),
            ("10M", 600_000_000),
            ("2m30s", 150_000_000),
            ("0", 0),
        ] {
            assert_eq!(text.parse(), Ok(Span(Duration::from_micros(micros))), "{text}");
        }
    }

    #[test]
    fn counts_are_read_as_people_type_them() {
        for text in ["2000000", "2_000_000", "2,000,000", "2000k", " 2M "] {
            assert_eq!(text.parse(), Ok(Count(2_000_000)), "{text}");
        }
        assert!(
            ["1,5", "64,128", "2m", "1.5k", "k", "99999999999999M"]
                .iter()
                .all(|text| text.parse::<Count>().is_err())
        );
    }

    #[test]
    fn only_commas_between_thousands_are_removed() {
        let printed = ["1,200", "$12,345.67", " 1,234,567 ms"].map(without_separators);
        assert_eq!(printed, ["1200", "$12345.67", " 1234567 ms"]);
        for text in ["1,5", "0,125", "1,2000", "1200,000", "1.200,000", ".1,200", "1,", ",200", "", "fünf"] {
            assert_eq!(without_separators(text), text);
        }
    }

    #[test]
    fn absurd_values_are_refused() {
        for text in ["", "-1", "nan", "1e400x", "five", "99999999999999999999999"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
            assert!(text.parse::<Rate>().is_err(), "{text}");
            assert!(text.parse::<Count>().is_err(), "{text}");
            assert!(format!("{text}%").parse::<Share>().is_err(), "{text}");
        }
        assert!("30".parse::<Span>().unwrap_err().remedy.contains("unit"));
        assert!("31days".parse::<Span>().is_err());
        assert!("0".parse::<Rate>().is_err());
        assert!("0".parse::<Count>().is_err());
    }

    #[test]
    fn a_share_covers_exactly_its_part() {
        let share: Share = "0.1%".parse().unwrap();
        assert!(share.covers(1, 1000));
        assert!(!share.covers(1, 999));
    }

    #[test]
    fn a_duration_is_written_so_that_it_reads_back() {
        let awkward = [1, 999, 1_000_001, 15_050_000, 60_000_000_000, 2_591_999_999_999_999];
        for nanos in (0..500).map(|n| n * n * n * 7919).chain(awkward) {
            let span = Span(Duration::from_nanos(nanos));
            assert_eq!(span.to_string().parse(), Ok(span));
        }
    }
}
