//! Users' own traffic: datasets and traces. Every format is read as [`Row`]s of named fields, and
//! those as prompts or as arrivals. What is left out or changed on the way is noted.

mod dataset;
mod dialogue;
mod json;
mod number;
mod row;
mod shape;
mod table;
#[cfg(test)]
mod tests;
mod times;
mod trace;

use std::path::Path;

use loadline_shared::format::number;
use loadline_shared::plan::{LARGEST_DATA, file_name};
use loadline_shared::text::{Invalid, excerpt};
use loadline_shared::warning::Warning;
use loadline_shared::workload::Briefing;

pub use self::dataset::{Dataset, read as read_dataset};
use self::row::{Position, Row};
use self::table::{Header, Table};
pub use self::trace::read as read_trace;
use crate::text_file::{self, Lines};

const LARGEST_ROW: usize = 32 << 20;

type Result<T> = std::result::Result<T, Invalid>;

/// What a reader does with each row.
type Take<'a> = &'a mut dyn FnMut(Row, &mut Notes) -> Result<()>;

/// What was done with some of a file's rows.
#[derive(Debug, Default)]
struct Notes {
    /// Each with the first place where it was done, and how often.
    done: Vec<(&'static str, Position, u64)>,
    /// The line of a table's header, if anything stands above it.
    header_below: Option<u64>,
}

impl Notes {
    fn add(&mut self, what: &'static str, position: Position) {
        match self.done.iter_mut().find(|note| note.0 == what) {
            Some(note) => note.2 += 1,
            None => self.done.push((what, position, 1)),
        }
    }

    /// Tells `briefing` what the file `holds`, and what was done.
    fn tell(self, path: &str, holds: &str, briefing: &mut Briefing) {
        let name = excerpt(file_name(path), 80);
        let title = self
            .header_below
            .map(|line| format!("; what stands above the header on line {line} is not read"));
        briefing.files.push(format!("{name}: {holds}{}", title.unwrap_or_default()));
        briefing.warnings.extend(self.done.into_iter().map(|(what, first, count)| {
            let often =
                if count == 1 { "at".into() } else { format!("{} times, first at", number(count as f64)) };
            let seen = format!("{name}: {what} ({often} {first}).");
            Warning::new("file_rows", &seen, "The figures are for what was sent, which --dry-run shows.")
        }));
    }
}

fn check_size(row: &str, position: Position) -> Result<()> {
    if row.len() > LARGEST_ROW {
        return Err(Invalid::new("the row is over 32 MiB", "Shorten it, or remove it").at(position));
    }
    Ok(())
}

/// Hands each row of a file to `take`. A line of plain text is a row with only a `prompt`.
fn each_row(path: &str, header: &Header<'_>, take: Take<'_>) -> Result<Notes> {
    let bytes = text_file::bytes(Path::new(path), LARGEST_DATA >> 20, "Use a part of it")?;
    let text = text_file::decoded(&bytes, "Save it in UTF-8, as JSON Lines, JSON, CSV, TSV or plain text")?;
    let extension = Path::new(path).extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let mut notes = Notes::default();
    let mut take = |row: Row, notes: &mut Notes| {
        let position = row.position;
        take(row, notes).map_err(|invalid| invalid.at(position))
    };
    if text.trim().is_empty() {
        return Err(Invalid::new("it is empty", "Check that it is the right file"));
    } else if matches!(&*extension, "json" | "jsonl" | "ndjson") || json::opens(&text) {
        json::each_row(&text, &mut notes, &mut take)?;
    } else if let Some(table) = Table::find(&text, header, matches!(&*extension, "csv" | "tsv"))? {
        table.each_row(&mut notes, &mut take)?;
    } else {
        let mut lines = Lines::new(&text);
        for line in text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty()) {
            let position = Position::line(lines.of(line));
            check_size(line, position)?;
            take(Row::of(position, line.into())?, &mut notes)?;
        }
    }
    Ok(notes)
}
