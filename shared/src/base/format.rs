//! Numbers, shares and times as people read them.

use std::time::{Duration, UNIX_EPOCH};

/// The text that stands for a figure that was not measured.
pub const DASH: &str = "–";

/// Writes three significant figures, or a whole number with commas between its thousands.
pub fn number(value: f64) -> String {
    let text = column_number(value);
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').into() } else { text }
}

/// Writes a number as [`number`] does, but keeps trailing zeros, so that the figures of a column line up.
pub fn column_number(value: f64) -> String {
    let decimals = match value.abs() {
        0.0 | 99.95.. => 0,
        9.995.. => 1,
        0.9995.. => 2,
        0.09995.. => 3,
        _ => 4,
    };
    if value < 0.0 {
        return format!("−{}", column_number(-value));
    }
    let mut text = format!("{value:.decimals$}");
    if decimals == 0 {
        (1..text.len()).rev().skip(2).step_by(3).for_each(|place| text.insert(place, ','));
    }
    text
}

/// Writes a price with two decimals. A price under 1 keeps three significant figures, and one from 100 is whole.
pub fn price(amount: f64) -> String {
    let text = number(amount);
    let has_cents = text.split_once('.').is_some_and(|(_, decimals)| decimals.len() >= 2);
    if amount >= 99.95 || (amount < 0.995 && has_cents) { text } else { format!("{amount:.2}") }
}

/// Writes a count with its noun, such as `1 request` or `2 requests`.
pub fn count(n: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(n as f64), if n == 1 { "" } else { "s" })
}

/// Writes a rate, such as `12.5 req/s`.
pub fn per_second(rps: f64) -> String {
    format!("{} req/s", number(rps))
}

/// Writes a confidence interval, such as `95% interval 97.1 to 100`. Without `high` it is open above.
pub fn interval(low: f64, high: Option<f64>) -> String {
    match high {
        Some(high) => format!("95% interval {} to {}", number(low), number(high)),
        None => format!("95% interval from {}, open above", number(low)),
    }
}

/// Writes a number, or a dash if it was not measured.
pub fn figure(value: Option<f64>) -> String {
    value.map_or(DASH.into(), number)
}

/// Writes a time in milliseconds, such as `450 ms`.
pub fn ms(value: f64) -> String {
    format!("{} ms", number(value))
}

/// Writes a time in milliseconds, or a dash if it was not measured.
pub fn milliseconds(value: Option<f64>) -> String {
    value.map_or(DASH.into(), ms)
}

/// Writes a share as a percentage that is rounded down, so that 100% means every request.
pub fn attainment(share: f64) -> String {
    format!("{}%", (share * 1e3 + 1e-9).floor() / 10.0)
}

/// Writes a share from 0 to 1 as a percentage.
pub fn percent(share: f64) -> String {
    format!("{}%", number(share * 100.0))
}

/// Writes a time as a clock does, such as `5:28` or `1:05:28`.
pub fn clock(seconds: f64) -> String {
    match seconds as u64 {
        seconds @ ..3600 => format!("{}:{:02}", seconds / 60, seconds % 60),
        seconds => format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60),
    }
}

/// Writes a date and time in RFC 3339, to the millisecond.
pub fn date(since_epoch: Duration) -> String {
    humantime::format_rfc3339_millis(UNIX_EPOCH + since_epoch).to_string()
}

/// Shortens an RFC 3339 date to its minute, such as `2026-03-01 14:12 UTC`.
pub fn minute(date: &str) -> String {
    date.rsplit_once(':').map_or(String::new(), |(minute, _)| minute.replace('T', " ") + " UTC")
}

/// Writes an estimated time, coarsely rounded, such as `about 40 s` or `about 9 min`.
pub fn about(time: Duration) -> String {
    match time.as_secs_f64() {
        seconds @ ..117.5 => format!("about {} s", ((seconds / 5.0).round() * 5.0).max(5.0)),
        seconds @ ..7200.0 => format!("about {} min", (seconds / 60.0).round().max(2.0)),
        seconds => format!("about {} h", number((seconds / 3600.0).round())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_three_figures_and_their_thousands() {
        let shown = [0.0, 0.01234, 5.8823, 40.0, 98.76, 99.96, 100.0, 6310.4, 1_234_567.0].map(number);
        assert_eq!(shown, ["0", "0.0123", "5.88", "40", "98.8", "100", "100", "6,310", "1,234,567"]);
    }

    #[test]
    fn times_are_no_finer_than_they_deserve() {
        let guesses = [0, 42, 118, 540, 9000].map(|seconds| about(Duration::from_secs(seconds)));
        assert_eq!(guesses, ["about 5 s", "about 40 s", "about 2 min", "about 9 min", "about 3 h"]);
        assert_eq!([0.9, 328.0, 3928.0].map(clock), ["0:00", "5:28", "1:05:28"]);
    }
}
