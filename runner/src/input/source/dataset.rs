//! A dataset in memory: the turns of each row, ready to be sent, and their lengths.

use loadline_shared::analysis::warning::files::{FileWarning, RowChange};
use loadline_shared::base::format::count;
use loadline_shared::base::text::Invalid;
use loadline_shared::load::workload::{DatasetLengths, History, ReplyLength, RowTurn};
use loadline_shared::log::workload_info::WorkloadInfo;
use loadline_shared::plan::{Class, MAX_TURNS, Plan};
use loadline_view::words::warning::files;
use loadline_wire::prompt::{self, Prompt};
use serde_json::{Map, Value};

use super::answer::{AnswerField, RowAnswer};
use super::choices::Convention;
use super::messages::{DatasetTurn, Division};
use super::shape::{ParsedRow, RowParser};
use super::{HeaderRules, Notes, Result, Row, each_row};
use crate::input::digest::Digest;
use crate::input::expectation::Answer;
use crate::input::tokenizer::Estimator;

/// The rows of one class's `--data` file.
#[derive(Debug, Default)]
pub struct Dataset {
    rows: Vec<StoredRow>,
    /// The answer of each row. It is empty unless the class is graded by answers.
    answers: Vec<Answer>,
}

/// A row stored as JSON text, which takes a fraction of the memory of parsed values.
#[derive(Debug)]
pub(super) struct StoredRow {
    turns: Box<[Box<str>]>,
    fields: Option<Box<str>>,
}

impl StoredRow {
    pub fn new(parsed_row: ParsedRow) -> Self {
        let json = |turn: DatasetTurn| Value::from(turn.messages).to_string().into();
        let fields =
            (!parsed_row.fields.is_empty()).then(|| Value::from(parsed_row.fields).to_string().into());
        Self { turns: parsed_row.dataset_turns.into_iter().map(json).collect(), fields }
    }

    /// The messages that one turn adds, with the row's settings.
    pub fn prompt(&self, turn: usize) -> Prompt {
        const VALID_JSON: &str = "it was written from a value that had been read";
        Prompt {
            messages: serde_json::from_str(&self.turns[turn]).expect(VALID_JSON),
            fields: self
                .fields
                .as_deref()
                .map(serde_json::from_str)
                .transpose()
                .expect(VALID_JSON)
                .unwrap_or_default(),
            ..Prompt::default()
        }
    }

    /// The share of the row's first turn with which that of `other` begins too.
    pub fn share_in(&self, other: &Self) -> f64 {
        let [own, other] = [self, other].map(|row| prompt::flattened(&row.prompt(0).messages));
        let common = own.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
        common as f64 / own.len().max(1) as f64
    }

    pub fn add_to(&self, digest: &mut Digest) {
        digest.add_number(self.turns.len() as u64);
        self.turns.iter().for_each(|turn| digest.add_text(turn));
        digest.add_text(self.fields.as_deref().unwrap_or_default());
    }
}

impl Dataset {
    /// The messages that one turn of a row adds, with the row's settings.
    pub fn prompt(&self, row: usize, turn: usize) -> Prompt {
        self.rows[row].prompt(turn)
    }

    /// The right answer to the last turn of a row, if the file gives answers.
    pub fn answer(&self, row: usize) -> Option<&Answer> {
        self.answers.get(row)
    }

    /// Whether any row has a setting that passes the `test`.
    pub fn has_settings(&self, test: impl Fn(&Map<String, Value>) -> bool) -> bool {
        self.rows.iter().any(|row| row.fields.is_some() && test(&row.prompt(0).fields))
    }
}

