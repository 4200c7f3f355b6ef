//! Recognises the layouts of dataset rows, such as chat, ShareGPT, Alpaca and batch files, and extracts their turns.

use loadline_shared::analysis::warning::files::{FieldScope, RowChange};
use loadline_shared::base::text::Invalid;
use loadline_shared::load::workload::Quantity;
use loadline_shared::plan::endpoint::{Api, ApiOutput};
use loadline_wire::prompt::{self, Prompt, is_system};
use serde_json::{Map, Value};

use super::answer::{AnswerField, RowAnswer};
use super::messages::{self, DatasetTurn, Division};
use super::row::{Position, Row, as_written, is_blank, matches_any, names_match, quoted_names};
use super::settings::{self, parse_embedded_json};
use super::{Notes, Result, code_fence, lists};

/// The fields that may hold the prompt. The first one that a row fills in is used.
const PROMPT_FIELDS: [&str; 9] = [
    "messages",
    "conversations",
    "conversation",
    "instruction",
    "prompt",
    "prompts",
    "text",
    "turns",
    "text_input",
];
/// The fields that come first for speech, where an instruction or a prompt beside them describes the voice.
const SPEECH_FIELDS: [&str; 2] = ["text", "input"];
/// The fields of `PROMPT_FIELDS` that hold a list, which a table's cell stores as JSON text.
const LIST_FIELDS: [&str; 4] = ["messages", "conversations", "conversation", "turns"];
/// The fields that hold the prompt only if the row also has an answer to grade by, or one of `CONTEXT_FIELDS`.
const QUESTION_FIELDS: [&str; 4] = ["question", "input", "query", "problem"];
const CONTEXT_FIELDS: [&str; 2] = ["context", "contexts"];
/// The fields that may hold a whole request, in OpenAI's batch files and in AIPerf's.
const BODY_FIELDS: [&str; 2] = ["body", "payload"];
/// The fields that may hold extra request fields, in OpenAI's client and in AIPerf.
const EXTRA_FIELDS: [&str; 2] = ["extra_body", "extra"];
const SYSTEM_FIELDS: [&str; 3] = ["system", "system_prompt", "prefix"];
/// The fields that may hold the output length.
pub const OUTPUT_LENGTH_FIELDS: [&str; 10] = [
    "output_tokens",
    "output_length",
    "output_len",
    "output_tokens_count",
    "completion_tokens_count",
    "expected_output_len",
    "max_completion_tokens",
    "max_output_tokens",
    "max_tokens",
    "max_new_tokens",
];
/// The fields that may hold a recorded reply.
const REPLY_FIELDS: [&str; 4] = ["output", "response", "completion", "answer"];

/// Turns the rows of one file into turns and settings.
#[derive(Clone, Copy)]
pub struct RowParser<'a> {
    pub api: Api,
    /// The field that `--prompt-field` names.
    pub prompt_field: Option<&'a str>,
    /// How finely a list of chat messages is divided into turns.
    pub division: Division,
    /// The field with the right answer, if the replies are graded by one.
    pub answer_field: Option<AnswerField<'a>>,
}

/// What one row asks of a server.
#[derive(Debug, Default)]
pub struct ParsedRow {
    /// The turns, of which there are none if the row has no prompt.
    pub dataset_turns: Vec<DatasetTurn>,
    /// The settings that go into the request's body.
    pub fields: Map<String, Value>,
    /// The model that a batch file names.
    pub model: Option<Value>,
    /// The right answer to the last turn.
    pub answer: Option<RowAnswer>,
    /// The size of the row's own list of texts, or of its audio.
    pub quantity: Option<Quantity>,
    /// The words in the row's audio.
    pub spoken: Option<String>,
}

/// Whether a row has a whole request in one of its fields.
pub fn has_body(row: &Row) -> bool {
    row.fields.iter().any(|(name, value)| matches_any(name, &BODY_FIELDS) && value.is_object())
}

