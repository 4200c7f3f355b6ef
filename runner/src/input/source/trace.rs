//! Reads a trace in any format, from a file or from a folder of files.

mod plain;

use std::path::Path;

use loadline_shared::analysis::warning::files::FieldScope;
use loadline_shared::base::format::{clock, count, number};
use loadline_shared::base::text::Invalid;
use loadline_shared::load::workload::{BLOCK_TOKENS, History, ReplyLength, Trace, TraceEntry, Turn};
use loadline_shared::log::workload_info::WorkloadInfo;
use loadline_shared::plan::{Plan, check_data_size};
use loadline_wire::prompt::Prompt;

use self::plain::PlainRows;
use super::agents::{self, RecordedRequest, Recording};
use super::messages::Division;
use super::shape::RowParser;
use super::stored::StoredRow;
use super::{HeaderRules, Notes, Result, Row, add_each_row, extension};
use super::{row_lengths, text_rows};
use crate::input::digest::Digest;
use crate::input::tokenizer::Estimator;

/// The prompt of each entry of a trace, for the entries that give text in place of a length.
#[derive(Debug, Default)]
pub struct TraceTexts(Vec<Option<Box<StoredRow>>>);

impl TraceTexts {
    pub fn prompt(&self, entry: usize) -> Option<Prompt> {
        Some(self.0.get(entry)?.as_ref()?.prompt())
    }
}

/// The rows that have been read, in the format that the first one showed.
enum Rows {
    Plain(PlainRows),
    OfAgents(Box<dyn agents::Reader>),
}

/// The entries of a trace, each with any text.
struct Requests {
    entries: Vec<TraceEntry>,
    texts: Vec<Option<Box<StoredRow>>>,
    block_tokens: u32,
}

/// Reads the rows that give a prompt in place of an input length, in the same way as a dataset's rows.
struct Prompts<'a, 'b> {
    plan: &'a Plan,
    parser: RowParser<'a>,
    estimator: &'a mut Estimator<'b>,
}

/// Reads a trace. Returns its entries and their text, and describes the file in `workload_info`.
pub fn read(
    path: &str,
    plan: &Plan,
    estimator: &mut Estimator<'_>,
    workload_info: &mut WorkloadInfo,
) -> Result<(Trace, TraceTexts)> {
    let parser =
        RowParser { api: plan.api(), prompt_field: None, division: Division::Whole, answer_field: None };
    let header = HeaderRules {
        fits: &|names| plain::fits(parser, names),
        missing_fields_error: &plain::missing_fields_error,
        allows_plain_text: false,
    };
    let (mut prompts, mut rows, mut notes) = (Prompts { plan, parser, estimator }, None, Notes::default());
    let mut take = |row: Row, notes: &mut Notes| {
        let rows = match &mut rows {
            Some(rows) => rows,
            None => rows.insert(match agents::reader_for(&row) {
                Some(reader) => Rows::OfAgents(reader),
                None => Rows::Plain(PlainRows::new(&row, notes)?),
            }),
        };
        match rows {
            Rows::Plain(rows) => rows.add(row, &mut prompts, notes),
            Rows::OfAgents(reader) => reader.add(row, notes),
        }
    };
    for file in files(path).map_err(|invalid| invalid.at(path))? {
        add_each_row(&file, &header, &mut notes, &mut take).map_err(|invalid| invalid.at(&file))?;
    }
    let requests = rows.map(|rows| match rows {
        Rows::Plain(rows) => rows.finish(&mut notes),
        Rows::OfAgents(reader) => Requests::of_recording(reader.finish()?, &mut prompts, &mut notes),
    });
    let no_request = || Invalid::new("it has no request", "Check that it is the right file");
    let trace = requests
        .transpose()
        .and_then(|requests| requests.and_then(Requests::into_trace).ok_or_else(no_request));
    let (trace, texts) = trace.map_err(|invalid| invalid.at(path))?;
    if trace.has_sessions() && !plan.api().generates() {
        let invalid = Invalid::new(
            "it has sessions, and this API has no conversations",
            "Use a trace of single requests",
        );
        return Err(invalid.at(path));
    }
    notes.report(path, &describe(&trace), workload_info);
    workload_info.trace_has_text = texts.0.iter().any(Option::is_some);
    workload_info.trace_digest = Some(digest(&trace, &texts));
    Ok((trace, texts))
}

/// `path` itself, or if it is a folder, the JSON files in it by their names.
fn files(path: &str) -> Result<Vec<String>> {
    let Ok(folder) = Path::new(path).read_dir() else { return Ok(vec![path.into()]) };
    let is_json = |file: &String| matches!(&*extension(file), "json" | "jsonl");
    let mut files: Vec<String> =
        folder.flatten().map(|file| file.path().to_string_lossy().into()).filter(is_json).collect();
    files.sort();
    check_data_size(files.iter().flat_map(std::fs::metadata).map(|file| file.len()).sum())?;
    match files.is_empty() {
        true => Err(Invalid::new(
            "it is a folder without JSON files",
            "Name a trace’s file, or a folder of .json or .jsonl files",
        )),
        false => Ok(files),
    }
}

