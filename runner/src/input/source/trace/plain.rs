//! Reads traces that have a plain row for each request: Azure's, Mooncake's, Bailian's, BurstGPT's, AIPerf's, and
//! loadline's own `requests.jsonl`. They differ mostly in their field names.

use loadline_shared::analysis::warning::files::{FieldScope, RowChange};
use loadline_shared::base::text::Invalid;
use loadline_shared::load::workload::{BLOCK_TOKENS, TraceEntry, Turn};
use loadline_shared::plan::Plan;
use std::time::Duration;

use super::{Prompts, Requests};
use crate::input::source::agents::mooncake::{self, Place};
use crate::input::source::agents::{self, RecordedRequest};
use crate::input::source::row::{Position, as_written, matches_any, quoted_names};
use crate::input::source::shape::{self, RowParser};
use crate::input::source::stored::StoredRow;
use crate::input::source::time_unit::{Convention, RUN_LOG_TIME_FIELD, TimeField};
use crate::input::source::{Notes, Result, Row, blocks};

/// The fields that may hold the input length.
const INPUT_LENGTH_FIELDS: [&str; 8] = [
    "planned_input_tokens",
    "ContextTokens",
    "input_length",
    "Request tokens",
    "input_tokens",
    "prompt_tokens",
    "prompt_tokens_count",
    "input_tokens_count",
];
/// The fields that may hold the output length. A dataset's names for it are tried after these.
const TRACE_OUTPUT_FIELDS: [&str; 6] = [
    "GeneratedTokens",
    "output_length",
    "Response tokens",
    "output_tokens",
    "completion_tokens",
    "max_tokens",
];
const BAILIAN_BLOCK_TOKENS: u32 = 16;

/// Whether a table with these column `names` is a trace.
pub fn fits(parser: RowParser<'_>, names: &[&str]) -> bool {
    let has = |wanted: &[&str]| names.iter().any(|name| matches_any(name, wanted));
    let has_lengths = (has(&INPUT_LENGTH_FIELDS) || parser.finds_prompt(names))
        && (has(&TRACE_OUTPUT_FIELDS) || has(&shape::OUTPUT_LENGTH_FIELDS));
    has_lengths && (TimeField::find(names).is_some() || mooncake::may_have_sessions(names))
}

/// The error for a row or a header that has these field names, and lacks a time or a length.
pub fn missing_fields_error(names: &[&str]) -> Invalid {
    let remedy = format!(
        "The line has {}. A trace is Azure’s, Mooncake’s, Bailian’s, BurstGPT’s, WEKA’s, Dynamo’s or a run’s requests.jsonl, or has \
         timestamp_s, input_tokens or a prompt, and output_tokens",
        quoted_names(names.iter().copied())
    );
    Invalid::new("a request’s time, input length or output length is missing", remedy)
}

/// The error for a row that lacks a value, because the field is either blank or absent.
fn missing(row: &Row, has_field: bool, what: &str) -> Invalid {
    match has_field {
        true => Invalid::new(format!("the request’s {what} is blank"), "Fill it in, or remove the row"),
        false => missing_fields_error(&row.names().collect::<Vec<_>>()),
    }
}

/// The format of a trace, as its first row shows it.
struct Format {
    /// The field of the times. A trace of sessions need not have one.
    time: Option<TimeField>,
    convention: Convention,
    usual_block_tokens: u32,
    /// Whether the trace is the `requests.jsonl` of a run.
    is_run_log: bool,
}

impl Format {
    fn of(row: &Row, notes: &Notes) -> Result<Self> {
        let names: Vec<&str> = row.names().collect();
        let mut time = TimeField::find(&names);
        match &mut time {
            Some(time) => time.adopt_unit(notes)?,
            None if mooncake::may_have_sessions(&names) => {}
            None => return Err(missing_fields_error(&names)),
        }
        let is_bailian = row.has(&["chat_id"]) && row.has(&["parent_chat_id"]);
        let convention = if is_bailian || row.has(&["Request tokens"]) {
            Convention::Seconds
        } else if row.has(&["input_length", "output_length", "text_input", "payload"]) {
            Convention::Milliseconds { is_mooncake: row.has(&["hash_ids"]) }
        } else {
            Convention::Unknown
        };
        let usual_block_tokens = if is_bailian { BAILIAN_BLOCK_TOKENS } else { BLOCK_TOKENS };
        let is_run_log = time.as_ref().is_some_and(|time| time.name == RUN_LOG_TIME_FIELD);
        Ok(Self { is_run_log, time, convention, usual_block_tokens })
    }
}

