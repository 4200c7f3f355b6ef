//! The figures of each request of a step, stored as one column for each figure.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::cells::{Counts, Labels, Times};
use super::sample::e2el;
use super::{CacheLookup, Sample, SampleOutcome, Samples, ServerFailure};
use crate::base::units::{Span, Time, to_ms, to_nanos};
use crate::log::check::{Check, Defect, Grade, RequestKind, WordErrors};
use crate::log::record::Record;
use crate::plan::metric::{Metric, PerMetric};
use crate::plan::stage;

/// A table with a row for each request, in the order in which they ended. [`Sample`] describes the columns.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Columns {
    outcome: Vec<SampleOutcome>,
    server_failure: Counts,
    attempt: Counts,
    due: Times,
    age: Times,
    delay: Times,
    lag: Times,
    read_lag: Times,
    /// To save memory, E2EL is left to follow from `age` and `delay`, and `answer` counts from the first output.
    /// Without reasoning that is always zero, and a column of equal values is kept only once.
    latency: PerMetric<Times>,
    turn: Counts,
    pause: Times,
    cache_lookup: Counts,
    new_tokens: Counts,
    input_tokens: Counts,
    cached_tokens: Counts,
    output_tokens: Counts,
    items: Counts,
    audio: Times,
    kind: Counts,
    replaces_recorded: Counts,
    question: Counts,
    /// A row has a value here only if its reply was checked.
    leaked: Counts,
    degenerate: Counts,
    grade: Counts,
    spoken_words: Counts,
    word_errors: Counts,
    /// The replica that each request was sent to.
    replica: Labels,
    /// The model that each reply named.
    model: Labels,
    /// The server's stage times, by the names that budgets use. A column here or in `headers` may end before the last
    /// row.
    stages: BTreeMap<String, Times>,
    /// The values of each recorded header.
    headers: BTreeMap<String, Labels>,
}

impl Columns {
    /// Appends a row. `sample` must have been made from `record`.
    pub(super) fn push(&mut self, record: &Record, sample: &Sample) {
        self.push_stages(record);
        let row = self.outcome.len();
        record.model.iter().for_each(|model| self.model.set(row, model));
        record.replica.iter().for_each(|replica| self.replica.set(row, replica));
        for (name, value) in &record.headers {
            self.headers.entry(name.clone()).or_default().set(row, value);
        }
        self.outcome.push(sample.outcome);
        self.server_failure.push(sample.server_failure.map(|server_failure| server_failure as u32));
        self.attempt.push(sample.attempt);
        self.read_lag.push(sample.read_lag);
        self.due.push(sample.due);
        self.age.push(sample.age);
        self.delay.push(sample.delay);
        self.lag.push(sample.lag);
        let PerMetric { ttft, answer, .. } = sample.latency;
        let answer = answer.map(|answer| answer.saturating_sub(ttft.unwrap_or_default()));
        let stored = PerMetric { answer, e2el: None, ..sample.latency };
        Metric::ALL.iter().for_each(|&metric| self.latency[metric].push(stored[metric]));
        self.turn.push(sample.turn);
        self.pause.push(sample.pause);
        self.cache_lookup.push(sample.cache_lookup.map(|lookup| lookup as u32));
        self.new_tokens.push(sample.new_tokens);
        self.input_tokens.push(sample.input_tokens);
        self.cached_tokens.push(sample.cached_tokens);
        self.output_tokens.push(sample.output_tokens);
        self.items.push(sample.items);
        self.audio.push(sample.audio);
        self.kind.push(sample.kind as u32);
        self.replaces_recorded.push(u32::from(sample.replaces_recorded));
        self.question.push(sample.question);
        self.leaked.push(sample.check.map(|check| u32::from(check.leaked)));
        self.degenerate.push(sample.check.and_then(|check| Some(check.degenerate? as u32)));
        self.grade.push(sample.grade().map(|grade| grade as u32));
        let words = sample.check.and_then(|check| check.words);
        self.spoken_words.push(words.map(|words| words.spoken));
        self.word_errors.push(words.map(|words| words.errors));
    }

