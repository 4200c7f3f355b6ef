//! Reading a plan file, and folding a run folder into its summary.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use loadline_shared::plan::Plan;
use loadline_shared::summary::Summary;
use loadline_shared::text::Invalid;
use serde::de::DeserializeOwned;

use super::{EVENTS, PLAN, REQUESTS};
use crate::exit::{Error, Result};

const LARGEST_PLAN: u64 = 1 << 20;
/// Room for the gaps of the longest reply that can be asked for.
const LONGEST_LINE: u64 = 256 << 20;
const UNDAMAGED: &str = "The file is damaged; restore it, or remove that line";

pub fn read_plan(path: &Path) -> Result<Plan> {
    let read = || -> Result<Plan> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(LARGEST_PLAN + 1).read_to_end(&mut bytes))
            .map_err(|error| Error::bad_input(error, "Check the path of the plan"))?;
        if bytes.len() as u64 > LARGEST_PLAN {
            return Err(Error::bad_input("it is over 1 MiB", "A plan is a short TOML file"));
        }
        match encoding_rs::UTF_8.decode(&bytes) {
            (text, _, false) => Ok(Plan::from_toml(&text)?),
            _ => Err(Error::bad_input("it is not Unicode text", "Save it as UTF-8")),
        }
    };
    read().map_err(|error| error.at(path.display()))
}

/// The run may have been killed, or may still be going.
pub fn read_run(folder: &Path) -> Result<(Plan, Summary)> {
    // The records are taken as far as they go now, so that the events read next cover them.
    let requests = Lines::open(folder, REQUESTS)?;
    let events = Lines::open(folder, EVENTS)?;
    let plan = read_plan(&folder.join(PLAN))?;
    let mut summary = Summary::new(&plan);
    events.fold(|event| summary.add_event(&event))?;
    requests.fold(|record| summary.add_record(&record))?;
    Ok((plan, summary))
}

struct Lines {
    name: String,
    reader: BufReader<io::Take<File>>,
}

impl Lines {
    fn open(folder: &Path, name: &str) -> Result<Self> {
        let path = folder.join(name);
        let reader = File::open(&path).and_then(|file| Ok((file.metadata()?.len(), file)));
        let (length, file) = reader.map_err(|error| {
            let remedy = format!("Name a run's folder, which has {PLAN}, {REQUESTS} and {EVENTS}");
            Error::bad_input(error, &remedy).at(path.display())
        })?;
        Ok(Self { name: path.display().to_string(), reader: BufReader::new(file.take(length)) })
    }

    fn fold<T: DeserializeOwned>(
        mut self,
        mut add: impl FnMut(T) -> std::result::Result<(), Invalid>,
    ) -> Result<()> {
        let mut line = Vec::new();
        for number in 1u64.. {
            line.clear();
            let added = match self.reader.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line) {
                Ok(0) => break,
                Ok(length) if length as u64 == LONGEST_LINE => {
                    Err(Error::bad_input("it is over 256 MiB", UNDAMAGED))
                }
                Ok(_) if line.trim_ascii().is_empty() => Ok(()),
                Ok(_) => match serde_json::from_slice(&line) {
                    Ok(item) => add(item).map_err(Error::from),
                    // The writer was cut off in its last line.
                    Err(error) if error.is_eof() && !line.ends_with(b"\n") => Ok(()),
                    Err(error) => Err(Error::bad_input(error, UNDAMAGED)),
                },
                Err(error) => Err(Error::bad_input(error, "Check the file")),
            };
            added.map_err(|error| error.at(format_args!("{}, line {number}", self.name)))?;
        }
        Ok(())
    }
}