/// The rows that have been read, in the file's order. The entries get their times at the end.
pub struct PlainRows {
    format: Format,
    entries: Vec<TraceEntry>,
    texts: Vec<Option<Box<StoredRow>>>,
    /// The time of each row. Only a row of a session may have none, which is blank.
    times: Vec<(Position, String)>,
    /// The place of each row among the others, up to the last row that has one.
    places: Vec<Place>,
}

impl PlainRows {
    /// No rows yet, of a trace that begins with this `row`.
    pub fn new(row: &Row, notes: &Notes) -> Result<Self> {
        let format = Format::of(row, notes)?;
        Ok(Self { format, entries: Vec::new(), texts: Vec::new(), times: Vec::new(), places: Vec::new() })
    }

    pub fn add(&mut self, mut row: Row, prompts: &mut Prompts<'_, '_>, notes: &mut Notes) -> Result<()> {
        let (plan, position, is_run_log) = (prompts.plan, row.position, self.format.is_run_log);
        let is_of_session = mooncake::may_have_sessions(&row.names().collect::<Vec<_>>());
        let time_field: Vec<&str> = self.format.time.iter().map(|time| &*time.name).collect();
        let time = match row.take(&time_field)? {
            Some((_, time)) => as_written(&time).trim().into(),
            None if is_of_session => String::new(),
            None => return Err(missing(&row, row.has(&time_field), "time")),
        };
        // An attempt that was retried is skipped, so that each request is replayed once.
        if is_run_log && row.take(&["retry_in_ms"])?.is_some() {
            return Ok(());
        }
        // A failed request did not receive the output that it asked for, so its `max_tokens` is used.
        if is_run_log && row.take(&["outcome"])?.is_some_and(|(_, outcome)| outcome != "ok") {
            row.take(&["output_tokens"])?;
        }
        let mut input_tokens = row.take_tokens(&INPUT_LENGTH_FIELDS)?;
        let mut output_tokens = row.take_tokens(&TRACE_OUTPUT_FIELDS)?;
        if output_tokens.is_none() && input_tokens.is_some() {
            output_tokens = row.take_tokens(&shape::OUTPUT_LENGTH_FIELDS)?;
        }
        let mut output_tokens = if plan.api().generates() { output_tokens } else { Some(1) };
        if is_of_session {
            // Other requests may wait for this one, so it is sent even if it had no input or no output.
            [input_tokens, output_tokens] = [input_tokens, output_tokens].map(|tokens| Some(tokens?.max(1)));
            self.places.resize_with(self.entries.len(), Place::default);
            self.places.push(Place::take(&mut row)?);
        } else if input_tokens == Some(0) || output_tokens == Some(0) {
            notes.add(RowChange::FailedRequest, position);
            return Ok(());
        }
        let class = class(&mut row, plan)?;
        let (asked, blocks, text) = match input_tokens {
            Some(input_tokens) => {
                let has_field = || row.has(&TRACE_OUTPUT_FIELDS) || row.has(&shape::OUTPUT_LENGTH_FIELDS);
                let output_tokens =
                    output_tokens.ok_or_else(|| missing(&row, has_field(), "output length"))?;
                let blocks = match is_run_log {
                    true => blocks_of_conversation(&mut row, input_tokens)?,
                    false => blocks::take_ids(&mut row)?,
                };
                // The other fields of a run's log are measurements, so they are not reported as unused.
                if !is_run_log {
                    notes.add_remaining_as_unused(FieldScope::Row, &row);
                }
                (Turn { input_tokens, output_tokens }, blocks, None)
            }
            None if !shape::has_body(&row)
                && !prompts.parser.finds_prompt(&row.names().collect::<Vec<_>>()) =>
            {
                return Err(missing(&row, row.has(&INPUT_LENGTH_FIELDS), "input length"));
            }
            None => {
                let (asked, text) = prompts.read(row, output_tokens, notes)?;
                (asked, Box::default(), Some(text))
            }
        };
        self.entries.push(TraceEntry { at: Duration::ZERO, asked, class, blocks, link: None });
        self.texts.push(text);
        self.times.push((position, time));
        Ok(())
    }

