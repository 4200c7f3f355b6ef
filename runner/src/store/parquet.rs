//! The Parquet export: a row for each request of a run, with its step's load and the run's labels.
//!
//! Like a page, it holds no prompt, no reply and no message of the server's.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use loadline_shared::base::units::{Time, to_ms};
use loadline_shared::log::record::Record;
use loadline_shared::plan::metric::Metric;
use loadline_shared::summary::{Sample, StepSummary, Summary};
use parquet::basic::{Compression, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::Type;

use super::read::each_record;
use crate::error::{Error, Result};

/// The requests that are in memory at a time.
const ROWS_IN_GROUP: usize = 20_000;

/// One request, with what is known of its step.
struct Request<'a> {
    record: Record,
    sample: Sample,
    step: &'a StepSummary,
    step_name: &'a str,
}

type Getter<'a, T> = Box<dyn Fn(&Request<'_>) -> Option<T> + 'a>;

/// How a column gets its values, which also gives its type.
enum Values<'a> {
    Text(Getter<'a, String>),
    Whole(Getter<'a, u64>),
    Number(Getter<'a, f64>),
    Switch(Getter<'a, bool>),
    /// Microseconds since the Unix epoch.
    Timestamp(Getter<'a, u64>),
}

fn text<'a>(get: impl Fn(&Request<'_>) -> Option<String> + 'a) -> Values<'a> {
    Values::Text(Box::new(get))
}

fn whole<'a, T: Into<u64>>(get: impl Fn(&Request<'_>) -> Option<T> + 'a) -> Values<'a> {
    Values::Whole(Box::new(move |request| get(request).map(Into::into)))
}

fn millis<'a>(get: impl Fn(&Request<'_>) -> Option<Duration> + 'a) -> Values<'a> {
    Values::Number(Box::new(move |request| get(request).map(to_ms)))
}

fn switch<'a>(get: impl Fn(&Request<'_>) -> Option<bool> + 'a) -> Values<'a> {
    Values::Switch(Box::new(get))
}

/// The name and the values of each column. Only a success has latencies, as in a report.
fn columns(summary: &Summary) -> Vec<(String, Values<'_>)> {
    let setup = &summary.setup;
    let timestamp = |at: Time| u64::try_from(setup.since_epoch.saturating_add(at).as_micros()).ok();
    let fixed = [
        ("id", whole(|request| Some(request.record.id))),
        ("due_at", Values::Timestamp(Box::new(move |request| timestamp(request.record.due)))),
        ("step", text(|request| Some(request.step_name.into()))),
        ("step_kind", text(|request| Some(request.step.kind.to_string()))),
        ("offered_rps", Values::Number(Box::new(|request| request.step.rate))),
        ("concurrency", whole(|request| request.step.concurrency)),
        ("measured", switch(|request| Some(request.record.measured))),
        ("class", text(|request| Some(request.record.class.clone()))),
        ("replica", text(|request| request.record.replica.clone())),
        ("task", whole(|request| request.record.task)),
        ("conversation", whole(|request| Some(request.record.conversation))),
        ("turn", whole(|request| Some(request.record.turn))),
        ("dataset_row", whole(|request| request.record.row)),
        ("kind", text(|request| Some(request.record.kind.to_string()))),
        ("retries", whole(|request| Some(request.record.attempt))),
        ("outcome", text(|request| Some(request.record.outcome.to_string()))),
        ("error", text(|request| Some(request.record.error.as_ref()?.kind.to_string()))),
        ("http_status", whole(|request| request.record.error.as_ref()?.status)),
        ("delay_ms", millis(|request| request.sample.delay)),
        ("lag_ms", millis(|request| Some(request.sample.lag).filter(|_| setup.imported.is_none()))),
        ("input_tokens", whole(|request| request.record.input_tokens)),
        ("cached_tokens", whole(|request| request.sample.cached_tokens)),
        ("output_tokens", whole(|request| request.record.output_tokens)),
        ("reasoning_tokens", whole(|request| request.record.reasoning_tokens)),
        ("items", whole(|request| request.record.items)),
        ("audio_ms", millis(|request| request.record.audio)),
        ("grade", text(|request| Some(request.sample.grade()?.to_string()))),
        ("spoken_words", whole(|request| Some(request.sample.check?.words?.spoken))),
        ("word_errors", whole(|request| Some(request.sample.check?.words?.errors))),
        ("finish_reason", text(|request| request.record.finish_reason.clone())),
        ("request_id", text(|request| request.record.request_id.clone())),
        ("model", text(|request| request.record.model.clone().or(setup.model.clone()))),
    ];
    let latencies = Metric::ALL.iter().filter(|metric| metric.is_per_request()).map(|&metric| {
        (
            format!("{metric}_ms"),
            millis(move |request| request.sample.figure(metric).filter(|_| request.record.is_ok())),
        )
    });
    let headers = setup.recorded_headers.iter().map(|name| {
        (format!("header_{name}"), text(move |request| request.record.headers.get(name).cloned()))
    });
    let labels = setup
        .labels
        .iter()
        .map(|(key, value)| (format!("label_{key}"), text(move |_| Some(value.0.clone()))));
    fixed
        .into_iter()
        .map(|(name, values)| (name.into(), values))
        .chain(latencies)
        .chain(headers)
        .chain(labels)
        .collect()
}

