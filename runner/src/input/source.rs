//! Reads the user's own traffic: datasets, traces and tables of demand.
//!
//! Every file format is first read as [`Row`]s of named fields, and the rows are then read as prompts or as arrivals.
//! Anything that is left out, changed or not used becomes a warning.

mod agents;
mod answer;
mod audio;
mod blocks;
mod builder;
mod caught;
mod choices;
mod code_fence;
mod contents;
mod dataset;
mod demand;
mod hub;
mod json;
mod lists;
mod location;
mod media;
mod media_parts;
mod messages;
mod notes;
mod number;
mod parquet;
mod portions;
mod recordings;
mod row;
mod row_lengths;
mod settings;
mod shape;
mod spool;
mod stored;
mod table;
#[cfg(test)]
mod tests;
mod text_rows;
mod time_unit;
mod times;
mod tool_messages;
mod trace;

use std::io::Read;
use std::path::Path;

use bytes::Bytes;
use loadline_shared::base::text::Invalid;
use tempfile::SpooledData;

use self::contents::Contents;
pub use self::dataset::read as read_dataset;
pub use self::demand::read as read_demand;
pub use self::hub::Repository;
use self::notes::Notes;
use self::portions::Portions;
use self::row::{Position, Row};
pub use self::stored::Dataset;
use self::table::{HeaderRules, Table};
pub use self::trace::{TraceTexts, read as read_trace};
use crate::os::text_file;

const MAX_ROW_BYTES: usize = 32 << 20;
/// A text file is read in portions of this size. The first shows the file's format.
const PORTION_BYTES: usize = 8 << 20;
/// The limit on the lines of a text file, and on the rows of a Parquet file.
const MAX_LINES: u64 = 50_000_000;
const SAVE_AS: &str = "Save it as Parquet, or in UTF-8 as JSON Lines, JSON, CSV, TSV or plain text";

type Result<T, E = Invalid> = std::result::Result<T, E>;

/// The function that a file format's reader calls for each row.
type RowHandler<'a> = &'a mut dyn FnMut(Row, &mut Notes) -> Result<()>;

fn check_size(bytes: usize, position: Position) -> Result<()> {
    if bytes > MAX_ROW_BYTES {
        return Err(Invalid::new("the row is over 32 MiB", "Shorten it, or remove it").at(position));
    }
    Ok(())
}

/// The extension in lower case, ignoring a compression suffix: `jsonl` for `a.JSONL.gz`.
fn extension(path: &str) -> String {
    let path = path.to_lowercase();
    let inner = [".gz", ".gzip", ".zst", ".zstd"].iter().find_map(|suffix| path.strip_suffix(suffix));
    Path::new(inner.unwrap_or(&path)).extension().unwrap_or_default().to_string_lossy().into()
}

/// Passes each row of a file to `take`, whatever the file's format.
fn each_row(path: &str, header: &HeaderRules<'_>, take: RowHandler<'_>) -> Result<Notes> {
    let mut notes = Notes::default();
    add_each_row(path, header, &mut notes, take)?;
    Ok(notes)
}

/// Like [`each_row`], with `notes` that may cover several files.
fn add_each_row(path: &str, header: &HeaderRules<'_>, notes: &mut Notes, take: RowHandler<'_>) -> Result<()> {
    let mut take = |row: Row, notes: &mut Notes| {
        let position = row.position;
        take(row, notes).map_err(|invalid| invalid.at(position))
    };
    let Contents { bytes, is_parquet } = contents::read(Path::new(path))?;
    let reader: Box<dyn Read> = match bytes {
        SpooledData::InMemory(bytes) if is_parquet => {
            return parquet::each_row(Bytes::from(bytes.into_inner()), notes, &mut take);
        }
        SpooledData::OnDisk(file) if is_parquet => return parquet::each_row(file, notes, &mut take),
        SpooledData::InMemory(bytes) => Box::new(bytes),
        SpooledData::OnDisk(file) => Box::new(file),
    };
    each_row_of_text(Portions::new(reader, PORTION_BYTES)?, &extension(path), header, notes, &mut take)
}

/// Detects the format of a text by its first portion, and passes each row to `take`. A line of plain text is a row with
/// only a `prompt`.
fn each_row_of_text(
    mut portions: Portions,
    extension: &str,
    header: &HeaderRules<'_>,
    notes: &mut Notes,
    take: RowHandler<'_>,
) -> Result<()> {
    refuse_failed_download(portions.text(), extension)?;
    let is_json = |format: &str| matches!(format, "json" | "jsonl" | "ndjson");
    let is_table = |format: &str| matches!(format, "csv" | "tsv");
    let may_have_prose =
        is_json(extension) || is_table(extension) || extension == "md" || !header.allows_plain_text;
    let mut language = String::new();
    if let Some(fenced) =
        portions.is_last().then(|| code_fence::find(portions.text(), may_have_prose, notes)).flatten()
    {
        (portions, language) = (Portions::of_whole(fenced.text), fenced.language);
    }
    let must_be_table = is_table(extension) || is_table(&language) || !header.allows_plain_text;
    if portions.is_last() && portions.text().trim().is_empty() {
        Err(Invalid::new("it is empty", "Check that it is the right file"))
    } else if is_json(extension) || is_json(&language) || json::looks_like_json(portions.text()) {
        json::each_row(portions, notes, take)
    } else if let Some(table) = Table::find(portions.text(), header, must_be_table)? {
        table.each_row(portions, notes, take)
    } else {
        each_line(portions, notes, take)
    }
}

fn each_line(mut portions: Portions, notes: &mut Notes, take: RowHandler<'_>) -> Result<()> {
    loop {
        let text = portions.whole_lines();
        let mut lines = portions.lines(text);
        for line in text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty()) {
            let position = Position::Line(lines.of(line));
            check_size(line.len(), position)?;
            take(Row::of(position, line.into())?, notes)?;
        }
        if portions.is_last() {
            return Ok(());
        }
        portions.advance(text.len())?;
    }
}

/// Refuses the placeholder that a failed clone or download leaves. Its lines would otherwise be read as prompts.
fn refuse_failed_download(text: &str, extension: &str) -> Result<()> {
    text_file::refuse_lfs_pointer(text)?;
    let opening: String = text.trim_start().chars().take(60).collect();
    if opening.to_lowercase().starts_with("<!doctype html") {
        let remedy =
            "Download the raw file; on the Hugging Face hub, its link has /resolve/ in place of /blob/";
        Err(Invalid::new("it is a web page", remedy))
    } else if opening.starts_with("/annex/objects/") {
        Err(Invalid::new("it is a git-annex pointer", "Run `git annex get` on it"))
    } else if extension == "parquet" && !opening.is_empty() {
        Err(Invalid::value(
            &opening,
            "the start of a Parquet file",
            "Download it again, or rename it if it is text",
        ))
    } else {
        Ok(())
    }
}
