//! What was done with a file's rows on the way, and the warnings that tell the user.

use std::rc::Rc;

use loadline_shared::base::format::number;
use loadline_shared::base::text::excerpt;
use loadline_shared::log::briefing::Briefing;
use loadline_shared::log::warning::Warning;
use loadline_shared::plan::file_name;
use serde_json::Value;

use super::row::{Position, Row, is_blank};

/// A file with more names of unused fields than this has data in its names.
const MOST_UNUSED: usize = 50;

#[derive(Debug, Default)]
pub struct Notes {
    /// What was done, the first place where it was done, and how often.
    done: Vec<(&'static str, Position, u64)>,
    /// The fields that hold something and are not used: the field that each lies within, and its name.
    unused: Vec<(&'static str, String)>,
    has_more_unused: bool,
    /// The line of a table's header, if anything stands above it.
    pub header_below: Option<u64>,
    /// Each column's name and unit, if a row of units stands under a table's header.
    pub units: Vec<(Rc<str>, String)>,
}

impl Notes {
    pub fn add(&mut self, what: &'static str, position: Position) {
        match self.done.iter_mut().find(|note| note.0 == what) {
            Some(note) => note.2 += 1,
            None => self.done.push((what, position, 1)),
        }
    }

    /// Notes a field as unused. `within` is empty for a row's own, and else the field that holds it.
    pub fn add_unused(&mut self, within: &'static str, name: &str) {
        if self.unused.iter().any(|known| known.0 == within && known.1 == name) {
            return;
        }
        match self.unused.len() {
            MOST_UNUSED => self.has_more_unused = true,
            _ => self.unused.push((within, name.into())),
        }
    }

    /// Notes as unused all the fields that have not been taken out of `row`.
    pub fn add_rest(&mut self, within: &'static str, row: &Row) {
        let holds_nothing = |value: &Value| is_blank(value) || value.as_array().is_some_and(Vec::is_empty);
        row.fields
            .iter()
            .filter(|(_, value)| !holds_nothing(value))
            .for_each(|(name, _)| self.add_unused(within, name));
    }

    /// Tells `briefing` what the file `holds`, and what was done.
    pub fn tell(self, path: &str, holds: &str, briefing: &mut Briefing) {
        const REMEDY: &str = "The figures are for what was sent, which --dry-run shows.";
        let name = excerpt(file_name(path), 80);
        let title = self
            .header_below
            .map(|line| format!("; what stands above the header on line {line} is not read"));
        briefing.files.push(format!("{name}: {holds}{}", title.unwrap_or_default()));
        briefing.warnings.extend(self.done.iter().map(|&(what, first, count)| {
            let often =
                if count == 1 { "at".into() } else { format!("{} times, first at", number(count as f64)) };
            Warning::new("file_rows", &format!("{name}: {what} ({often} {first})."), REMEDY)
        }));
        let unused = self.unused_in_words();
        briefing
            .warnings
            .extend(unused.map(|words| Warning::new("unused_fields", &format!("{name}: {words}."), REMEDY)));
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