impl Values<'_> {
    fn field(&self, name: &str) -> Result<Arc<Type>, ParquetError> {
        let (physical, logical) = match self {
            Self::Text(_) => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
            Self::Whole(_) => (Physical::INT64, None),
            Self::Number(_) => (Physical::DOUBLE, None),
            Self::Switch(_) => (Physical::BOOLEAN, None),
            Self::Timestamp(_) => (Physical::INT64, Some(LogicalType::timestamp(true, TimeUnit::MICROS))),
        };
        let field = Type::primitive_type_builder(name, physical).with_logical_type(logical);
        field.with_repetition(Repetition::OPTIONAL).build().map(Arc::new)
    }

    fn write(
        &self,
        column: SerializedColumnWriter<'_>,
        requests: &[Request<'_>],
    ) -> Result<(), ParquetError> {
        let each = requests.iter();
        match self {
            Self::Text(get) => write_column::<ByteArrayType>(
                column,
                each.map(|request| Some(ByteArray::from(get(request)?.into_bytes()))),
            ),
            Self::Whole(get) | Self::Timestamp(get) => {
                write_column::<Int64Type>(column, each.map(|request| get(request)?.try_into().ok()))
            }
            Self::Number(get) => write_column::<DoubleType>(column, each.map(get)),
            Self::Switch(get) => write_column::<BoolType>(column, each.map(get)),
        }
    }
}

fn write_column<T: DataType>(
    mut column: SerializedColumnWriter<'_>,
    values: impl Iterator<Item = Option<T::T>>,
) -> Result<(), ParquetError> {
    let values: Vec<Option<T::T>> = values.collect();
    let is_present: Vec<i16> = values.iter().map(|value| value.is_some().into()).collect();
    column.typed::<T>().write_batch(
        &values.into_iter().flatten().collect::<Vec<_>>(),
        Some(&is_present),
        None,
    )?;
    column.close()
}

/// Writes the requests of the run in `folder` to `out`. `summary` must be that run's, without what is private.
pub fn write_parquet(folder: &Path, summary: &Summary, out: impl Write + Send) -> Result<()> {
    if summary.records == 0 && summary.setup.imported.is_some() {
        return Err(Error::bad_input(
            "the run was imported from a file without single requests",
            "Use --export csv, which has a row for each step",
        ));
    }
    let failed = |error: ParquetError| {
        Error::could_not_measure(
            format!("cannot write the Parquet file: {error}"),
            "Check where the output goes",
        )
    };
    let (columns, step_names) =
        (columns(summary), Vec::from_iter((0..summary.steps.len()).map(|step| summary.step_name(step))));
    let fields =
        columns.iter().map(|(name, values)| values.field(name)).collect::<Result<_, _>>().map_err(failed)?;
    let schema = Type::group_type_builder("requests").with_fields(fields).build().map_err(failed)?;
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer = SerializedFileWriter::new(out, schema.into(), properties.into()).map_err(failed)?;
    let mut write_group = |requests: Vec<Request<'_>>| {
        let mut group = writer.next_row_group()?;
        for (_, values) in &columns {
            group.next_column()?.map(|column| values.write(column, &requests)).transpose()?;
        }
        group.close().map(drop)
    };
    let mut requests = Vec::new();
    each_record(folder, summary.records, |record| {
        let index = record.step as usize;
        if let Some((step, step_name)) =
            summary.steps.get(index).zip(step_names.get(index)).filter(|_| record.is_last())
        {
            requests.push(Request {
                sample: Sample::from(&record),
                record: Record { gaps: Vec::new(), ..record },
                step,
                step_name,
            });
        }
        if requests.len() == ROWS_IN_GROUP {
            write_group(std::mem::take(&mut requests)).map_err(failed)
        } else {
            Ok(())
        }
    })?;
    if !requests.is_empty() {
        write_group(requests).map_err(failed)?;
    }
    writer.close().map(drop).map_err(failed)
}
