//! Reads CSV and TSV: finds the header and the separator, and checks that no quote swallows other cells.

use std::borrow::Cow;
use std::rc::Rc;

use csv::{ByteRecord, ReaderBuilder, StringRecord};
use loadline_shared::analysis::warning::files::RowChange;
use loadline_shared::base::text::Invalid;

use super::row::{Position, Row, matches_any, names_match, quoted_names};
use super::{Notes, Portions, Result, RowHandler, check_size, time_unit};
use crate::os::text_file::Lines;

const SEPARATORS: [char; 4] = [',', ';', '\t', '|'];
/// The separator of a one-column table, whose commas are text. A file that contains this character was already
/// refused.
const NO_SEPARATOR: char = '\0';
const LINE_ENDS: [char; 2] = ['\n', '\r'];
/// The limit on the non-blank lines above the header.
const MAX_LINES_ABOVE_HEADER: usize = 30;
const MAX_HEADER_BYTES: usize = 1 << 20;
/// A quote that stays open for longer than this is taken for a stray one, so a portion may end after it.
const MAX_OPEN_QUOTE_BYTES: usize = 1 << 20;
const TOTALS: [&str; 4] = ["total", "totals", "grand total", "sum"];
const COUNT_UNITS: [&str; 5] = ["tokens", "token", "tok", "toks", "count"];

/// Describes the header that a dataset's reader or a trace's reader looks for.
pub struct HeaderRules<'a> {
    /// Whether a line with these names is the header.
    pub fits: &'a dyn Fn(&[&str]) -> bool,
    /// Whether a file without a header may be read as a prompt on each line.
    pub allows_plain_text: bool,
    /// Makes the error for a table without a header, from the names in its most likely line.
    pub missing_fields_error: &'a dyn Fn(&[&str]) -> Invalid,
}

/// A table whose header has been found.
pub struct Table {
    /// The byte offset of the header.
    start: usize,
    /// The line number of the header.
    line: u64,
    /// Whether there is text above the header.
    has_title: bool,
    separator: char,
    /// The names of the columns. It is empty until the header has been read as a row.
    names: Vec<Rc<str>>,
    /// Whether a row with cells has been read under the header.
    has_rows: bool,
}

fn reader(separator: char) -> ReaderBuilder {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator as u8).has_headers(false).flexible(true);
    builder
}

fn cells(builder: &ReaderBuilder, line: &str) -> StringRecord {
    builder.from_reader(line.as_bytes()).records().flatten().next().unwrap_or_default()
}

fn is_empty(text: &str) -> bool {
    text.chars().all(|c| c.is_whitespace() || SEPARATORS.contains(&c))
}

/// The number of cells that are not blank.
fn filled_cells(cells: &StringRecord) -> usize {
    cells.iter().filter(|cell| !is_empty(cell)).count()
}

/// Whether a cell could be a column's name: it is neither a number nor a sentence.
fn could_be_a_name(cell: &str) -> bool {
    !cell.trim().starts_with(|c: char| c.is_ascii_digit())
        && !cell.ends_with(['.', '?', '!'])
        && cell.split_whitespace().count() <= 3
}