    fn push_stages(&mut self, record: &Record) {
        let row = self.outcome.len();
        for name in record.server_ms.keys().map(|name| stage::in_budget(name)) {
            if !self.stages.contains_key(name) && self.stages.len() < stage::MAX_STAGES {
                self.stages.insert(name.into(), Times::default());
            }
        }
        // If two names mean one stage, the last in alphabetical order counts. So the engine's `prefill` wins over a
        // gateway's `execution`.
        for (name, &ms) in record.server_ms.iter().rev() {
            if let Some(column) = self.stages.get_mut(stage::in_budget(name))
                && column.get(row).is_none()
                && (0.0..=to_ms(Span::MAX)).contains(&ms)
            {
                column.skip_to(row);
                column.push(Duration::from_micros((ms * 1e3).round() as u64));
            }
        }
    }

    /// The names of the stages that the server timed.
    pub fn stages(&self) -> impl Iterator<Item = &str> {
        self.stages.keys().map(String::as_str)
    }

    /// A stage's time in each row.
    pub fn stage(&self, name: &str) -> impl Iterator<Item = Option<Duration>> + use<'_> {
        let column = self.stages.get(name);
        (0..self.outcome.len()).map(move |row| column?.get(row))
    }

    /// Each row's TTFT minus its known stages, in milliseconds. The result is negative where stages overlap.
    pub(crate) fn unexplained(&self) -> impl Iterator<Item = Option<f64>> {
        let known = self.stages.iter().filter(|(name, _)| stage::precedes_first_token(name));
        let known: Vec<&Times> = known.map(|(_, column)| column).collect();
        (0..self.outcome.len()).map(move |row| {
            Some(
                to_ms(self.latency.ttft.get(row)?)
                    - to_ms(known.iter().filter_map(|column| column.get(row)).sum()),
            )
        })
    }

    /// A recorded header's value in each row.
    pub fn header(&self, name: &str) -> impl Iterator<Item = Option<&str>> + use<'_> {
        let column = self.headers.get(name);
        (0..self.outcome.len()).map(move |row| column?.get(row))
    }

    /// The model that each row's reply named.
    pub fn models(&self) -> impl Iterator<Item = Option<&str>> {
        (0..self.outcome.len()).map(|row| self.model.get(row))
    }

    /// The replica that each row's request was sent to.
    pub fn replicas(&self) -> impl Iterator<Item = Option<&str>> {
        (0..self.outcome.len()).map(|row| self.replica.get(row))
    }

    /// The different models that the replies named.
    pub(crate) fn model_names(&self) -> &[String] {
        self.model.distinct()
    }

    /// The values of `column` in the rows that succeeded.
    pub(crate) fn of_successes<T>(&self, column: impl Iterator<Item = Option<T>>) -> impl Iterator<Item = T> {
        column
            .zip(&self.outcome)
            .filter_map(|(value, &outcome)| value.filter(|_| outcome == SampleOutcome::Ok))
    }

    /// The outcome of each row.
    pub fn outcomes(&self) -> &[SampleOutcome] {
        &self.outcome
    }

    pub(crate) fn later_turns(&self) -> usize {
        (0..self.outcome.len()).filter(|&row| self.turn.get(row) > Some(0)).count()
    }

    pub(crate) fn dues(&self) -> impl Iterator<Item = Time> {
        self.rows().map(Row::due)
    }

    /// The rows, in order.
    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> + Clone {
        (0..self.outcome.len()).map(|nth| Row { columns: self, nth })
    }

    /// The sample of each row, in order.
    pub fn iter(&self) -> impl Samples {
        samples_of(self.rows())
    }

    /// A table with only these `rows`, which must be in rising order.
    pub(super) fn only(&self, rows: &[usize]) -> Self {
        Self {
            outcome: rows.iter().map(|&row| self.outcome[row]).collect(),
            server_failure: self.server_failure.only(rows),
            attempt: self.attempt.only(rows),
            due: self.due.only(rows),
            age: self.age.only(rows),
            delay: self.delay.only(rows),
            lag: self.lag.only(rows),
            read_lag: self.read_lag.only(rows),
            latency: PerMetric::from_fn(|metric| self.latency[metric].only(rows)),
            turn: self.turn.only(rows),
            pause: self.pause.only(rows),
            cache_lookup: self.cache_lookup.only(rows),
            new_tokens: self.new_tokens.only(rows),
            input_tokens: self.input_tokens.only(rows),
            cached_tokens: self.cached_tokens.only(rows),
            output_tokens: self.output_tokens.only(rows),
            items: self.items.only(rows),
            audio: self.audio.only(rows),
            kind: self.kind.only(rows),
            replaces_recorded: self.replaces_recorded.only(rows),
            question: self.question.only(rows),
            leaked: self.leaked.only(rows),
            degenerate: self.degenerate.only(rows),
            grade: self.grade.only(rows),
            spoken_words: self.spoken_words.only(rows),
            word_errors: self.word_errors.only(rows),
            replica: self.replica.only(rows),
            model: self.model.only(rows),
            stages: self.stages.iter().map(|(name, times)| (name.clone(), times.only(rows))).collect(),
            headers: self.headers.iter().map(|(name, values)| (name.clone(), values.only(rows))).collect(),
        }
    }
}

