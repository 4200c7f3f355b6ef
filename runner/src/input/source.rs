//! Reads the user's own traffic: datasets, traces and tables of demand.
//!
//! Every file format is first read as [`Row`]s of named fields, and the rows are then read as prompts or as arrivals.
//! Anything that is left out, changed or not used becomes a warning.

mod agents;
mod answer;
mod blocks;
mod choices;
mod code_fence;
mod contents;
mod dataset;
mod demand;
mod json;
mod messages;
mod notes;
mod number;
mod parquet;
mod row;
mod settings;
mod shape;
mod table;
#[cfg(test)]
mod tests;
mod time_unit;
mod times;
mod tool_messages;
mod trace;

use std::path::Path;

use loadline_shared::base::text::Invalid;

use self::contents::Contents;
pub use self::dataset::{Dataset, read as read_dataset};
pub use self::demand::read as read_demand;
use self::notes::Notes;
use self::row::{Position, Row};
use self::table::{HeaderRules, Table};
pub use self::trace::{TraceTexts, read as read_trace};
use crate::os::text_file::{self, Lines};

const MAX_ROW_BYTES: usize = 32 << 20;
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
    match contents::read(Path::new(path))? {
        Contents::Parquet(bytes) => parquet::each_row(bytes, notes, &mut take),
        Contents::Text(bytes) => {
            let text = text_file::decoded(&bytes, SAVE_AS)?;
            each_row_of_text(&text, &extension(path), header, notes, &mut take)
        }
    }
}

/// Detects the format of a text, and passes each row to `take`. A line of plain text is a row with only a `prompt`.
fn each_row_of_text(
    text: &str,
    extension: &str,
    header: &HeaderRules<'_>,
    notes: &mut Notes,
    take: RowHandler<'_>,
) -> Result<()> {
    refuse_failed_download(text, extension)?;
    let is_json = |format: &str| matches!(format, "json" | "jsonl" | "ndjson");
    let is_table = |format: &str| matches!(format, "csv" | "tsv");
    let may_have_prose =
        is_json(extension) || is_table(extension) || extension == "md" || !header.allows_plain_text;
    let fenced = code_fence::find(text, may_have_prose, notes);
    let (text, language) = fenced.as_ref().map_or((text, ""), |fenced| (&fenced.text, &fenced.language));
    let must_be_table = is_table(extension) || is_table(language) || !header.allows_plain_text;
    if text.trim().is_empty() {
        Err(Invalid::new("it is empty", "Check that it is the right file"))
    } else if is_json(extension) || is_json(language) || json::looks_like_json(text) {
        json::each_row(text, notes, take)
    } else if let Some(table) = Table::find(text, header, must_be_table)? {
        table.each_row(notes, take)
    } else {
        let mut lines = Lines::new(text);
        for line in text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty()) {
            let position = Position::Line(lines.of(line));
            check_size(line.len(), position)?;
            take(Row::of(position, line.into())?, notes)?;
        }
        Ok(())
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