/// Reads the dataset of `class`. Returns its text and its lengths, and describes the file in `workload_info`.
pub fn read(
    path: &str,
    plan: &Plan,
    class: &Class,
    estimator: &mut Estimator<'_>,
    workload_info: &mut WorkloadInfo,
) -> Result<(Dataset, DatasetLengths)> {
    let (mut dataset, mut outline, mut first_model) = (Dataset::default(), DatasetLengths::new(), None);
    let prompt_field = class.prompt_field.as_deref();
    let answer_field = AnswerField::of(class);
    let mut convention = Convention::default();
    let division = match class.turns {
        None => Division::Whole,
        Some(_) if plan.inferred.turns.contains_key(&class.name) => Division::AtAnswers,
        Some(_) => Division::AtCalls,
    };
    let parser = RowParser { api: plan.api(), prompt_field, division, answer_field };
    let mut digest = Digest::default();
    let mut take = |row: Row, notes: &mut Notes| {
        let position = row.position;
        let mut parsed_row = parser.shape(row, notes)?;
        if parsed_row.dataset_turns.is_empty() {
            notes.add(RowChange::NoPrompt, position);
            return Ok(());
        }
        check(plan, &parsed_row)?;
        if answer_field.is_some() {
            let Some(RowAnswer { answer, meanings, .. }) = parsed_row.answer.take() else {
                notes.add(RowChange::NoAnswer, position);
                return Ok(());
            };
            digest.add_text(&answer.text().unwrap_or_default());
            convention.add(dataset.answers.len(), position, meanings);
            dataset.answers.push(answer);
            // A graded reply must be free to be longer than a recorded one.
            parsed_row.dataset_turns.iter_mut().for_each(|turn| turn.reply = None);
        }
        if let Some(model) = parsed_row.model.take() {
            let sent = class.model.as_deref().or(plan.named_model()).map(Value::from);
            if model != *first_model.get_or_insert(sent.unwrap_or(model.clone())) {
                notes.add(RowChange::ModelReplaced, position);
            }
        }
        outline.push(lengths(&parsed_row, plan.api().generates(), estimator));
        for turn in &parsed_row.dataset_turns {
            digest.add_number(turn.output_tokens.unwrap_or(0).into());
            digest.add_text(&turn.reply.as_ref().map(Value::to_string).unwrap_or_default());
        }
        let stored = StoredRow::new(parsed_row);
        stored.add_to(&mut digest);
        dataset.rows.push(stored);
        Ok(())
    };
    let header = HeaderRules {
        fits: &|names| parser.finds_prompt(names),
        missing_fields_error: &|names| parser.missing_fields_error(names),
        allows_plain_text: true,
    };
    let notes = each_row(path, &header, &mut take).map_err(|invalid| invalid.at(path))?;
    convention.apply(&mut dataset.answers).map_err(|invalid| invalid.at(path))?;
    if outline.is_empty() {
        let cause = format!("it has no row with a prompt{}", answer_field.map_or("", |_| " and an answer"));
        return Err(Invalid::new(cause, "Check that it is the right file").at(path));
    }
    notes.report(path, &describe(&outline), workload_info);
    workload_info.data_digests.insert(class.name.clone(), digest.into_hex());
    workload_info
        .warnings
        .extend(sorted(&outline).filter(|_| !class.is_shuffled()).map(|warning| files::text(path, warning)));
    Ok((dataset, outline))
}

/// Refuses a row that the plan's API cannot send.
pub(super) fn check(plan: &Plan, parsed_row: &ParsedRow) -> Result<()> {
    let (api, mut messages) = (plan.api(), parsed_row.dataset_turns.iter().flat_map(|turn| &turn.messages));
    if !api.has_messages() && (parsed_row.fields.contains_key("tools") || !messages.all(prompt::is_plain)) {
        Err(Invalid::new(
            format!("the row has images or tools, which the {api} API does not take"),
            "Use --api chat",
        ))
    } else if parsed_row.dataset_turns.len() > 1 && !api.generates() {
        Err(Invalid::new(
            "the row is a conversation, and an embedding has no reply",
            "Give one text in each row",
        ))
    } else if parsed_row.dataset_turns.len() > MAX_TURNS as usize {
        Err(Invalid::new(format!("the row has over {MAX_TURNS} turns"), "Shorten it, or remove it"))
    } else {
        Ok(())
    }
}