/// A reference to one row. It is a tenth of the size of a [`Sample`], so long lists hold rows and not samples.
#[derive(Debug, Clone, Copy)]
pub struct Row<'a> {
    columns: &'a Columns,
    /// The index of the row in its table.
    pub nth: usize,
}

impl Row<'_> {
    /// How the request ended.
    #[inline]
    pub fn outcome(self) -> SampleOutcome {
        self.columns.outcome[self.nth]
    }

    /// When the request fell due.
    #[inline]
    pub fn due(self) -> Time {
        self.columns.due.get(self.nth).unwrap_or_default()
    }

    /// Reads the whole row. Because this is always inlined, only the columns that the caller uses are really read.
    #[inline(always)]
    pub fn sample(self) -> Sample {
        let Self { columns, nth: row } = self;
        let (age, delay) = (columns.age.get(row).unwrap_or_default(), columns.delay.get(row));
        let stored = PerMetric::from_fn(
            #[inline(always)]
            |metric| columns.latency[metric].get(row),
        );
        let answer = stored.answer.map(|after| after.saturating_add(stored.ttft.unwrap_or_default()));
        Sample {
            outcome: self.outcome(),
            server_failure: columns.server_failure.one_of(row, &ServerFailure::ALL),
            attempt: columns.attempt.get(row).unwrap_or_default(),
            read_lag: columns.read_lag.get(row).unwrap_or_default(),
            due: self.due(),
            age,
            delay,
            lag: columns.lag.get(row).unwrap_or_default(),
            latency: PerMetric { answer, e2el: e2el(self.outcome(), age, delay), ..stored },
            turn: columns.turn.get(row).unwrap_or_default(),
            pause: columns.pause.get(row),
            cache_lookup: columns.cache_lookup.one_of(row, &CacheLookup::ALL),
            new_tokens: columns.new_tokens.get(row),
            input_tokens: columns.input_tokens.get(row),
            cached_tokens: columns.cached_tokens.get(row),
            output_tokens: columns.output_tokens.get(row),
            items: columns.items.get(row),
            audio: columns.audio.get(row),
            kind: columns.kind.one_of(row, RequestKind::ALL).unwrap_or_default(),
            replaces_recorded: columns.replaces_recorded.get(row) > Some(0),
            question: columns.question.get(row),
            check: columns.leaked.get(row).map(|leaked| Check {
                degenerate: columns.degenerate.one_of(row, Defect::ALL),
                grade: columns.grade.one_of(row, Grade::ALL),
                leaked: leaked > 0,
                words: (columns.spoken_words.get(row).zip(columns.word_errors.get(row)))
                    .map(|(spoken, errors)| WordErrors { spoken, errors }),
            }),
        }
    }
}

/// The sample of each of `rows`.
pub fn samples<'a>(rows: &[Row<'a>]) -> impl Samples {
    samples_of(rows.iter().copied())
}

pub(crate) fn samples_of<'a>(rows: impl Iterator<Item = Row<'a>> + Clone) -> impl Samples {
    SamplesOf(rows)
}

/// Turns rows into samples. With `Iterator::map`, the closure would be too large to inline, and every column would be
/// read.
#[derive(Clone)]
struct SamplesOf<I>(I);

impl<'a, I: Iterator<Item = Row<'a>>> Iterator for SamplesOf<I> {
    type Item = Sample;

    #[inline(always)]
    fn next(&mut self) -> Option<Sample> {
        Some(self.0.next()?.sample())
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

/// Sorts rows by when they fell due. Tables hold them in the order in which they ended.
pub fn by_due<'a>(rows: impl Iterator<Item = Row<'a>>) -> Vec<Row<'a>> {
    let mut rows: Vec<Row<'a>> = rows.collect();
    rows.sort_by_cached_key(|row| to_nanos(row.due()));
    rows
}
