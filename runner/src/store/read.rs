//! Reads a run folder into its summary.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use loadline_shared::base::text::Invalid;
use loadline_shared::log::event::Event;
use loadline_shared::log::record::Record;
use loadline_shared::plan::Plan;
use loadline_shared::summary::Summary;
use loadline_view::live::Timeline;
use serde::de::DeserializeOwned;

use super::plan::read_saved_plan;
use super::{EVENTS, PLAN, REQUESTS};
use crate::error::{Error, Result};

/// The limit on a line, which leaves room for the gaps of the longest reply that can be asked for.
const MAX_LINE_BYTES: u64 = 256 << 20;
const DAMAGED_REMEDY: &str = "The file is damaged; restore it, or remove that line";

/// Reads a whole run, which may have been killed or may still be going.
pub fn read_run(folder: &Path) -> Result<(Plan, Summary)> {
    let mut reader = RunReader::open(folder)?;
    reader.read_on(None)?;
    if reader.summary.ended.is_some() {
        // The run may have ended during the first read, which would then have missed its last records.
        reader.read_on(None)?;
    }
    Ok((reader.plan, reader.summary))
}

/// Passes the first `count` records of a run to `take`, until that fails. A run that is still going may have more.
pub(super) fn each_record(
    folder: &Path,
    count: u64,
    mut take: impl FnMut(Record) -> Result<()>,
) -> Result<()> {
    let (mut lines, mut left, mut taken) = (JsonLines::open(folder, REQUESTS)?, count, Ok(()));
    lines.fold(lines.length()?, |record| {
        if left > 0 && taken.is_ok() {
            (left, taken) = (left - 1, take(record));
        }
        Ok(())
    })?;
    taken
}

/// Reads a run folder as it grows, whichever process writes it.
pub struct RunReader {
    pub plan: Plan,
    pub summary: Summary,
    events: JsonLines,
    requests: JsonLines,
}

impl RunReader {
    /// Opens the folder, and reads only its plan.
    pub fn open(folder: &Path) -> Result<Self> {
        let (requests, events) = (JsonLines::open(folder, REQUESTS)?, JsonLines::open(folder, EVENTS)?);
        let plan = Plan::unchecked(read_saved_plan(&folder.join(PLAN))?);
        Ok(Self { summary: Summary::new(&plan), plan, events, requests })
    }

    /// Opens the folder, and reads its events but not its records. That is quick, and tells the run's status.
    pub fn with_events(folder: &Path) -> Result<Self> {
        let mut reader = Self::open(folder)?;
        reader.read_events(None)?;
        Ok(reader)
    }

    /// Reads what has been written since the last call.
    pub fn read_on(&mut self, mut timeline: Option<&mut Timeline>) -> Result<()> {
        // The length of the records is taken first, so that the events which are read next cover every one of those
        // records.
        let records = self.requests.length()?;
        self.read_events(timeline.as_deref_mut())?;
        self.requests.fold(records, |record| {
            timeline.iter_mut().for_each(|timeline| timeline.add_record(&record));
            self.summary.add_record(&record)
        })?;
        self.summary.is_torn = self.requests.bytes < records;
        timeline.into_iter().for_each(Timeline::catch_up);
        Ok(())
    }

    fn read_events(&mut self, mut timeline: Option<&mut Timeline>) -> Result<()> {
        self.events.fold(self.events.length()?, |event: Event| {
            event.check()?;
            timeline.iter_mut().for_each(|timeline| timeline.add_event(&event));
            self.summary.add_event(&event)
        })
    }
}

/// A JSON Lines file that may still be growing, and how much of it has been read.
struct JsonLines {
    name: String,
    file: File,
    /// The number of bytes that have been read.
    bytes: u64,
    /// The number of complete lines in those bytes.
    lines: u64,
}

impl JsonLines {
    fn open(folder: &Path, name: &str) -> Result<Self> {
        let path = folder.join(name);
        let file = File::open(&path).map_err(|error| {
            let remedy = format!("Name a run's folder, which has {PLAN}, {REQUESTS} and {EVENTS}");
            match folder.is_file() {
                true => Error::bad_input(format!("{} is a file, not a folder", folder.display()), &remedy),
                false => Error::bad_input(error, &remedy).at(path.display()),
            }
        })?;
        Ok(Self { name: path.display().to_string(), file, bytes: 0, lines: 0 })
    }

    fn unreadable(&self, error: io::Error) -> Error {
        Error::bad_input(error, "Check the file").at(&self.name)
    }

    fn length(&self) -> Result<u64> {
        self.file.metadata().map(|file| file.len()).map_err(|error| self.unreadable(error))
    }

    /// Parses the unread lines up to byte `until`, and passes each to `add`.
    fn fold<T: DeserializeOwned>(
        &mut self,
        until: u64,
        mut add: impl FnMut(T) -> Result<(), Invalid>,
    ) -> Result<()> {
        (&self.file).seek(SeekFrom::Start(self.bytes)).map_err(|error| self.unreadable(error))?;
        let mut reader = BufReader::new((&self.file).take(until.saturating_sub(self.bytes)));
        let mut line = Vec::new();
        loop {
            line.clear();
            let read = reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line);
            let length = read.map_err(|error| self.unreadable(error))? as u64;
            let is_whole = line.ends_with(b"\n");
            let added = match length {
                0 => return Ok(()),
                MAX_LINE_BYTES => Err(Error::bad_input("it is over 256 MiB", DAMAGED_REMEDY)),
                _ if line.trim_ascii().is_empty() => Ok(()),
                _ => match serde_json::from_slice(&line) {
                    Ok(item) => add(item).map_err(Error::from),
                    // An incomplete last line is no error: the writer is still writing it, or was killed there. A
                    // power cut may leave zeros.
                    Err(_) if !is_whole => return Ok(()),
                    Err(error) => Err(Error::bad_input(error, DAMAGED_REMEDY)),
                },
            };
            added.map_err(|error| error.at(format_args!("{}, line {}", self.name, self.lines + 1)))?;
            (self.bytes, self.lines) = (self.bytes + length, self.lines + u64::from(is_whole));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use loadline_shared::log::record::Record;

    use super::*;

    #[test]
    fn a_follower_gets_each_line_once_wherever_the_writer_pauses() {
        let record = |id| Record {
            id,
            class: "é".into(),
            ttft: Some(std::time::Duration::from_micros(1500)),
            ..Record::default()
        };
        let text: String = (0..2).map(|id| serde_json::to_string(&record(id)).unwrap() + "\n").collect();
        let folder = tempfile::tempdir().unwrap();
        let mut file = File::create(folder.path().join(REQUESTS)).unwrap();
        let (mut lines, mut read) = (JsonLines::open(folder.path(), REQUESTS).unwrap(), Vec::<Record>::new());
        for byte in text.bytes() {
            file.write_all(&[byte]).unwrap();
            let push = |record| {
                read.push(record);
                Ok(())
            };
            lines.fold(lines.length().unwrap(), push).unwrap();
        }
        assert_eq!((read, lines.lines), (vec![record(0), record(1)], 2));
    }
}
