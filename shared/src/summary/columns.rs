//! The per-request figures of a step, a column each.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{Fate, Sample, Trouble};
use crate::record::Record;
use crate::stage;
use crate::units::{Span, Time, to_ms};

/// Of one header, in one class and step. Later ones are counted together.
const MOST_VALUES: usize = 64;
const OTHER_VALUES: &str = "(others)";

/// Nanoseconds, in half the room of `Option<Duration>`.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(from = "ByteBuf", into = "ByteBuf")]
struct Column(Vec<u64>);

impl Column {
    const MISSING: u64 = u64::MAX;

    fn push(&mut self, value: impl Into<Option<Duration>>) {
        self.0.push(value.into().map_or(Self::MISSING, |value| value.as_nanos() as u64));
    }

    fn get(&self, row: usize) -> Option<Duration> {
        self.0.get(row).filter(|&&nanos| nanos != Self::MISSING).map(|&nanos| Duration::from_nanos(nanos))
    }
}

/// The lowest byte of every row comes first, then the next, and so on: the high bytes then compress away.
fn to_planes<const WIDTH: usize>(rows: impl Iterator<Item = [u8; WIDTH]> + Clone) -> ByteBuf {
    ByteBuf::from((0..WIDTH).flat_map(|byte| rows.clone().map(move |row| row[byte])).collect::<Vec<u8>>())
}

fn from_planes<const WIDTH: usize>(planes: &[u8]) -> impl Iterator<Item = [u8; WIDTH]> {
    let rows = planes.len() / WIDTH;
    (0..rows).map(move |row| std::array::from_fn(|byte| planes[byte * rows + row]))
}

/// Stored to the microsecond, as in the run folder, with zero for a missing value.
impl From<Column> for ByteBuf {
    fn from(Column(rows): Column) -> Self {
        to_planes(
            rows.iter()
                .map(|&nanos| if nanos == Column::MISSING { 0 } else { nanos / 1000 + 1 }.to_le_bytes()),
        )
    }
}

impl From<ByteBuf> for Column {
    fn from(planes: ByteBuf) -> Self {
        let nanos =
            |stored: u64| stored.checked_sub(1).map_or(Self::MISSING, |micros| micros.saturating_mul(1000));
        Self(from_planes(&planes).map(u64::from_le_bytes).map(nanos).collect())
    }
}

/// Each is kept as one more than it is, with zero for a missing one.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(from = "ByteBuf", into = "ByteBuf")]
struct Counts(Vec<u32>);

impl From<Counts> for ByteBuf {
    fn from(Counts(rows): Counts) -> Self {
        to_planes(rows.iter().map(|count| count.to_le_bytes()))
    }
}

impl From<ByteBuf> for Counts {
    fn from(planes: ByteBuf) -> Self {
        Self(from_planes(&planes).map(u32::from_le_bytes).collect())
    }
}

impl Counts {
    fn push(&mut self, count: impl Into<Option<u32>>) {
        self.0.push(count.into().map_or(0, |count| count.saturating_add(1)));
    }

    fn get(&self, row: usize) -> Option<u32> {
        self.0.get(row)?.checked_sub(1)
    }
}

#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Columns {
    fate: Vec<Fate>,
    trouble: Counts,
    attempt: Counts,
    due: Column,
    age: Column,
    delay: Column,
    lag: Column,
    read_lag: Column,
    ttft: Column,
    answer: Column,
    tpot: Column,
    stall: Column,
    turn: Counts,
    input_tokens: Counts,
    cached_tokens: Counts,
    output_tokens: Counts,
    /// By the names that budgets have for them. These and the headers may end before the last row.
    stages: BTreeMap<String, Column>,
    /// The values that each has had, and each row's place among them.
    headers: BTreeMap<String, (Vec<String>, Counts)>,
}

impl Columns {
    /// `sample` is that of `record`.
    pub(super) fn push(&mut self, record: &Record, sample: &Sample) {
        self.push_stages(record);
        self.push_headers(record);
        self.fate.push(sample.fate);
        self.trouble.push(sample.trouble.map(|trouble| trouble as u32));
        self.attempt.push(sample.attempt);
        self.read_lag.push(sample.read_lag);
        self.due.push(sample.due);
        self.age.push(sample.age);
        self.delay.push(sample.delay);
        self.lag.push(sample.lag);
        self.ttft.push(sample.ttft);
        self.answer.push(sample.answer);
        self.tpot.push(sample.tpot);
        self.stall.push(sample.stall);
        self.turn.push(sample.turn);
        self.input_tokens.push(sample.input_tokens);
        self.cached_tokens.push(sample.cached_tokens);
        self.output_tokens.push(sample.output_tokens);
    }

