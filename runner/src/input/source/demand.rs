//! Reads a table of demand, which has a row for each hour.

use loadline_shared::base::text::{Invalid, excerpt};
use loadline_shared::base::units::HOUR_S;
use loadline_shared::report::prediction::{HourlyDemand, MAX_HOURS};
use serde_json::Value;

use super::number::parse_number;
use super::row::{Position, Row, as_written, matches_any, quoted_names};
use super::table::HeaderRules;
use super::{Result, each_row, times};

const HOURS: [&str; 6] = ["hour", "hour of day", "time", "timestamp", "date time", "start"];
const PER_SECOND: [&str; 7] = ["rps", "req/s", "requests per second", "requests/s", "qps", "demand", "rate"];
const PER_HOUR: [&str; 4] = ["requests per hour", "requests/h", "req/h", "requests"];
const MAX_RPS: f64 = 1e9;
const MAX_NAME_CHARS: usize = 40;
const COLUMNS: &str = "Give it a column named hour, and one named rps or requests_per_hour";

/// One row, as it is written.
struct Written {
    position: Position,
    hour: String,
    amount: Value,
    /// The seconds that `amount` is for.
    seconds: f64,
}

fn take(mut row: Row) -> Result<Written> {
    let missing = |what: &str| Invalid::new(format!("the row has no {what}"), COLUMNS);
    let (_, hour) = row.take(&HOURS)?.ok_or_else(|| missing("hour"))?;
    let (amount, seconds) = match (row.take(&PER_SECOND)?, row.take(&PER_HOUR)?) {
        (Some((_, amount)), _) => (amount, 1.0),
        (None, Some((_, amount))) => (amount, HOUR_S),
        (None, None) => return Err(missing("demand")),
    };
    Ok(Written { position: row.position, hour: as_written(&hour).trim().into(), amount, seconds })
}

/// Reads the demand in each hour, in the order of the file.
pub fn read(path: &str) -> Result<Vec<HourlyDemand>> {
    read_rows(path).and_then(|rows| demands(&rows)).map_err(|invalid| invalid.at(path))
}

fn read_rows(path: &str) -> Result<Vec<Written>> {
    let has = |names: &[&str], wanted: &[&str]| names.iter().any(|name| matches_any(name, wanted));
    let header = HeaderRules {
        fits: &|names| has(names, &HOURS) && (has(names, &PER_SECOND) || has(names, &PER_HOUR)),
        allows_plain_text: false,
        missing_fields_error: &|names| {
            Invalid::new(format!("its columns are {}", quoted_names(names.iter().copied())), COLUMNS)
        },
    };
    let mut rows = Vec::new();
    each_row(path, &header, &mut |row, _| {
        if rows.len() == MAX_HOURS {
            return Err(Invalid::new(format!("it has over {MAX_HOURS} hours"), "Keep at most a year"));
        }
        rows.push(take(row)?);
        Ok(())
    })?;
    if rows.is_empty() {
        return Err(Invalid::new("it has no rows", "Give a row for each hour"));
    }
    Ok(rows)
}

fn demands(rows: &[Written]) -> Result<Vec<HourlyDemand>> {
    refuse_parts_of_hours(rows)?;
    let each = rows.iter().zip(amounts(rows)?).map(|(row, amount)| match amount / row.seconds {
        rps @ 0.0..=MAX_RPS => Ok(HourlyDemand { name: excerpt(&row.hour, MAX_NAME_CHARS), rps }),
        _ => Err(not_a_demand(row)),
    });
    each.collect()
}

fn not_a_demand(row: &Written) -> Invalid {
    let remedy = "Give a number from 0 to 1000000000 a second, with the same decimal mark in every row";
    Invalid::value(&as_written(&row.amount), "a demand", remedy).at(row.position)
}

