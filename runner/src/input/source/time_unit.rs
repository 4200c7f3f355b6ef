//! The field that holds a trace's times, and the unit of those that are numbers. Units are given in seconds.

use loadline_shared::base::text::Invalid;

use super::number::with_mark;
use super::row::{Position, is_any, is_named, letters};
use super::{Notes, Result, times};

/// The names of a field of times, in order of preference. A unit may follow each.
const NAMES: [&str; 4] = ["timestamp", "time", "relativetimestamp", "arrivaltime"];
/// The field of times in a run's `requests.jsonl`.
pub const OUR_NAME: &str = "due_ms";

const SECOND: f64 = 1.0;
const MILLISECOND: f64 = 1e-3;
const UNITS: [(f64, &[&str]); 5] = [
    (MILLISECOND, &["ms", "msec", "millis", "millisecond", "milliseconds"]),
    (SECOND, &["s", "sec", "secs", "second", "seconds"]),
    (1e-6, &["us", "µs", "μs", "micros", "microseconds"]),
    (1e-9, &["ns", "nanos", "nanoseconds"]),
    (60.0, &["min", "minutes"]),
];
/// Unix times from 2001 to 2096, in seconds.
const UNIX_TIMES: std::ops::Range<f64> = 1e9..4e9;
/// Read as milliseconds, a trace with a shorter mean gap has over 100 requests a second, and may well be in seconds.
const SHORTEST_USUAL_GAP_MS: f64 = 10.0;

/// The unit that a word such as `ms` or `(seconds)` stands for.
pub fn of_word(word: &str) -> Option<f64> {
    UNITS.iter().find(|(_, words)| is_any(word, words)).map(|&(unit, _)| unit)
}

pub struct TimeField {
    pub name: String,
    /// The unit that its name or a row of units states.
    stated: Option<f64>,
}

/// What the names of a trace's other fields say about the unit of its times.
#[derive(Clone, Copy, PartialEq)]
pub enum Convention {
    /// BurstGPT and Bailian.
    Seconds,
    /// Mooncake and AIPerf count milliseconds, but other traces have their names and count seconds.
    /// It is Mooncake's own format if it has `hash_ids` for blocks of Mooncake's size.
    Milliseconds {
        is_mooncake: bool,
    },
    Unknown,
}

impl TimeField {
    /// The field of times among these names. One that states its unit is preferred.
    pub fn find(names: &[&str]) -> Option<Self> {
        if names.iter().any(|name| is_named(name, OUR_NAME)) {
            return Some(Self { name: OUR_NAME.into(), stated: Some(MILLISECOND) });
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

    /// Takes the unit from a table's row of units, if that has one for this field.
    pub fn adopt_unit(&mut self, notes: &Notes) -> Result<()> {
        let Some((_, word)) = notes.units.iter().find(|(name, _)| is_named(name, &self.name)) else {
            return Ok(());
        };
        match (self.stated, of_word(word)) {
            (Some(named), Some(listed)) if named != listed => Err(Invalid::new(
                format!(
                    "the row of units has \"{word}\" under {}, whose name states another unit",
                    self.name
                ),
                "Correct one of the two",
            )),
            (named, listed) => {
                self.stated = named.or(listed);
                Ok(())
            }
        }
    }

    /// Each of the `times` in seconds after the earliest.
    pub fn seconds(
        &self,
        times: &[(Position, String)],
        convention: Convention,
        notes: &mut Notes,
    ) -> Result<Vec<f64>> {
        let first = times.first().and_then(|(_, text)| with_mark(text, '.').or_else(|| with_mark(text, ',')));
        let Some(first) = first else { return times::seconds(times, self.stated) };
        let of_unix_time =
            [SECOND, MILLISECOND, 1e-6, 1e-9].into_iter().find(|unit| UNIX_TIMES.contains(&(first * unit)));
        match (self.stated.or(of_unix_time), convention) {
            (None, Convention::Seconds) => times::seconds(times, Some(SECOND)),
            (None, Convention::Milliseconds { is_mooncake })
                if is_any(&self.name, &["timestamp", "time"]) =>
            {
                as_milliseconds(times, is_mooncake, notes)
            }
            (unit, _) => times::seconds(times, unit),
        }
    }
}

/// Reads times as milliseconds, unless they look like seconds: those would be played 1,000 times too fast.
fn as_milliseconds(times: &[(Position, String)], is_mooncake: bool, notes: &mut Notes) -> Result<Vec<f64>> {
    let numbers = times::seconds(times, Some(1.0))?;
    let span = numbers.iter().copied().fold(0.0, f64::max);
    let is_dense = span > 0.0 && span / ((numbers.len() - 1) as f64) < SHORTEST_USUAL_GAP_MS;
    let with_fraction = numbers.iter().position(|number| number.fract() != 0.0);
    let with_point = || times.iter().position(|(_, text)| text.contains('.')).filter(|_| is_dense);
    if let Some((position, text)) = with_fraction.or_else(with_point).map(|nth| &times[nth]) {
        let cause = format!("the time {text} may be in seconds or in milliseconds");
        return Err(
            Invalid::new(cause, "Name the field timestamp_s for seconds, or timestamp_ms").at(position)
        );
    }
    if !is_mooncake || is_dense {
        notes.add(
            "the times are taken for milliseconds, as in Mooncake; for seconds, name the field timestamp_s",
            times[0].0,
        );
    }
    Ok(numbers.into_iter().map(|number| number * MILLISECOND).collect())
}
