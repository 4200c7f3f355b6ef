//! The table of steps, in aligned columns.

use std::io::Write;

use loadline_shared::report::Report;
use loadline_shared::table::Table;
use tabwriter::{Alignment, TabWriter};

pub fn steps(report: &Report) -> String {
    let (heads, rows) = Table::steps(report).text();
    let (names, units): (Vec<String>, Vec<String>) = heads.into_iter().unzip();
    let lines: String =
        [names, units].into_iter().chain(rows).map(|cells| cells.join("\t") + "\t\n").collect();

    let mut table = TabWriter::new(Vec::new()).alignment(Alignment::Right).minwidth(0).padding(1);
    let written = table.write_all(lines.as_bytes()).ok().and_then(|()| table.into_inner().ok());
    let text = String::from_utf8(written.unwrap_or_default()).unwrap_or_default();
    text.lines().map(str::trim_end).collect::<Vec<_>>().join("\n")
}
