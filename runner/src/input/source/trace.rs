//! Reads traces: Azure's, Mooncake's, Bailian's, BurstGPT's, AIPerf's, and loadline's own `requests.jsonl`. They
//! differ mostly in their field names.

use std::time::Duration;

use loadline_shared::analysis::warning::files::{FieldScope, RowChange};
use loadline_shared::base::draw::{Key, Purpose};
use loadline_shared::base::format::{clock, count, number};
use loadline_shared::base::text::Invalid;
use loadline_shared::load::workload::{BLOCK_TOKENS, ReplyLength, Trace, TraceEntry, Turn};
use loadline_shared::log::workload_info::WorkloadInfo;
use loadline_shared::plan::Plan;
use loadline_wire::prompt::Prompt;
use rand::Rng;

use super::dataset::{self, StoredRow};
use super::row::{Position, as_written, matches_any, quoted_names};
use super::shape::{self, RowParser};
use super::time_unit::{Convention, RUN_LOG_TIME_FIELD, TimeField};
use super::{HeaderRules, Notes, Result, Row, blocks, each_row};
use crate::input::digest::Digest;
use crate::input::tokenizer::Estimator;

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

/// The prompt of each entry of a trace, for the entries that give text in place of a length.
#[derive(Debug, Default)]
pub struct TraceTexts(Vec<Option<Box<StoredRow>>>);

impl TraceTexts {
    pub fn prompt(&self, entry: usize) -> Option<Prompt> {
        Some(self.0.get(entry)?.as_ref()?.prompt(0))
    }
}