    fn push_stages(&mut self, record: &Record) {
        let row = self.fate.len();
        for (name, &ms) in &record.server_ms {
            let name = stage::in_budget(name);
            if !self.stages.contains_key(name) && self.stages.len() < stage::MOST {
                self.stages.insert(name.into(), Column::default());
            }
            if let Some(column) =
                self.stages.get_mut(name).filter(|_| (0.0..=to_ms(Span::LONGEST)).contains(&ms))
            {
                column.0.resize(row, Column::MISSING);
                column.push(Duration::from_micros((ms * 1e3).round() as u64));
            }
        }
    }

    fn push_headers(&mut self, record: &Record) {
        for (name, value) in &record.headers {
            let (values, places) = self.headers.entry(name.clone()).or_default();
            let place =
                values.iter().position(|known| known == value).unwrap_or(values.len().min(MOST_VALUES));
            if place == values.len() {
                values.push(if place == MOST_VALUES { OTHER_VALUES } else { value }.into());
            }
            places.0.resize(self.fate.len(), 0);
            places.push(place as u32);
        }
    }

    /// The names of the times that the server gave.
    pub fn stages(&self) -> impl Iterator<Item = &str> {
        self.stages.keys().map(String::as_str)
    }

    /// A stage's time in each row.
    pub fn stage(&self, name: &str) -> impl Iterator<Item = Option<Duration>> + use<'_> {
        let column = self.stages.get(name);
        (0..self.fate.len()).map(move |row| column?.get(row))
    }

    /// Each row's TTFT less its known stages, in milliseconds. It is negative where those overlap.
    pub fn unexplained(&self) -> impl Iterator<Item = Option<f64>> {
        let known = self.stages.iter().filter(|(name, _)| stage::precedes_first_token(name));
        let known: Vec<&Column> = known.map(|(_, column)| column).collect();
        (0..self.fate.len()).map(move |row| {
            Some(to_ms(self.ttft.get(row)?) - to_ms(known.iter().filter_map(|column| column.get(row)).sum()))
        })
    }

    /// A recorded header's value in each row.
    pub fn header(&self, name: &str) -> impl Iterator<Item = Option<&str>> + use<'_> {
        let column = self.headers.get(name);
        (0..self.fate.len()).map(move |row| {
            let (values, places) = column?;
            values.get(places.get(row)? as usize).map(String::as_str)
        })
    }

    /// The values of `column` in the rows that succeeded.
    pub fn of_successes<T>(&self, column: impl Iterator<Item = Option<T>>) -> impl Iterator<Item = T> {
        column.zip(&self.fate).filter_map(|(value, &fate)| value.filter(|_| fate == Fate::Ok))
    }

    pub fn fates(&self) -> &[Fate] {
        &self.fate
    }

    pub fn later_turns(&self) -> usize {
        (0..self.fate.len()).filter(|&row| self.turn.get(row) > Some(0)).count()
    }

    pub fn dues(&self) -> impl Iterator<Item = Time> {
        self.due.0.iter().copied().map(Time::from_nanos)
    }

    pub fn iter(&self) -> impl Iterator<Item = Sample> + Clone {
        self.fate.iter().enumerate().map(|(row, &fate)| Sample {
            fate,
            trouble: self.trouble.get(row).and_then(|nth| Trouble::ALL.get(nth as usize).copied()),
            attempt: self.attempt.get(row).unwrap_or_default(),
            read_lag: self.read_lag.get(row).unwrap_or_default(),
            due: self.due.get(row).unwrap_or_default(),
            age: self.age.get(row).unwrap_or_default(),
            delay: self.delay.get(row),
            lag: self.lag.get(row).unwrap_or_default(),
            ttft: self.ttft.get(row),
            answer: self.answer.get(row),
            tpot: self.tpot.get(row),
            stall: self.stall.get(row),
            turn: self.turn.get(row).unwrap_or_default(),
            input_tokens: self.input_tokens.get(row),
            cached_tokens: self.cached_tokens.get(row),
            output_tokens: self.output_tokens.get(row),
        })
    }
}