impl RowParser<'_> {
    /// Whether these field names include one that holds a prompt.
    pub fn finds_prompt(self, names: &[&str]) -> bool {
        let has = |wanted: &[&str]| names.iter().any(|name| matches_any(name, wanted));
        match self.prompt_field {
            Some(field) => has(&[field]),
            None => {
                has(&PROMPT_FIELDS)
                    || has(self.fields_of_api())
                    || (self.api.has_query() && lists::has_documents(names, None))
                    || (has(&QUESTION_FIELDS) && (has(&CONTEXT_FIELDS) || self.answer_field.is_some()))
            }
        }
    }

    /// The further fields that hold a text in this API.
    fn fields_of_api(self) -> &'static [&'static str] {
        if self.api.generates() { &[] } else { &lists::TEXT_FIELDS }
    }

    /// The error for a row or a header that has these field names and no prompt.
    pub fn missing_fields_error(self, names: &[&str]) -> Invalid {
        let has = quoted_names(names.iter().copied());
        if let Some(field) = self.prompt_field {
            let cause = format!("there is no field {}", quoted_names([field].into_iter()));
            return Invalid::new(cause, format!("The line has {has}. Name one of those with --prompt-field"));
        }
        let likely = names.iter().find(|name| {
            matches_any(name, &["question", "input", "query", "content", "problem", "article", "body"])
        });
        let expected = match self.api {
            api if api.has_query() => r#""query" and "documents", or "text""#,
            api if !api.generates() => r#""text" or "input""#,
            _ => r#""prompt", "text", "messages", "conversations" or "instruction""#,
        };
        let remedy = format!(
            r#"Expected {expected}; the line has {has}. Try setting --prompt-field to {}"#,
            likely.unwrap_or(&"NAME")
        );
        let remedy = match self.answer_field {
            Some(_) if likely.is_none() => {
                remedy + ". If the table has no header, add one, such as question,A,B,C,D,answer"
            }
            _ => remedy,
        };
        Invalid::new("no prompt found", remedy)
    }

    /// Reads a row, and notes its unused fields.
    pub fn shape(self, mut row: Row, notes: &mut Notes) -> Result<ParsedRow> {
        let answer = self.answer_field.map(|field| field.take(&mut row)).transpose()?.flatten();
        let body = if self.prompt_field.is_none() { take_object(&mut row, &BODY_FIELDS)? } else { None };
        // A list of messages under `input` is a request of the Responses API.
        let has_input_list =
            row.fields.iter().any(|(name, value)| names_match(name, "input") && value[0]["role"].is_string());
        let is_responses_row = body.is_none() && !row.has(&PROMPT_FIELDS) && has_input_list;
        let is_request = body.is_some();
        if let Some(body) = body {
            notes.add_remaining_as_unused(FieldScope::Row, &std::mem::replace(&mut row, body));
        }
        let (mut dataset_turns, quantity) = match self.take_list(&mut row, notes)? {
            Some(texts) if texts.is_empty() => {
                notes.add(
                    if self.api.has_query() { RowChange::NoDocuments } else { RowChange::NoPrompt },
                    row.position,
                );
                return Ok(ParsedRow::default());
            }
            Some(texts) => {
                let items = Quantity::Items(texts.len() as u32 - u32::from(self.api.has_query()));
                (
                    vec![DatasetTurn {
                        messages: Prompt::of_texts(texts).messages,
                        ..DatasetTurn::default()
                    }],
                    Some(items),
                )
            }
            None => (self.take_turns(&mut row, is_request || is_responses_row, notes)?, None),
        };
        let last_message = dataset_turns.last_mut().and_then(|turn| turn.messages.last_mut());
        if let (Some(RowAnswer { listed_choices: Some(choices), .. }), Some(message)) =
            (&answer, last_message)
        {
            prompt::append(message, choices);
        }
        let Some(first) = dataset_turns.first_mut() else {
            notes.add(RowChange::NoPrompt, row.position);
            return Ok(ParsedRow::default());
        };
        if quantity.is_none()
            && !first.messages.iter().any(is_system)
            && let Some(system) = row.take_if(
                if is_responses_row { &["instructions", "system"] } else { &SYSTEM_FIELDS },
                |value| prompt::texts(value).next().is_some(),
            )?
        {
            first.messages.insert(0, prompt::message("system", prompt::texts(&system).collect()));
        }
        // Each message is one text in these APIs, so a row without a list has only one message.
        if self.api.has_items() && quantity.is_none() && first.messages.iter().all(prompt::is_plain) {
            first.messages = Prompt::of(prompt::flattened(&first.messages)).messages;
        }
        if first.reply.is_none() {
            first.reply =
                row.take(&REPLY_FIELDS)?.map(|(_, reply)| prompt::message("assistant", as_written(&reply)));
        }

        let mut output_tokens = take_length(&mut row)?;
        let (mut fields, mut model) = (Map::new(), None);
        let extra =
            if is_request || self.api.generates() { take_object(&mut row, &EXTRA_FIELDS)? } else { None };
        if is_request {
            model = row.take(&["model"])?.map(|(_, model)| model);
            fields = settings::take_all(&mut row, self.api, &OUTPUT_LENGTH_FIELDS, notes)?;
        } else if self.api.generates() {
            fields = settings::take_known(&mut row, self.api, notes)?;
        }
        if let Some(mut extra) = extra {
            if output_tokens.is_none() {
                output_tokens = take_length(&mut extra)?;
            }
            fields.extend(settings::take_all(&mut extra, self.api, &OUTPUT_LENGTH_FIELDS, notes)?);
            notes.add_remaining_as_unused(FieldScope::ExtraFields, &extra);
        }
        dataset_turns.iter_mut().for_each(|turn| turn.output_tokens = turn.output_tokens.or(output_tokens));
        notes.add_remaining_as_unused(if is_request { FieldScope::Body } else { FieldScope::Row }, &row);
        Ok(ParsedRow { dataset_turns, fields, model, answer, quantity, spoken: None })
    }

    /// Takes out the row's own list of texts, if it has one and the API takes it.
    fn take_list(self, row: &mut Row, notes: &mut Notes) -> Result<Option<Vec<String>>> {
        if self.api.has_query() && lists::has_documents(&row.names().collect::<Vec<_>>(), self.prompt_field) {
            return lists::take_documents(row, self.prompt_field, notes).map(Some);
        }
        if !self.api.has_items() {
            return Ok(None);
        }
        match lists::take_texts(row, self.prompt_field, notes)? {
            Some(_) if self.api.has_query() => Err(Invalid::new(
                "the row has a list of texts, and no query",
                r#"Add a field "query", or name the query’s field with --prompt-field"#,
            )),
            texts => Ok(texts),
        }
    }

    /// Takes the prompt out of a row, as turns. `is_request` means that the row is a whole request body.
    fn take_turns(self, row: &mut Row, is_request: bool, notes: &mut Notes) -> Result<Vec<DatasetTurn>> {
        // A field with the name of a list whose value is not a list is an id or a count, as in `"turns": 3`.
        let is_not_a_list = |name: &str| {
            matches_any(name, &LIST_FIELDS)
                && row
                    .fields
                    .iter()
                    .any(|(field_name, value)| names_match(field_name, name) && !may_be_a_list(value))
        };
        let has_context = self.prompt_field.is_none() && !is_request && row.has(&CONTEXT_FIELDS);
        let questions = QUESTION_FIELDS.into_iter().filter(|_| has_context || self.answer_field.is_some());
        let wanted: Vec<&str> = match self.prompt_field {
            Some(name) => vec![name],
            None if is_request => vec!["messages", "prompt", "input"],
            None => (if self.api.output() == ApiOutput::Audio { &SPEECH_FIELDS[..] } else { &[] })
                .iter()
                .copied()
                .chain(PROMPT_FIELDS)
                .filter(|name| !is_not_a_list(name))
                .chain(questions)
                .chain(self.fields_of_api().iter().copied())
                .collect(),
        };
        if !row.has(&wanted) {
            return Err(self.missing_fields_error(&row.names().collect::<Vec<_>>()));
        }
        let is_fence = |value: &Value| value.as_str().and_then(code_fence::language).is_some();
        let Some((name, value)) = row.take(&wanted)?.filter(|(_, value)| !is_fence(value)) else {
            // LongBench's summarisation rows have a context and a blank question.
            let context = if has_context && row.has(&QUESTION_FIELDS) { take_context(row)? } else { None };
            return Ok(context.map(DatasetTurn::of).into_iter().collect());
        };
        Ok(match if matches_any(name, &LIST_FIELDS) { parse_embedded_json(name, value)? } else { value } {
            Value::String(text) if self.prompt_field.is_some() || is_request => vec![DatasetTurn::of(text)],
            Value::String(text) => vec![DatasetTurn::of(with_context(name, text, row)?)],
            Value::Array(list) if list.iter().all(Value::is_string) && (!is_request || list.len() == 1) => {
                list.iter().map(|text| DatasetTurn::of(as_written(text))).collect()
            }
            Value::Array(list) if list.iter().all(is_turn) => listed_turns(list, row.position, notes)?,
            Value::Array(list) if list.iter().any(Value::is_object) => {
                let least =
                    if name.starts_with("conversation") { Division::AtAnswers } else { Division::Whole };
                messages::dataset_turns(list, self.division.max(least), row.position, notes)?
            }
            other => {
                return Err(Invalid::value(
                    &as_written(&other),
                    "a prompt",
                    "Give a text, or a list of messages",
                )
                .at(name));
            }
        })
    }
}