/// The error for a row or a header that has these field names, and lacks a time or a length.
fn missing_fields_error(names: &[&str]) -> Invalid {
    let remedy = format!(
        "The line has {}. A trace is Azure’s, Mooncake’s, Bailian’s, BurstGPT’s or a run’s requests.jsonl, or has \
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

/// Reads a trace. Returns its entries and their text, and describes the file in `workload_info`.
pub fn read(
    path: &str,
    plan: &Plan,
    estimator: &mut Estimator<'_>,
    workload_info: &mut WorkloadInfo,
) -> Result<(Trace, TraceTexts)> {
    let parser =
        RowParser { api: plan.api(), prompt_field: None, divides_messages: false, answer_field: None };
    let fits = |names: &[&str]| {
        let has = |wanted: &[&str]| names.iter().any(|name| matches_any(name, wanted));
        let has_lengths = (has(&INPUT_LENGTH_FIELDS) || parser.finds_prompt(names))
            && (has(&TRACE_OUTPUT_FIELDS) || has(&shape::OUTPUT_LENGTH_FIELDS));
        has_lengths && TimeField::find(names).is_some()
    };
    let header =
        HeaderRules { fits: &fits, missing_fields_error: &missing_fields_error, allows_plain_text: false };
    let mut builder = TraceBuilder {
        plan,
        parser,
        format: None,
        entries: Vec::new(),
        texts: Vec::new(),
        times: Vec::new(),
    };
    let in_file = |invalid: Invalid| invalid.at(path);
    let mut notes =
        each_row(path, &header, &mut |row, notes| builder.add(row, estimator, notes)).map_err(in_file)?;
    let (trace, texts) = builder.finish(&mut notes).map_err(in_file)?;
    notes.report(path, &describe(&trace), workload_info);
    workload_info.trace_has_text = texts.0.iter().any(Option::is_some);
    workload_info.trace_digest = Some(digest(&trace, &texts));
    Ok((trace, texts))
}

/// The format of a trace, as its first row shows it.
struct Format {
    time: TimeField,
    convention: Convention,
    usual_block_tokens: u32,
    /// Whether the trace is the `requests.jsonl` of a run.
    is_run_log: bool,
}

impl Format {
    fn of(row: &Row, notes: &Notes) -> Result<Self> {
        let names: Vec<&str> = row.names().collect();
        let mut time = TimeField::find(&names).ok_or_else(|| missing_fields_error(&names))?;
        time.adopt_unit(notes)?;
        let is_bailian = row.has(&["chat_id"]) && row.has(&["parent_chat_id"]);
        let convention = if is_bailian || row.has(&["Request tokens"]) {
            Convention::Seconds
        } else if row.has(&["input_length", "output_length", "text_input", "payload"]) {
            Convention::Milliseconds { is_mooncake: row.has(&["hash_ids"]) }
        } else {
            Convention::Unknown
        };
        let usual_block_tokens = if is_bailian { BAILIAN_BLOCK_TOKENS } else { BLOCK_TOKENS };
        Ok(Self { is_run_log: time.name == RUN_LOG_TIME_FIELD, time, convention, usual_block_tokens })
    }
}

/// The rows that have been read, in the file's order. The entries get their times at the end.
struct TraceBuilder<'a> {
    plan: &'a Plan,
    parser: RowParser<'a>,
    format: Option<Format>,
    entries: Vec<TraceEntry>,
    texts: Vec<Option<Box<StoredRow>>>,
    times: Vec<(Position, String)>,
}

impl TraceBuilder<'_> {
    fn add(&mut self, mut row: Row, estimator: &mut Estimator<'_>, notes: &mut Notes) -> Result<()> {
        let format = match &self.format {
            Some(format) => format,
            None => self.format.insert(Format::of(&row, notes)?),
        };
        let (position, time_field, is_run_log) = (row.position, [&*format.time.name], format.is_run_log);
        let (_, time) = row.take(&time_field)?.ok_or_else(|| missing(&row, row.has(&time_field), "time"))?;
        // An attempt that was retried is skipped, so that each request is replayed once.
        if is_run_log && row.take(&["retry_in_ms"])?.is_some() {
            return Ok(());
        }
        // A failed request did not receive the output that it asked for, so its `max_tokens` is used.
        if is_run_log && row.take(&["outcome"])?.is_some_and(|(_, outcome)| outcome != "ok") {
            row.take(&["output_tokens"])?;
        }
        let input_tokens = row.take_tokens(&INPUT_LENGTH_FIELDS)?;
        let mut output_tokens = row.take_tokens(&TRACE_OUTPUT_FIELDS)?;
        if output_tokens.is_none() && input_tokens.is_some() {
            output_tokens = row.take_tokens(&shape::OUTPUT_LENGTH_FIELDS)?;
        }
        let output_tokens = if self.plan.api().generates() { output_tokens } else { Some(1) };
        if input_tokens == Some(0) || output_tokens == Some(0) {
            notes.add(RowChange::FailedRequest, position);
            return Ok(());
        }
        let class = class(&mut row, self.plan)?;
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
            None => {
                let (asked, text) = self.read_prompt(row, output_tokens, estimator, notes)?;
                (asked, Box::default(), Some(Box::new(text)))
            }
        };
        self.entries.push(TraceEntry { at: Duration::ZERO, asked, class, blocks });
        self.texts.push(text);
        self.times.push((position, as_written(&time).trim().into()));
        Ok(())
    }

    /// Reads a row that gives a prompt in place of an input length, in the same way as a dataset's row.
    fn read_prompt(
        &self,
        row: Row,
        output_tokens: Option<u32>,
        estimator: &mut Estimator<'_>,
        notes: &mut Notes,
    ) -> Result<(Turn, StoredRow)> {
        if !shape::has_body(&row) && !self.parser.finds_prompt(&row.names().collect::<Vec<_>>()) {
            return Err(missing(&row, row.has(&INPUT_LENGTH_FIELDS), "input length"));
        }
        let parsed_row = self.parser.shape(row, notes)?;
        if parsed_row.model.is_some() {
            notes.add_unused(FieldScope::Body, "model");
        }
        dataset::check(self.plan, &parsed_row)?;
        if parsed_row.dataset_turns.len() != 1 {
            let cause =
                if parsed_row.dataset_turns.is_empty() { "has a blank prompt" } else { "is a conversation" };
            return Err(Invalid::new(format!("the row {cause}"), "Give one request in each row of a trace"));
        }
        let lengths = dataset::lengths(&parsed_row, true, estimator)[0];
        let output_tokens = match (output_tokens, lengths.output) {
            (Some(tokens), _) | (None, ReplyLength::Given(tokens) | ReplyLength::Recorded(tokens)) => tokens,
            (None, ReplyLength::Unknown) => {
                return Err(Invalid::new("the request has no output length", "Give it as output_tokens"));
            }
        };
        Ok((Turn { input_tokens: lengths.input_tokens, output_tokens }, StoredRow::new(parsed_row)))
    }

    /// Converts the times, and builds the trace.
    fn finish(self, notes: &mut Notes) -> Result<(Trace, TraceTexts)> {
        let Self { format, mut entries, texts, times, .. } = self;
        let no_request = || Invalid::new("it has no request", "Check that it is the right file");
        let format = format.ok_or_else(no_request)?;
        let block_tokens = blocks::block_size(&entries, format.usual_block_tokens, |index| times[index].0)?;
        let convention = match format.convention {
            Convention::Milliseconds { .. } if block_tokens != BLOCK_TOKENS => {
                Convention::Milliseconds { is_mooncake: false }
            }
            convention => convention,
        };
        let mut latest = 0.0;
        let all_seconds = format.time.seconds(&times, convention, notes)?;
        for ((entry, (position, _)), seconds) in entries.iter_mut().zip(times).zip(all_seconds) {
            entry.at = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
            // A run's log is in the order in which requests ended, so disorder is normal there.
            if seconds < latest && !format.is_run_log {
                notes.add(RowChange::OutOfOrder, position);
            }
            latest = seconds;
        }
        // The texts are sorted in the same way as the trace sorts its entries.
        let mut texts: Vec<_> = entries.iter().map(|entry| entry.at).zip(texts).collect();
        texts.sort_by_key(|&(at, _)| at);
        let texts = TraceTexts(texts.into_iter().map(|(_, text)| text).collect());
        Ok((Trace::with_block_size(entries, block_tokens).ok_or_else(no_request)?, texts))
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
    let key = Key::new(0).with_text(&format!("{step} {conversation}"));
    Ok(key.rng(Purpose::Text, 0).random_iter().take(input_tokens.div_ceil(BLOCK_TOKENS) as usize).collect())
}

