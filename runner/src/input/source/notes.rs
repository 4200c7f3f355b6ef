//! Collects what was left out or changed while a file was read, for the warnings about that file.

use std::rc::Rc;

use loadline_shared::base::format::number;
use loadline_shared::base::text::excerpt;
use loadline_shared::log::warning::WarningText;
use loadline_shared::log::workload_info::WorkloadInfo;
use loadline_shared::plan::file_name;
use serde_json::Value;

use super::row::{Position, Row, is_blank};

/// The limit on the unused field names that are listed. A file with more has data in its field names.
const MAX_UNUSED_NAMES: usize = 50;

/// What was left out, changed or not used in one file.
#[derive(Debug, Default)]
pub struct Notes {
    /// What was done, the first place where it was done, and how often.
    done: Vec<(&'static str, Position, u64)>,
    /// The non-empty fields that are not used, each as the field that contains it and its name.
    unused: Vec<(&'static str, String)>,
    has_more_unused: bool,
    /// The line of a table's header, if there is text above the header.
    pub header_below: Option<u64>,
    /// The name and the unit of each column, if a table has a row of units under its header.
    pub units: Vec<(Rc<str>, String)>,
}

impl Notes {
    pub fn add(&mut self, what: &'static str, position: Position) {
        match self.done.iter_mut().find(|note| note.0 == what) {
            Some(note) => note.2 += 1,
            None => self.done.push((what, position, 1)),
        }
    }

    /// Notes a field as unused. `within` names the field that contains it, and is empty for a top-level field.
    pub fn add_unused(&mut self, within: &'static str, name: &str) {
        if self.unused.iter().any(|known| known.0 == within && known.1 == name) {
            return;
        }
        match self.unused.len() {
            MAX_UNUSED_NAMES => self.has_more_unused = true,
            _ => self.unused.push((within, name.into())),
        }
    }

    /// Notes every field that has not been taken out of `row` as unused.
    pub fn add_remaining_as_unused(&mut self, within: &'static str, row: &Row) {
        let holds_nothing = |value: &Value| is_blank(value) || value.as_array().is_some_and(Vec::is_empty);
        row.fields
            .iter()
            .filter(|(_, value)| !holds_nothing(value))
            .for_each(|(name, _)| self.add_unused(within, name));
    }

    /// Tells `workload_info` what the file `holds`, and what was done.
    pub fn tell(self, path: &str, holds: &str, workload_info: &mut WorkloadInfo) {
        const REMEDY: &str = "The figures are for what was sent, which --dry-run shows.";
        let name = excerpt(file_name(path), 80);
        let title = self
            .header_below
            .map(|line| format!("; what stands above the header on line {line} is not read"));
        workload_info.files.push(format!("{name}: {holds}{}", title.unwrap_or_default()));
        workload_info.warnings.extend(self.done.iter().map(|&(what, first, count)| {
            let often =
                if count == 1 { "at".into() } else { format!("{} times, first at", number(count as f64)) };
            WarningText::new("file_rows", &format!("{name}: {what} ({often} {first})."), REMEDY)
        }));
        let unused = self.unused_in_words();
        workload_info.warnings.extend(
            unused.map(|words| WarningText::new("unused_fields", &format!("{name}: {words}."), REMEDY)),
        );
    }

    fn unused_in_words(&self) -> Option<String> {
        let describe = |(within, name): &(&str, String)| {
            let name =
                if name.is_empty() { "(no name)".into() } else { format!("\"{}\"", excerpt(name, 40)) };
            if within.is_empty() { name } else { format!("{name} in {within}") }
        };
        let mut names: Vec<String> = self.unused.iter().map(describe).collect();
        names.extend(self.has_more_unused.then(|| "and more".into()));
        match &names[..] {
            [] => None,
            [name] => Some(format!("the field {name} is not used")),
            _ => Some(format!("these fields are not used: {}", names.join(", "))),
        }
    }
}