fn may_be_a_list(value: &Value) -> bool {
    value.is_array() || is_blank(value) || value.as_str().is_some_and(|text| text.starts_with('['))
}

/// Takes out a field that holds an object, as a separate row.
fn take_object(row: &mut Row, wanted: &[&str]) -> Result<Option<Row>> {
    row.take_if(wanted, Value::is_object)?.map(|object| Row::of(row.position, object)).transpose()
}

fn take_length(row: &mut Row) -> Result<Option<u32>> {
    match row.take_tokens(&OUTPUT_LENGTH_FIELDS)? {
        Some(0) => Err(Invalid::new("the output length is 0", "Give one from 1 up, or leave it blank")),
        length => Ok(length),
    }
}

/// Takes out the context. A list of passages is joined into one text.
fn take_context(row: &mut Row) -> Result<Option<String>> {
    Ok(row.take(&CONTEXT_FIELDS)?.map(|(_, context)| match context {
        Value::Array(passages) => passages.iter().map(as_written).collect::<Vec<_>>().join("\n\n"),
        context => as_written(&context),
    }))
}

/// The whole prompt of a row whose field `name` holds `text`. An instruction goes before its input, as in Alpaca. A
/// question goes after its context, as in LongBench.
fn with_context(name: &str, text: String, row: &mut Row) -> Result<String> {
    // Some files have both a context and a prompt that already includes it.
    let context = take_context(row)?.filter(|context| !text.contains(context));
    let parts = match name {
        "instruction" => [Some(text), row.take(&["input"])?.map(|(_, input)| as_written(&input)), context],
        _ => [context, Some(text), None],
    };
    Ok(parts.into_iter().flatten().reduce(|all, part| all + "\n\n" + &part).unwrap_or_default())
}