impl Table {
    /// Finds the header and the separator. A file that is not `must_be_table` as a table may be plain text, so it counts as a
    /// table only if its first line is a header or its header has tabs.
    pub fn find(text: &str, header: &HeaderRules<'_>, must_be_table: bool) -> Result<Option<Self>> {
        let lines = text.split(LINE_ENDS).filter(|line| !is_empty(line)).take(MAX_LINES_ABOVE_HEADER + 1);
        let mut widest: Option<(&str, StringRecord)> = None;
        for (index, line) in lines.take_while(|line| line.len() <= MAX_HEADER_BYTES).enumerate() {
            let mut splits = SEPARATORS.map(|separator| (separator, cells(&reader(separator), line)));
            splits.sort_by_key(|(_, names)| std::cmp::Reverse(names.len()));
            let fits = |(separator, names): &&(char, StringRecord)| {
                let is_terse =
                    || names.iter().all(|name| !name.trim().contains(' ') && could_be_a_name(name));
                // If an earlier line is as wide, that line may be a header with unknown names, and this one a row that
                // happens to contain a known name.
                let is_widest =
                    widest.as_ref().is_none_or(|(_, widest)| filled_cells(names) > filled_cells(widest));
                // A code fence is excluded, because it may name its language as "text".
                !line.starts_with("```")
                    && (is_widest || names.iter().all(could_be_a_name))
                    && (must_be_table
                        || (*separator == '\t' && names.len() > 1)
                        || (index == 0 && is_terse()))
                    && (header.fits)(&names.iter().collect::<Vec<_>>())
            };
            if let Some((separator, names)) = splits.iter().find(fits) {
                let start = line.as_ptr().addr() - text.as_ptr().addr();
                let separator = if names.len() > 1 { *separator } else { NO_SEPARATOR };
                let line = Lines::new(text).at(start);
                return Ok(Some(Self {
                    start,
                    line,
                    has_title: index > 0,
                    separator,
                    names: Vec::new(),
                    has_rows: false,
                }));
            }
            let [(_, names), ..] = splits;
            if widest.as_ref().is_none_or(|(_, widest)| filled_cells(&names) > filled_cells(widest)) {
                widest = Some((line, names));
            }
        }
        let (line, names) = widest.unwrap_or((text, StringRecord::new()));
        let missing_fields_error =
            || (header.missing_fields_error)(&names.iter().map(str::trim).collect::<Vec<_>>());
        if must_be_table {
            Err(missing_fields_error().at(Position::Line(Lines::new(text).of(line))))
        } else {
            Ok(None)
        }
    }

    /// Passes each row under the header to `take`.
    pub fn each_row(mut self, mut portions: Portions, notes: &mut Notes, take: RowHandler<'_>) -> Result<()> {
        notes.header_below = self.has_title.then_some(self.line);
        let mut start = self.start;
        while !portions.is_last() {
            let rows = self.whole_rows(portions.whole_lines().get(start..).unwrap_or_default());
            self.read(rows, false, notes, take)?;
            portions.advance(std::mem::take(&mut start) + rows.len())?;
        }
        self.read(&portions.text()[start..], true, notes, take)
    }

    /// `text` up to its last row, which may go on in the next portion.
    fn whole_rows<'a>(&self, text: &'a str) -> &'a str {
        let (mut records, mut record, mut last_start) =
            (reader(self.separator).from_reader(text.as_bytes()), ByteRecord::new(), 0);
        let mut start = 0;
        while records.read_byte_record(&mut record).expect("text in memory can be read") {
            // After spaces, a quote opens a cell that the `csv` crate takes for several rows. Only an even number of quotes
            // shows that no such cell is open.
            let end = records.position().byte() as usize;
            let has_open_quote =
                || memchr::memchr_iter(b'"', &text.as_bytes()[last_start..start]).count() % 2 == 1;
            if start - last_start > MAX_OPEN_QUOTE_BYTES || !has_open_quote() {
                last_start = start;
            }
            start = end;
        }
        text[..last_start].trim_end_matches(LINE_ENDS)
    }

    /// Reads the rows in `text`, which follows the rows that have been read.
    fn read(&mut self, text: &str, is_end: bool, notes: &mut Notes, take: RowHandler<'_>) -> Result<()> {
        let text = unpadded(text, self.separator);
        let (mut lines, mut record) = (Lines::from_line(&text, self.line), StringRecord::new());
        let mut records = reader(self.separator).from_reader(text.as_bytes());
        loop {
            let start = records.position().byte() as usize;
            if !records.read_record(&mut record).expect("text in memory can be read") {
                self.line = lines.at(text.len());
                return Ok(());
            }
            let (raw, rest) = text[start..].split_at(records.position().byte() as usize - start);
            let raw = raw.trim_matches(LINE_ENDS);
            let position = Position::Line(lines.of(raw));
            self.check_quotes(raw, &mut record).map_err(|invalid| invalid.at(position))?;
            check_size(raw.len(), position)?;
            let cells: Vec<&str> = record.iter().map(str::trim).collect();
            let names = &self.names;
            if names.is_empty() {
                self.names = cells.into_iter().map(Into::into).collect();
            } else if cells.len() == names.len()
                && cells.iter().zip(names).all(|(cell, name)| names_match(cell, name))
            {
                notes.add(RowChange::RepeatedHeader, position);
            } else if cells.iter().all(|cell| is_empty(cell)) || (!self.has_rows && is_markdown_rule(&cells))
            {
                continue;
            } else if !std::mem::replace(&mut self.has_rows, true) && are_units(&cells) {
                notes.add(RowChange::UnitsRow, position);
                notes.units = names.iter().cloned().zip(cells.into_iter().map(Into::into)).collect();
            } else {
                check_cells(&cells, names, is_end && is_empty(rest))
                    .map_err(|invalid| invalid.at(position))?;
                let values = cells.iter().map(|cell| cell.replace("\r\n", "\n").replace('\r', "\n").into());
                let values = values.chain(std::iter::repeat(serde_json::Value::Null));
                take(Row { position, fields: names.iter().cloned().zip(values).collect() }, notes)?;
            }
        }
    }

    /// Checks that the parsed cells reproduce the `raw` row. The `csv` crate silently drops a misplaced quote, and
    /// lets an unclosed quote take in the rest of the file.
    fn check_quotes(&self, raw: &str, record: &mut StringRecord) -> Result<()> {
        let written_back = record.iter().try_fold(raw, |rest, cell| {
            let rest = match rest.starts_with('"') {
                true => rest.strip_prefix(&format!("\"{}\"", cell.replace('"', "\"\""))),
                false => rest.strip_prefix(cell),
            }?;
            Some(rest.strip_prefix(self.separator).unwrap_or(rest))
        });
        match written_back {
            Some(_) => {}
            // With tabs or with one column, cells seldom need quoting, so a stray quote is read as text.
            None if matches!(self.separator, '\t' | NO_SEPARATOR) && !raw.contains(LINE_ENDS) => {
                *record = cells(reader(self.separator).quoting(false), raw);
            }
            None => {
                let remedy = "Put the whole cell in quotes, and double each quote within it";
                return Err(Invalid::new("a quote opens a cell and does not close it", remedy));
            }
        }
        Ok(())
    }
}

