//! Collects what was left out or changed while a file was read, for the warnings about that file.

use std::rc::Rc;

use loadline_shared::analysis::warning::files::{FieldScope, FileWarning, RowChange};
use loadline_shared::log::workload_info::WorkloadInfo;
use loadline_view::words::warning::files;

use super::row::{Position, Row, holds_nothing};

/// The limit on the unused field names that are listed. A file with more has data in its field names.
const MAX_UNUSED_NAMES: usize = 50;

/// What was left out, changed or not used in one file.
#[derive(Debug, Default)]
pub struct Notes {
    changes: Vec<Change>,
    /// The non-empty fields that are not used, each with its scope.
    unused: Vec<(FieldScope, String)>,
    has_more_unused: bool,
    /// The line of a table's header, if there is text above the header.
    pub header_below: Option<u64>,
    /// The name and the unit of each column, if a table has a row of units under its header.
    pub units: Vec<(Rc<str>, String)>,
}

/// One kind of change, with where it was first made and how often.
#[derive(Debug)]
struct Change {
    change: RowChange,
    first: Position,
    count: u64,
}

impl Notes {
    /// Notes a change to the row at `position`.
    pub fn add(&mut self, change: RowChange, position: Position) {
        match self.changes.iter_mut().find(|known| known.change == change) {
            Some(known) => known.count += 1,
            None => self.changes.push(Change { change, first: position, count: 1 }),
        }
    }

    /// Notes a field as unused.
    pub fn add_unused(&mut self, scope: FieldScope, name: &str) {
        if self.unused.iter().any(|(known_scope, known)| *known_scope == scope && known == name) {
            return;
        }
        match self.unused.len() {
            MAX_UNUSED_NAMES => self.has_more_unused = true,
            _ => self.unused.push((scope, name.into())),
        }
    }

    /// Notes every field that has not been taken out of `row` as unused.
    pub fn add_remaining_as_unused(&mut self, scope: FieldScope, row: &Row) {
        row.fields
            .iter()
            .filter(|(_, value)| !holds_nothing(value))
            .for_each(|(name, _)| self.add_unused(scope, name));
    }

    /// Adds a line about the file and its warnings to `workload_info`. `contents` describes what the file holds.
    pub fn report(self, path: &str, contents: &str, workload_info: &mut WorkloadInfo) {
        let title =
            self.header_below.map(|line| format!("; the lines above the header on line {line} are skipped"));
        workload_info.files.push(format!(
            "{}: {contents}{}",
            files::short_name(path),
            title.unwrap_or_default()
        ));
        for Change { change, first, count } in self.changes {
            workload_info
                .warnings
                .push(files::text(path, FileWarning::Rows { change, count, first: first.to_string() }));
        }
        if !self.unused.is_empty() {
            let warning = FileWarning::UnusedFields { fields: self.unused, has_more: self.has_more_unused };
            workload_info.warnings.push(files::text(path, warning));
        }
    }
}
