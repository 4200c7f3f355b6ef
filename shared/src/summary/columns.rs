//! The per-request figures of a step, a column each.

use std::time::Duration;

use crate::record::{ErrorKind, Outcome, Record};
use crate::slo::Metric;
use crate::units::Time;

/// An outcome, with the generator's own failures set apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Fate {
    #[default]
    Ok,
    Failed,
    ClientFault,
    Cancelled,
}

/// One row: what judging a request needs of its record.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Sample {
    pub fate: Fate,
    pub due: Time,
    /// From falling due to the end, whatever that was.
    pub age: Duration,
    /// `None` if it was never written.
    pub delay: Option<Duration>,
    pub lag: Duration,
    pub ttft: Option<Duration>,
    pub answer: Option<Duration>,
    pub tpot: Option<Duration>,
    pub stall: Option<Duration>,
}

impl Sample {
    /// How long it was at the server.
    pub fn served(&self) -> Option<Duration> {
        Some(self.age.saturating_sub(self.delay?))
    }

    pub fn get(&self, metric: Metric) -> Option<Duration> {
        match metric {
            Metric::Ttft => self.ttft,
            Metric::Answer => self.answer,
            Metric::Tpot => self.tpot,
            Metric::E2el => self.served().filter(|_| self.fate == Fate::Ok),
        }
    }
}

impl From<&Record> for Sample {
    fn from(record: &Record) -> Self {
        let fate = match record.outcome {
            Outcome::Ok => Fate::Ok,
            Outcome::Error if record.failed_with(ErrorKind::Client) => Fate::ClientFault,
            Outcome::Error => Fate::Failed,
            Outcome::Cancelled => Fate::Cancelled,
        };
        let Record { due, lag, ttft, answer, tpot, .. } = *record;
        let delay = record.delay();
        // A success's own E2EL is kept as it is, though the file rounds each time separately.
        let age =
            delay.zip(record.e2el).map_or(record.ended.saturating_sub(due), |(delay, e2el)| delay + e2el);
        Self { fate, due, age, delay, lag, ttft, answer, tpot, stall: record.stall() }
    }
}

/// Nanoseconds, in half the room of `Option<Duration>`.
#[derive(Debug, Clone, Default)]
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

#[derive(Debug, Clone, Default)]
pub struct Columns {
    fate: Vec<Fate>,
    due: Column,
    age: Column,
    delay: Column,
    lag: Column,
    ttft: Column,
    answer: Column,
    tpot: Column,
    stall: Column,
}

impl Columns {
    pub fn push(&mut self, sample: Sample) {
        self.fate.push(sample.fate);
        self.due.push(sample.due);
        self.age.push(sample.age);
        self.delay.push(sample.delay);
        self.lag.push(sample.lag);
        self.ttft.push(sample.ttft);
        self.answer.push(sample.answer);
        self.tpot.push(sample.tpot);
        self.stall.push(sample.stall);
    }

    pub fn iter(&self) -> impl Iterator<Item = Sample> + Clone {
        self.fate.iter().enumerate().map(|(row, &fate)| Sample {
            fate,
            due: self.due.get(row).unwrap_or_default(),
            age: self.age.get(row).unwrap_or_default(),
            delay: self.delay.get(row),
            lag: self.lag.get(row).unwrap_or_default(),
            ttft: self.ttft.get(row),
            answer: self.answer.get(row),
            tpot: self.tpot.get(row),
            stall: self.stall.get(row),
        })
    }
}