/// Whether a row is the line of dashes under the header of a Markdown table.
fn is_markdown_rule(cells: &[&str]) -> bool {
    cells.len() > 1 && cells.iter().all(|cell| cell.chars().all(|c| matches!(c, '-' | ':')))
}

/// Whether a row gives the units of its columns: it has no number and no sentence, and at least one unit.
fn are_units(cells: &[&str]) -> bool {
    let is_unit = |cell: &&str| time_unit::of_word(cell).is_some() || matches_any(cell, &COUNT_UNITS);
    let is_word = |cell: &&str| could_be_a_name(cell) && !cell.contains(|c: char| c.is_ascii_digit());
    cells.len() > 1 && cells.iter().all(is_word) && cells.iter().any(is_unit)
}

/// Refuses a row with more cells than the header, and a last row of totals.
fn check_cells(cells: &[&str], names: &[Rc<str>], is_last: bool) -> Result<()> {
    if cells.iter().skip(names.len()).any(|cell| !cell.is_empty()) {
        let header = quoted_names(names.iter().map(|name| &**name));
        let cause = format!("the row has {} cells, and the header only {header}", cells.len());
        return Err(Invalid::new(cause, "Put quotes around a cell that holds the separator"));
    }
    if is_last && cells.len() > 1 && cells.iter().any(|cell| matches_any(cell, &TOTALS)) {
        let mut others = cells.iter().filter(|cell| !matches_any(cell, &TOTALS));
        if others.all(|cell| !cell.contains(char::is_alphabetic)) {
            return Err(Invalid::new("the last row looks like a row of totals", "Remove it"));
        }
    }
    Ok(())
}

/// Removes the spaces around quoted cells, as in `1, "a, b"`, where the `csv` crate would read the quotes as text. If
/// any quote is misplaced, those spaces cannot be identified, and the text is returned unchanged.
fn unpadded(text: &str, separator: char) -> Cow<'_, str> {
    let (mut pieces, is_edge): (Vec<&str>, _) =
        (text.split('"').collect(), |c| c == separator || LINE_ENDS.contains(&c));
    let (last, mut is_padded) = (pieces.len() - 1, false);
    for (index, outside) in pieces.iter_mut().enumerate().step_by(2).filter(|(_, piece)| !piece.is_empty()) {
        let trimmed = outside.trim_matches(' ');
        let closes = index == 0 || trimmed.starts_with(is_edge) || (index == last && trimmed.is_empty());
        if !closes || !(index == last || trimmed.ends_with(is_edge) || (index == 0 && trimmed.is_empty())) {
            return text.into();
        }
        is_padded |= std::mem::replace(outside, trimmed) != trimmed;
    }
    if is_padded && last % 2 == 0 { pieces.join("\"").into() } else { text.into() }
}