/// Each row's amount. The decimal mark is the one by which all the rows can be read.
fn amounts(rows: &[Written]) -> Result<Vec<f64>> {
    let [with_point, with_comma] = ['.', ','].map(|mark| {
        let read =
            |row: &Written| row.amount.as_f64().or_else(|| parse_number(row.amount.as_str()?.trim(), mark));
        rows.iter().map_while(read).collect::<Vec<f64>>()
    });
    let is_whole = |amounts: &[f64]| amounts.len() == rows.len();
    // A count of requests is a whole number, so a mark in it separates thousands.
    let is_plausible = |amounts: &[f64]| {
        rows.iter().zip(amounts).all(|(row, amount)| row.seconds == 1.0 || amount.fract() == 0.0)
    };
    match (is_whole(&with_point), is_whole(&with_comma)) {
        (false, false) => Err(not_a_demand(&rows[with_point.len().max(with_comma.len())])),
        (true, false) => Ok(with_point),
        (false, true) => Ok(with_comma),
        (true, true) if is_plausible(&with_point) != is_plausible(&with_comma) => {
            Ok(if is_plausible(&with_point) { with_point } else { with_comma })
        }
        // Programs write decimals with a point, so only a comma is ambiguous.
        (true, true) => match (0..rows.len()).find(|&nth| with_point[nth] > with_comma[nth]) {
            None => Ok(with_point),
            Some(nth) => {
                let cause = format!(
                    "\"{}\" may be {} or {}",
                    as_written(&rows[nth].amount),
                    with_point[nth],
                    with_comma[nth]
                );
                Err(Invalid::new(cause, "Write numbers as 1234.5").at(rows[nth].position))
            }
        },
    }
}

/// Refuses two rows in a row that lie in the same hour, since each row is charged as a whole hour. Names that are not
/// times, such as `Monday 9`, are only checked for repeats.
fn refuse_parts_of_hours(rows: &[Written]) -> Result<()> {
    let with_seconds = |row: &Written| {
        let colons = row.hour.matches(':').count();
        let date = if row.hour.contains(['-', '/', '.']) { "" } else { "2024-01-01 " };
        (row.position, format!("{date}{}{}", row.hour, if colons == 1 { ":00" } else { "" }))
    };
    let seconds = times::seconds(&rows.iter().map(with_seconds).collect::<Vec<_>>(), None).ok();
    let is_too_close = |&nth: &usize| match &seconds {
        Some(seconds) => (seconds[nth] - seconds[nth - 1]).abs() < HOUR_S,
        None => rows[nth].hour == rows[nth - 1].hour,
    };
    match (1..rows.len()).find(is_too_close).map(|nth| &rows[nth]) {
        None => Ok(()),
        Some(row) => {
            let cause = format!(
                "\"{}\" is less than an hour after the row before",
                excerpt(&row.hour, MAX_NAME_CHARS)
            );
            Err(Invalid::new(cause, "Give one row for each hour, with the highest demand in that hour")
                .at(row.position))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rates(name: &str, text: &str) -> Result<Vec<f64>> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(name);
        std::fs::write(&path, text).unwrap();
        Ok(read(path.to_str().unwrap())?.into_iter().map(|hour| hour.rps).collect())
    }

    #[test]
    fn a_table_gives_the_same_demand_however_it_was_saved() {
        let tables = [
            ("a.csv", "hour,rps\n0,2.5\n1,1200\n"),
            ("b.csv", "Demand in March;\r\n\r\nHour;Req/s\r\n00:00;2,5\r\n;\r\n01:00;1.200\r\n"),
            ("c.tsv", "Time\tRequests per hour\n2024-03-01 23:00\t9,000\n2024-03-02 00:00\t4,320,000\n"),
            ("d.jsonl", "{\"hour\": 0, \"rps\": 2.5}\n{\"hour\": 1, \"rps\": 1200}\n"),
        ];
        for (name, text) in tables {
            assert_eq!(rates(name, text), Ok(vec![2.5, 1200.0]), "{name}");
        }
    }

    #[test]
    fn a_table_that_cannot_be_trusted_is_refused_with_its_cause() {
        let tables = [
            ("hour;rps\n0;1,200\n", "may be 1200 or 1.2"),
            ("hour,rps\n09:00,5\n09:15,6\n", "less than an hour"),
            ("hour,rps\n9,5\n9,6\n", "less than an hour"),
            ("hour,rps\n0,-1\n", "not a demand"),
            ("hour,rps\n0,\n", "no demand"),
            ("hour,users\n0,1\n", "its columns are"),
            ("hour,rps\n", "no rows"),
        ];
        for (text, cause) in tables {
            assert!(rates("a.csv", text).unwrap_err().cause.contains(cause), "{text}");
        }
    }
}
