//! Parses a trace's times. Each format is tried on the whole file, because one row alone is often ambiguous.

use jiff::civil::Date;
use loadline_shared::base::text::Invalid;

use super::Result;
use super::number::parse_number;
use super::row::Position;

const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const SECONDS_PER_DAY: f64 = 86_400.0;
/// The positions of the year, the month and the day in year-first, day-first and month-first dates.
const DATE_ORDERS: [[usize; 3]; 3] = [[0, 1, 2], [2, 1, 0], [2, 0, 1]];
/// Two readings of a time that differ by less than this many seconds are the same.
const TOLERANCE: f64 = 1e-5;

/// A way to write a time.
#[derive(Debug, Clone, Copy, PartialEq)]
enum TimeFormat {
    /// A number with this decimal mark.
    Number(char),
    /// A date and a time of day. The fields are the positions of the year, the month and the day, and whether a time
    /// zone follows.
    Date([usize; 3], bool),
}

/// Converts each time to seconds after the earliest. `unit` is the length in seconds of a numeric time's unit, if it
/// is known.
pub fn seconds(times: &[(Position, String)], unit: Option<f64>) -> Result<Vec<f64>> {
    let dates =
        DATE_ORDERS.into_iter().flat_map(|order| [false, true].map(|zoned| TimeFormat::Date(order, zoned)));
    let (mut readings, mut most_rows_read) = (Vec::new(), 0);
    for time_format in ['.', ','].map(TimeFormat::Number).into_iter().chain(dates) {
        let mut read: Vec<f64> = times.iter().map_while(|(_, text)| time_format.read(text, unit)).collect();
        most_rows_read = most_rows_read.max(read.len());
        if read.len() == times.len() {
            let earliest = read.iter().copied().fold(f64::INFINITY, f64::min);
            read.iter_mut().for_each(|time| *time -= earliest);
            readings.push((time_format, read));
        }
    }
    // Traces are recorded in order, so a format that gives sorted times is preferred.
    if readings.iter().any(|(_, read)| read.is_sorted()) {
        readings.retain(|(_, read)| read.is_sorted());
    }
    let Some(((time_format, first), others)) = readings.split_first() else {
        let (position, text) = &times[most_rows_read];
        return Err(unreadable(text, unit).at(position));
    };
    let differs =
        |&index: &usize| others.iter().any(|(_, other)| (other[index] - first[index]).abs() > TOLERANCE);
    let is_plain =
        *time_format == TimeFormat::Number('.') && !times.iter().any(|(_, text)| text.contains(','));
    match (0..times.len()).find(differs).filter(|_| !is_plain).map(|index| &times[index]) {
        Some((position, text)) => {
            let (ambiguity, remedy) = match time_format {
                TimeFormat::Number(_) => {
                    ("has a decimal comma, or one between thousands", "Write numbers as 1234.5")
                }
                TimeFormat::Date(..) => ("has the day first, or the month", "Write dates as 2024-01-31"),
            };
            Err(Invalid::new(format!("\"{text}\" is ambiguous: it {ambiguity}"), remedy).at(position))
        }
        None => Ok(readings.swap_remove(0).1),
    }
}

fn unreadable(text: &str, unit: Option<f64>) -> Invalid {
    if unit.is_none() && parse_number(text, '.').is_some() {
        let remedy = "Name the column timestamp_s or timestamp_ms, or write dates as 2024-01-31 18:17:03.98";
        Invalid::value(text, "a time of any known unit", remedy)
    } else if text.matches(':').count() == 1 {
        Invalid::value(
            text,
            "a complete date and time",
            "A spreadsheet may have cut it short. Save it with its date and its seconds",
        )
    } else {
        Invalid::value(
            text,
            "a time in the same format as the earlier rows",
            "Write all as numbers, or as 2024-01-31 18:17:03.98",
        )
    }
}

impl TimeFormat {
    fn read(self, text: &str, unit: Option<f64>) -> Option<f64> {
        match self {
            Self::Number(mark) => Some(parse_number(text, mark)? * unit?),
            Self::Date(order, is_zoned) => {
                let start = text[..text.find(':')?].trim_end_matches(|c: char| c.is_ascii_digit()).len();
                let (day, time) = text.split_at(start);
                let (seconds, offset) = time_of_day(&time.to_lowercase())?;
                let days = days(&day.trim_end_matches('T').to_lowercase(), order)?;
                (offset.is_some() == is_zoned)
                    .then(|| days * SECONDS_PER_DAY + seconds - offset.unwrap_or(0.0))
            }
        }
    }
}

/// The days since 1 January 2020. A recent origin leaves a float's precision for fractions of a second.
fn days(text: &str, [year, month, day]: [usize; 3]) -> Option<f64> {
    let parts: Vec<&str> =
        text.split(|c: char| !c.is_alphanumeric()).filter(|part| !part.is_empty()).collect();
    // The date may follow the name of a weekday.
    let parts: &[&str; 3] = parts.last_chunk().filter(|_| parts.len() <= 4)?;
    let named =
        MONTHS.iter().zip(1..).find(|(name, _)| parts[month].starts_with(**name)).map(|(_, number)| number);
    // A date that is written with points never has the month first.
    let month = named.or(parts[month].parse().ok().filter(|_| month == 1 || !text.contains('.')))?;
    let year = match (parts[year].len(), parts[year].parse::<i16>().ok()?) {
        (4, year) => year,
        (2, year) => 2000 + year,
        _ => return None,
    };
    let date = Date::new(year, month, parts[day].parse().ok()?).ok()?;
    Some(date.duration_since(Date::constant(2020, 1, 1)).as_secs_f64() / SECONDS_PER_DAY)
}

/// The seconds since midnight, and the zone's offset from UTC in seconds if there is a zone.
fn time_of_day(text: &str) -> Option<(f64, Option<f64>)> {
    let (clock, rest) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && !":.,".contains(c)).unwrap_or(text.len()));
    let numbers: Vec<f64> =
        clock.split(':').map(|part| part.replace(',', ".").parse().ok()).collect::<Option<_>>()?;
    let [hours @ 0.0..24.0, minutes @ 0.0..60.0, seconds @ 0.0..61.0] = numbers[..] else { return None };
    let (hours, zone) = match rest.trim().split_at_checked(2) {
        Some(("am", zone)) => (hours % 12.0, zone.trim()),
        Some(("pm", zone)) => (hours % 12.0 + 12.0, zone.trim()),
        _ => (hours, rest.trim()),
    };
    let offset = if zone.is_empty() { None } else { Some(offset(zone)?) };
    Some(((hours * 60.0 + minutes) * 60.0 + seconds, offset))
}

/// The offset from UTC in seconds of a zone such as `z`, `utc`, `+01:00`, `+0100` or `gmt+1`.
fn offset(zone: &str) -> Option<f64> {
    let digits =
        zone.trim_start_matches("utc").trim_start_matches("gmt").trim_start_matches('z').replace(':', "");
    let number: i16 =
        if digits.is_empty() { 0 } else { digits.parse().ok().filter(|_| digits.starts_with(['+', '-']))? };
    let (hours, minutes) = if digits.len() > 3 { (number / 100, number % 100) } else { (number, 0) };
    Some(f64::from(hours * 60 + minutes) * 60.0)
}