/// The input and output lengths of each turn of a row. The row must have a turn.
pub(super) fn lengths(
    parsed_row: &ParsedRow,
    generates: bool,
    estimator: &mut Estimator<'_>,
) -> Vec<RowTurn> {
    let tools = parsed_row.fields.get("tools").map_or(0, |tools| estimator.tokens(&tools.to_string()));
    let mut tokens = |message: &Value| {
        let functions = prompt::items(&message["tool_calls"]).map(|call| &call["function"]);
        let calls = functions.flat_map(|function| [&function["name"], &function["arguments"]]);
        let thinking = prompt::items(&message[prompt::THINKING_BLOCKS]).map(|block| &block["thinking"]);
        let reasoning = thinking.chain(message.get("reasoning_content").or(message.get("reasoning")));
        let texts =
            prompt::texts(&message["content"]).chain(calls.chain(reasoning).filter_map(Value::as_str));
        texts.map(|text| estimator.tokens(text)).sum::<u32>()
    };
    let turn = |turn: &DatasetTurn| RowTurn {
        input_tokens: turn.messages.iter().map(&mut tokens).sum::<u32>().max(1),
        output: match (turn.output_tokens, turn.reply.as_ref().map(&mut tokens)) {
            _ if !generates => ReplyLength::Unknown,
            (Some(given), _) => ReplyLength::Given(given),
            (None, Some(recorded @ 1..)) => ReplyLength::Recorded(recorded),
            (None, _) => ReplyLength::Unknown,
        },
        history: if turn.has_recorded_reply { History::Recorded } else { History::Live },
        is_tool_result: turn.has_recorded_reply
            && turn.messages.last().is_some_and(|last| last["role"] == "tool"),
    };
    let mut turns: Vec<RowTurn> = parsed_row.dataset_turns.iter().map(turn).collect();
    turns[0].input_tokens += tools;
    turns
}

fn mean_input(rows: &[Vec<RowTurn>]) -> f64 {
    let turns = || rows.iter().flatten();
    turns().map(|turn| f64::from(turn.input_tokens)).sum::<f64>() / turns().count() as f64
}

/// A summary of the dataset for the user.
fn describe(outline: &DatasetLengths) -> String {
    let turns = || outline.iter().flatten();
    let given = turns().filter(|turn| matches!(turn.output, ReplyLength::Given(_))).count();
    let recorded = turns().filter(|turn| matches!(turn.output, ReplyLength::Recorded(_))).count();
    let rows = match turns().count() {
        prompts if prompts == outline.len() => count(prompts as u64, "prompt"),
        turns => {
            format!("{} with {}", count(outline.len() as u64, "conversation"), count(turns as u64, "turn"))
        }
    };
    let lengths = [(given, "the file"), (recorded, "the recorded reply")];
    let lengths = lengths.iter().filter(|&&(turns, _)| turns > 0).map(|(turns, source)| {
        format!("; for {}, the reply’s length comes from {source}", count(*turns as u64, "request"))
    });
    let mean = count(mean_input(outline).round() as u64, "token");
    format!("{rows} of about {mean}{}", lengths.collect::<String>())
}

/// A warning if the file looks sorted by length. Each step starts at the top of the file, so a longer step would get
/// different lengths.
fn sorted(outline: &DatasetLengths) -> Option<FileWarning> {
    const MIN_ROWS_COMPARED: usize = 50;
    let top = outline.get(..outline.len() / 10).filter(|top| top.len() >= MIN_ROWS_COMPARED)?;
    let (top, all) = (mean_input(top).round(), mean_input(outline).round());
    (top > all * 2.0 || top < all / 2.0).then_some(FileWarning::Sorted { top_tokens: top, all_tokens: all })
}
