//! Finds the field that holds a trace's times, and the unit of numeric times. Every unit is expressed in seconds.

use loadline_shared::analysis::warning::files::RowChange;
use loadline_shared::base::text::Invalid;

use super::number::parse_number;
use super::row::{Position, letters, matches_any, names_match};
use super::{Notes, Result, times};

/// The names of the time field, in order of preference. Each may be followed by a unit.
const NAMES: [&str; 4] = ["timestamp", "time", "relativetimestamp", "arrivaltime"];
/// The time field of a run's `requests.jsonl`.
pub const RUN_LOG_TIME_FIELD: &str = "due_ms";

const SECOND: f64 = 1.0;
const MILLISECOND: f64 = 1e-3;
const MICROSECOND: f64 = 1e-6;
const NANOSECOND: f64 = 1e-9;
const MINUTE: f64 = 60.0;
/// Each unit, with the words for it.
const UNITS: [(f64, &[&str]); 5] = [
    (MILLISECOND, &["ms", "msec", "millis", "millisecond", "milliseconds"]),
    (SECOND, &["s", "sec", "secs", "second", "seconds"]),
    (MICROSECOND, &["us", "µs", "μs", "micros", "microseconds"]),
    (NANOSECOND, &["ns", "nanos", "nanoseconds"]),
    (MINUTE, &["min", "minutes"]),
];
/// Unix times from 2001 to 2096, in seconds.
const UNIX_TIMES: std::ops::Range<f64> = 1e9..4e9;
/// If times that are read as milliseconds have a shorter mean gap than this, the trace has over 100 requests a second,
/// and its times may really be seconds.
const MIN_USUAL_GAP_MS: f64 = 10.0;

/// The unit that a word such as `ms` or `(seconds)` stands for.
pub fn of_word(word: &str) -> Option<f64> {
    UNITS.iter().find(|(_, words)| matches_any(word, words)).map(|&(unit, _)| unit)
}

/// The field of a trace that holds the arrival times.
pub struct TimeField {
    pub name: String,
    /// The unit that the field's name, or a row of units, states.
    stated: Option<f64>,
}

/// What the names of a trace's other fields suggest about the unit of its times.
#[derive(Clone, Copy, PartialEq)]
pub enum Convention {
    /// BurstGPT and Bailian count seconds.
    Seconds,
    /// Mooncake and AIPerf count milliseconds, but other traces use the same field names and count seconds.
    /// `is_mooncake` means that the trace has `hash_ids` for blocks of Mooncake's size.
    Milliseconds {
        is_mooncake: bool,
    },
    Unknown,
}

impl TimeField {
    /// Finds the time field among `names`. A field that states its unit is preferred.
    pub fn find(names: &[&str]) -> Option<Self> {
        if names.iter().any(|name| names_match(name, RUN_LOG_TIME_FIELD)) {
            return Some(Self { name: RUN_LOG_TIME_FIELD.into(), stated: Some(MILLISECOND) });
        }
        let candidates = NAMES.iter().flat_map(|base| {
            names.iter().filter_map(move |&name| {
                let spelled: String = letters(name).collect();
                let suffix = spelled.strip_prefix(base)?;
                let stated = of_word(suffix);
                (suffix.is_empty() || stated.is_some()).then(|| Self { name: name.into(), stated })
            })
        });
        candidates.min_by_key(|field| field.stated.is_none())
    }

    /// Takes the unit to be milliseconds, unless the field states another.
    pub fn assume_milliseconds(&mut self) {
        self.stated.get_or_insert(MILLISECOND);
    }

    /// Takes the unit from a table's row of units, if that row has one for this field.
    pub fn adopt_unit(&mut self, notes: &Notes) -> Result<()> {
        let Some((_, word)) = notes.units.iter().find(|(name, _)| names_match(name, &self.name)) else {
            return Ok(());
        };
        match (self.stated, of_word(word)) {
            (Some(in_name), Some(in_units_row)) if in_name != in_units_row => Err(Invalid::new(
                format!(
                    "the row of units has \"{word}\" under {}, whose name states another unit",
                    self.name
                ),
                "Correct one of the two",
            )),
            (in_name, in_units_row) => {
                self.stated = in_name.or(in_units_row);
                Ok(())
            }
        }
    }

    /// Converts each of the `times` to seconds after the earliest.
    pub fn seconds(
        &self,
        times: &[(Position, String)],
        convention: Convention,
        notes: &mut Notes,
    ) -> Result<Vec<f64>> {
        let first =
            times.first().and_then(|(_, text)| parse_number(text, '.').or_else(|| parse_number(text, ',')));
        let Some(first) = first else { return times::seconds(times, self.stated) };
        let of_unix_time = [SECOND, MILLISECOND, MICROSECOND, NANOSECOND]
            .into_iter()
            .find(|unit| UNIX_TIMES.contains(&(first * unit)));
        match (self.stated.or(of_unix_time), convention) {
            (None, Convention::Seconds) => times::seconds(times, Some(SECOND)),
            (None, Convention::Milliseconds { is_mooncake })
                if matches_any(&self.name, &["timestamp", "time"]) =>
            {
                as_milliseconds(times, is_mooncake, notes)
            }
            (unit, _) => times::seconds(times, unit),
        }
    }
}

/// Reads times as milliseconds, but refuses times that look like seconds, which would be replayed 1,000 times too
/// fast.
fn as_milliseconds(times: &[(Position, String)], is_mooncake: bool, notes: &mut Notes) -> Result<Vec<f64>> {
    let numbers = times::seconds(times, Some(1.0))?;
    let span = numbers.iter().copied().fold(0.0, f64::max);
    let is_dense = span > 0.0 && span / ((numbers.len() - 1) as f64) < MIN_USUAL_GAP_MS;
    let with_fraction = numbers.iter().position(|number| number.fract() != 0.0);
    let with_point = || times.iter().position(|(_, text)| text.contains('.')).filter(|_| is_dense);
    if let Some((position, text)) = with_fraction.or_else(with_point).map(|index| &times[index]) {
        let cause = format!("the time {text} may be in seconds or in milliseconds");
        return Err(
            Invalid::new(cause, "Name the field timestamp_s for seconds, or timestamp_ms").at(position)
        );
    }
    if !is_mooncake || is_dense {
        notes.add(RowChange::MillisecondsAssumed, times[0].0);
    }
    Ok(numbers.into_iter().map(|number| number * MILLISECOND).collect())
}
