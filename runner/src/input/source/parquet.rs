//! Reads Parquet, the usual format of datasets on the hubs. Each record is a row, and nested columns become JSON.

use std::rc::Rc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use jiff::Timestamp;
use loadline_shared::base::format::number;
use loadline_shared::base::text::{Invalid, excerpt};
use loadline_shared::plan::MAX_DATA_BYTES;
use parquet::basic::{LogicalType, TimeUnit};
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::reader::{ChunkReader, FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::TypePtr;
use serde_json::{Value, json};

use super::row::{Position, Row, as_written};
use super::{MAX_LINES, Notes, Result, RowHandler, caught, check_size};

const MAX_ERROR_CHARS: usize = 120;
const MAX_NESTING: usize = 127;
/// A row may hold a whole recording, so only this many are decoded at a time.
const ROWS_AT_ONCE: usize = 16;
/// The one field of the object that stands for bytes that are not text. It holds them in Base64.
pub const BINARY_FIELD: &str = "binary_bytes";

/// Passes each record of a Parquet file to `take`.
pub fn each_row(file: impl ChunkReader + 'static, notes: &mut Notes, take: RowHandler<'_>) -> Result<()> {
    let reader = checked(|| SerializedFileReader::new(file))?;
    check_limits(reader.metadata())?;
    let columns = reader.metadata().file_metadata().schema().get_fields();
    let names: Vec<Rc<str>> = columns.iter().map(|column| column.name().into()).collect();
    let (mut records, mut total_bytes) =
        (checked(|| reader.get_row_iter(None))?.with_batch_size(ROWS_AT_ONCE), 0);
    for position in (1..=MAX_LINES).map(Position::Record) {
        let next = checked(|| records.next().transpose()).map_err(|invalid| invalid.at(position))?;
        let Some(record) = next else { break };
        // The real size is counted too, because dictionary encoding makes the sizes that the file states too small.
        let bytes: usize = record.get_column_iter().map(|(_, field)| text_bytes(field)).sum();
        check_size(bytes, position)?;
        total_bytes += bytes as u64;
        check_total(total_bytes)?;
        let values = record.get_column_iter().zip(columns).map(|((_, field), column)| match field {
            Field::Long(nanoseconds) if holds_nanoseconds(column) => time(i128::from(*nanoseconds)),
            _ => value(field),
        });
        take(Row { position, fields: names.iter().cloned().zip(values).collect() }, notes)?;
    }
    Ok(())
}

/// Checks the number of rows, the nesting and the size that the file's metadata state.
fn check_limits(metadata: &ParquetMetaData) -> Result<()> {
    let sum =
        |numbers: &mut dyn Iterator<Item = i64>| numbers.map(i64::unsigned_abs).fold(0, u64::saturating_add);
    let groups = || metadata.row_groups().iter();
    if sum(&mut groups().map(|group| group.num_rows())) > MAX_LINES {
        return Err(Invalid::new(
            format!("it has over {} rows", number(MAX_LINES as f64)),
            "Use a part of it",
        ));
    }
    let columns = metadata.file_metadata().schema_descr().columns();
    if columns.iter().any(|column| column.path().parts().len() > MAX_NESTING) {
        return Err(Invalid::new("a column is nested over 127 levels deep", "Flatten it, or remove it"));
    }
    check_total(sum(&mut groups().flat_map(|group| group.columns()).map(|column| column.uncompressed_size())))
}

fn check_total(bytes: u64) -> Result<()> {
    if bytes > MAX_DATA_BYTES {
        return Err(Invalid::new("it is over 2 GiB once decompressed", "Use a part of it"));
    }
    Ok(())
}

/// Calls the `parquet` crate, which panics on some damaged files. Such a panic becomes an error, and is not printed.
fn checked<T>(call: impl FnOnce() -> Result<T, ParquetError>) -> Result<T> {
    let reason = match caught::catch_panic(call) {
        Some(Ok(value)) => return Ok(value),
        Some(Err(error)) => {
            error.to_string().replace("Disabled feature at compile time:", "it is compressed with")
        }
        None => "it is damaged, or a column is of an unusual type".into(),
    };
    // The crate appends the bytes of any text that it cannot decode. They are the user's data, so they are cut off.
    let reason = reason.trim_start_matches("Parquet error: ").split(" Bytes: ").next().unwrap_or_default();
    Err(Invalid::new(
        format!("it cannot be read as Parquet: {}", excerpt(reason, MAX_ERROR_CHARS)),
        "Download it again if it was cut short, or save it with Snappy, Zstandard, gzip or no compression",
    ))
}

/// Whether a column is a timestamp in nanoseconds, as pandas writes. The crate returns those as plain numbers.
fn holds_nanoseconds(column: &TypePtr) -> bool {
    matches!(column.get_basic_info().logical_type_ref(), Some(LogicalType::Timestamp(time)) if time.unit == TimeUnit::NANOS)
}

/// A timestamp as text.
fn time(nanoseconds: i128) -> Value {
    Timestamp::from_nanosecond(nanoseconds)
        .map_or_else(|_| "a time out of range".into(), |time| time.to_string().into())
}

/// The approximate size of a field as text.
fn text_bytes(field: &Field) -> usize {
    match field {
        Field::Str(text) => text.len(),
        Field::Bytes(bytes) => bytes.len(),
        Field::Group(group) => group.get_column_iter().map(|(_, field)| text_bytes(field)).sum(),
        Field::ListInternal(list) => list.elements().iter().map(text_bytes).sum(),
        Field::MapInternal(map) => {
            map.entries().iter().map(|(key, field)| text_bytes(key) + text_bytes(field)).sum()
        }
        _ => size_of::<u32>(),
    }
}

/// Converts a field to JSON.
fn value(field: &Field) -> Value {
    match field {
        Field::Null => Value::Null,
        Field::Bool(flag) => (*flag).into(),
        Field::Str(text) => text.as_str().into(),
        Field::Bytes(bytes) => {
            bytes.as_utf8().map_or_else(|_| json!({BINARY_FIELD: BASE64.encode(bytes.data())}), Value::from)
        }
        Field::TimestampMillis(milliseconds) => time(i128::from(*milliseconds) * 1_000_000),
        Field::TimestampMicros(microseconds) => time(i128::from(*microseconds) * 1_000),
        // All the structs of a column have the same keys, so each has nulls for the keys that only other rows use.
        Field::Group(group) => {
            let filled = group.get_column_iter().filter(|(_, field)| **field != Field::Null);
            filled.map(|(name, field)| (name.clone(), value(field))).collect()
        }
        Field::ListInternal(list) => list.elements().iter().map(value).collect(),
        Field::MapInternal(map) => {
            map.entries().iter().map(|(key, field)| (as_written(&value(key)), value(field))).collect()
        }
        // The conversion goes through the shortest decimal form, or 0.7 would become 0.699999988.
        Field::Float(float) => float.to_string().parse::<f64>().ok().into(),
        Field::Double(float) => (*float).into(),
        number_or_date => {
            let text = number_or_date.to_string();
            text.parse().map_or(Value::String(text), Value::Number)
        }
    }
}