    /// Converts the times, and puts the rows of sessions together.
    pub fn finish(self, notes: &mut Notes) -> Result<Requests> {
        let Self { format, mut entries, texts, times, mut places } = self;
        let block_tokens = blocks::block_size(&entries, format.usual_block_tokens, |index| times[index].0)?;
        let has_time: Vec<bool> = times.iter().map(|(_, time)| !time.is_empty()).collect();
        let positions: Vec<Position> = times.iter().map(|&(position, _)| position).collect();
        let is_run_log = format.is_run_log;
        let mut given =
            format.seconds(times, block_tokens, places.iter().any(Place::has_wait), notes)?.into_iter();
        let seconds =
            has_time.iter().map(|&has_time| has_time.then(|| given.next()).flatten().unwrap_or(0.0));
        if places.is_empty() {
            let mut latest = 0.0;
            for ((entry, position), seconds) in entries.iter_mut().zip(positions).zip(seconds) {
                entry.at = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
                // A run's log is in the order in which requests ended, so disorder is normal there.
                if seconds < latest && !is_run_log {
                    notes.add(RowChange::OutOfOrder, position);
                }
                latest = seconds;
            }
            return Ok(Requests { entries, texts, block_tokens });
        }
        places.resize_with(entries.len(), Place::default);
        let recorded = |((entry, position), at): ((TraceEntry, Position), f64)| RecordedRequest {
            blocks: entry.blocks,
            class: entry.class,
            ..RecordedRequest::new(position, at, entry.asked)
        };
        let mut requests: Vec<RecordedRequest> =
            entries.into_iter().zip(positions).zip(seconds).map(recorded).collect();
        for (place, (&has_time, text)) in places.iter_mut().zip(has_time.iter().zip(&texts)) {
            (place.has_time, place.has_text) = (has_time, text.is_some());
        }
        mooncake::connect(&mut requests, &places, block_tokens)?;
        Requests::linked(requests, texts, block_tokens)
    }
}

impl Format {
    /// The seconds after the earliest of each of the `times` that is not blank.
    fn seconds(
        self,
        mut times: Vec<(Position, String)>,
        block_tokens: u32,
        has_waits: bool,
        notes: &mut Notes,
    ) -> Result<Vec<f64>> {
        times.retain(|(_, time)| !time.is_empty());
        let Some(mut field) = self.time.filter(|_| !times.is_empty()) else { return Ok(Vec::new()) };
        let convention = match self.convention {
            // Only AIPerf and Dynamo write waits, and their times are milliseconds, even with a fraction.
            Convention::Milliseconds { .. } if has_waits => {
                field.assume_milliseconds();
                self.convention
            }
            Convention::Milliseconds { .. } if block_tokens != BLOCK_TOKENS => {
                Convention::Milliseconds { is_mooncake: false }
            }
            convention => convention,
        };
        field.seconds(&times, convention, notes)
    }
}

/// Takes out the row's class, as an index into the plan's classes. A plan with one class ignores the field.
fn class(row: &mut Row, plan: &Plan) -> Result<Option<u8>> {
    if plan.classes.len() == 1 {
        return Ok(None);
    }
    let Some((_, name)) = row.take(&["class"])? else { return Ok(None) };
    let (name, names) = (as_written(&name), || plan.classes.iter().map(|class| class.name.as_str()));
    match names().position(|known| known == name) {
        Some(index) => Ok(Some(index as u8)),
        None => Err(Invalid::value(
            &name,
            "a class of the plan",
            format!("Add it, or use one of {}", quoted_names(names())),
        )),
    }
}

/// Block ids for a row of a run's log, made so that the turns of one conversation share a prefix.
fn blocks_of_conversation(row: &mut Row, input_tokens: u32) -> Result<Box<[u64]>> {
    let Some(((_, step), (_, conversation))) = row.take(&["step"])?.zip(row.take(&["conversation"])?) else {
        return Ok(Box::default());
    };
    Ok(agents::blocks_of(&format!("{step} {conversation}"), input_tokens.div_ceil(BLOCK_TOKENS)))
}