/// The digest of a trace. Times are rounded to milliseconds, so that their unit in the file makes no difference.
fn digest(trace: &Trace, texts: &TraceTexts) -> String {
    let mut digest = Digest::default();
    digest.add_number(trace.block_tokens().into());
    for (entry, text) in trace.entries().iter().zip(&texts.0) {
        let milliseconds = (entry.at.as_secs_f64() * 1e3).round() as u64;
        let class = entry.class.map_or(u64::MAX, u64::from);
        let numbers = [milliseconds, class, entry.asked.output_tokens.into(), entry.blocks.len() as u64];
        numbers.iter().chain(&entry.blocks).for_each(|&number| digest.add_number(number));
        match text {
            Some(text) => text.add_to(&mut digest),
            None => digest.add_number(entry.asked.input_tokens.into()),
        }
    }
    digest.into_hex()
}

/// A summary of the trace for the user.
fn describe(trace: &Trace) -> String {
    let entries = trace.entries();
    let total = |of: fn(Turn) -> u32| number(entries.iter().map(|entry| f64::from(of(entry.asked))).sum());
    let blocks = match trace.block_tokens() {
        BLOCK_TOKENS => String::new(),
        tokens => format!("; each of its hash_ids is a block of {tokens} tokens"),
    };
    format!(
        "{} in {}, with {} input and {} output tokens{blocks}",
        count(entries.len() as u64, "request"),
        clock(entries.last().map_or(0.0, |last| last.at.as_secs_f64())),
        total(|turn| turn.input_tokens),
        total(|turn| turn.output_tokens),
    )
}