/// The fields that hold the text of a turn that is an object.
const TURN_TEXT_FIELDS: [&str; 3] = ["text", "prompt", "text_input"];

/// Whether an item of a list is a turn in AIPerf's format, as opposed to a chat message.
fn is_turn(item: &Value) -> bool {
    let has = |wanted: &[&str]| {
        item.as_object().is_some_and(|item| item.keys().any(|name| matches_any(name, wanted)))
    };
    has(&TURN_TEXT_FIELDS) && !has(&["content", "value"])
}

/// Reads turns in AIPerf's format: objects with a text, and optionally a role and an output length.
fn listed_turns(list: Vec<Value>, position: Position, notes: &mut Notes) -> Result<Vec<DatasetTurn>> {
    let (mut turns, mut current) = (Vec::<DatasetTurn>::new(), Vec::new());
    for item in list {
        let mut turn = Row::of(position, item)?;
        let role = turn.take(&["role", "from"])?.map_or(Ok("user"), |(_, role)| messages::role(&role))?;
        let Some((_, text)) = turn.take(&TURN_TEXT_FIELDS)? else {
            notes.add(RowChange::EmptyMessage, position);
            continue;
        };
        let message = prompt::message(role, as_written(&text));
        match (role, turns.last_mut()) {
            ("system" | "developer", _) => current.push(message),
            ("assistant", Some(last)) if last.reply.is_none() => last.reply = Some(message),
            ("assistant", _) => notes.add(RowChange::ReplyWithoutPrompt, position),
            _ => {
                current.push(prompt::message("user", as_written(&text)));
                let output_tokens = take_length(&mut turn)?;
                turns.push(DatasetTurn {
                    messages: std::mem::take(&mut current),
                    output_tokens,
                    ..DatasetTurn::default()
                });
            }
        }
        notes.add_remaining_as_unused(FieldScope::Turn, &turn);
    }
    if !current.is_empty() {
        notes.add(RowChange::TrailingSystemPrompt, position);
    }
    Ok(turns)
}