impl Prompts<'_, '_> {
    fn read(
        &mut self,
        row: Row,
        output_tokens: Option<u32>,
        notes: &mut Notes,
    ) -> Result<(Turn, Box<StoredRow>)> {
        let parsed_row = self.parser.shape(row, notes)?;
        if parsed_row.model.is_some() {
            notes.add_unused(FieldScope::Body, "model");
        }
        text_rows::check(self.plan.api(), &parsed_row)?;
        if parsed_row.quantity.is_some() {
            return Err(Invalid::new(
                "the row has a list of texts",
                "Give one text in each row of a trace, or use --data",
            ));
        }
        if parsed_row.dataset_turns.len() != 1 {
            let cause =
                if parsed_row.dataset_turns.is_empty() { "has a blank prompt" } else { "is a conversation" };
            return Err(Invalid::new(format!("the row {cause}"), "Give one request in each row of a trace"));
        }
        let lengths = row_lengths::lengths(&parsed_row, self.plan.api(), self.estimator)[0];
        let output_tokens = match (output_tokens, lengths.output) {
            (Some(tokens), _) | (None, ReplyLength::Given(tokens) | ReplyLength::Recorded(tokens)) => tokens,
            (None, ReplyLength::Unknown) => {
                return Err(Invalid::new("the request has no output length", "Give it as output_tokens"));
            }
        };
        Ok((Turn { input_tokens: lengths.input_tokens, output_tokens }, Box::new(StoredRow::new(parsed_row))))
    }
}

impl Requests {
    fn of_recording(
        Recording { mut requests, block_tokens }: Recording,
        prompts: &mut Prompts<'_, '_>,
        notes: &mut Notes,
    ) -> Result<Self> {
        let text = |request: &mut RecordedRequest| {
            let Some(row) = request.prompt.take() else { return Ok(None) };
            let (asked, text) =
                prompts.read(row, None, notes).map_err(|invalid| invalid.at(request.position))?;
            request.asked = asked;
            Ok(Some(text))
        };
        let texts = requests.iter_mut().map(text).collect::<Result<_>>()?;
        Self::linked(requests, texts, block_tokens)
    }

    /// Puts `requests` into their sessions. `texts` has one for each of them.
    fn linked(
        mut requests: Vec<RecordedRequest>,
        mut texts: Vec<Option<Box<StoredRow>>>,
        block_tokens: u32,
    ) -> Result<Self> {
        for (request, text) in requests.iter_mut().zip(&texts) {
            let shares = request
                .waits
                .iter()
                .filter_map(|wait| Some(text.as_ref()?.share_in(texts[wait.on].as_ref()?)));
            request.repeated_tokens =
                (shares.fold(0.0, f64::max) * f64::from(request.asked.input_tokens)) as u32;
        }
        let linked = agents::link(&mut requests)?.into_iter();
        let (entries, texts) = linked.map(|(index, entry)| (entry, texts[index].take())).unzip();
        Ok(Self { entries, texts, block_tokens })
    }

    /// Returns `None` if there are no entries.
    fn into_trace(self) -> Option<(Trace, TraceTexts)> {
        // The texts are sorted in the same way as the trace sorts its entries.
        let mut texts: Vec<_> = self.entries.iter().map(|entry| entry.at).zip(self.texts).collect();
        texts.sort_by_key(|&(at, _)| at);
        let texts = TraceTexts(texts.into_iter().map(|(_, text)| text).collect());
        Some((Trace::with_block_size(self.entries, self.block_tokens)?, texts))
    }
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
        for dependency in entry.link.iter().flat_map(|link| &link.dependencies) {
            let numbers =
                [dependency.turn.into(), dependency.trigger as u64, dependency.delay.as_millis() as u64];
            numbers.into_iter().for_each(|number| digest.add_number(number));
        }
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
    let lengths = trace.whole_lengths();
    let total = |of: fn(&Turn) -> u32| number(lengths.iter().map(of).map(f64::from).sum());
    let sessions = match trace.has_sessions() {
        true => format!("{} with ", count(trace.session_count() as u64, "session")),
        false => String::new(),
    };
    let is_addition =
        |entry: &TraceEntry| entry.link.as_ref().is_some_and(|link| link.history == History::Live);
    let additions = if entries.iter().any(is_addition) {
        "; each later turn adds to its session and the server’s replies"
    } else {
        ""
    };
    let blocks = match trace.block_tokens() {
        _ if entries.iter().all(|entry| entry.blocks.is_empty()) => String::new(),
        BLOCK_TOKENS => String::new(),
        tokens => format!("; each of its hash_ids is a block of {tokens} tokens"),
    };
    format!(
        "{sessions}{} in {}, with {} input and {} output tokens{additions}{blocks}",
        count(entries.len() as u64, "request"),
        clock(entries.last().map_or(0.0, |last| last.at.as_secs_f64())),
        total(|turn| turn.input_tokens),
        total(|turn| turn.output_tokens),
    )
}
