//! The shapes that a row with a prompt may have, and what each asks of a server.

use loadline_shared::base::text::Invalid;
use loadline_shared::plan::endpoint::Api;
use loadline_wire::prompt::{self, is_system};
use serde_json::{Map, Value};

use super::messages::{self, DatasetTurn};
use super::row::{Position, Row, is_any, is_blank, is_named, listed, shown};
use super::settings::{self, unquoted};
use super::{Notes, Result, code_fence};

/// The fields that may hold the prompt. The first that a row fills in is taken.
const PROMPTS: [&str; 9] = [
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
/// The fields of `PROMPTS` that may hold a list in a table's cell.
const LISTS: [&str; 4] = ["messages", "conversations", "conversation", "turns"];
/// The fields that hold the prompt of a row only if it also has one of `CONTEXTS`.
const QUESTIONS: [&str; 3] = ["question", "input", "query"];
const CONTEXTS: [&str; 2] = ["context", "contexts"];
/// The fields that may hold a whole request: that of OpenAI's batch files, and AIPerf's.
const BODIES: [&str; 2] = ["body", "payload"];
/// The fields that may hold further fields of the request: that of OpenAI's client, and AIPerf's.
const EXTRAS: [&str; 2] = ["extra_body", "extra"];
const SYSTEMS: [&str; 3] = ["system", "system_prompt", "prefix"];
pub const LENGTHS: [&str; 10] = [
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
const REPLIES: [&str; 4] = ["output", "response", "completion", "answer"];

/// How the rows of one file are read.
#[derive(Clone, Copy)]
pub struct Shaper<'a> {
    pub api: Api,
    /// The field that `--prompt-field` names.
    pub prompt_field: Option<&'a str>,
    /// Whether a list of chat messages is divided into turns.
    pub divides_messages: bool,
}

#[derive(Debug, Default)]
pub struct Shaped {
    /// Empty if the row asks nothing.
    pub dataset_turns: Vec<DatasetTurn>,
    pub fields: Map<String, Value>,
    /// The model that a batch file names.
    pub model: Option<Value>,
}

/// Whether a row has a whole request in one of its fields.
pub fn has_body(row: &Row) -> bool {
    row.fields.iter().any(|(name, value)| is_any(name, &BODIES) && value.is_object())
}

impl Shaper<'_> {
    /// Whether a row or a header with these names has a field for a prompt.
    pub fn finds_prompt(self, names: &[&str]) -> bool {
        let has = |wanted: &[&str]| names.iter().any(|name| is_any(name, wanted));
        match self.prompt_field {
            Some(field) => has(&[field]),
            None => has(&PROMPTS) || (has(&QUESTIONS) && has(&CONTEXTS)),
        }
    }

    /// The error for a row or a header with only these names.
    pub fn lacking(self, names: &[&str]) -> Invalid {
        let has = listed(names.iter().copied());
        if let Some(field) = self.prompt_field {
            let cause = format!("there is no field {}", listed([field].into_iter()));
            return Invalid::new(cause, format!("The line has {has}. Name one of those with --prompt-field"));
        }
        let likely = names.iter().find(|name| {
            is_any(name, &["question", "input", "query", "content", "problem", "article", "body"])
        });
        let remedy = format!(
            r#"Expected "prompt", "text", "messages", "conversations" or "instruction"; the line has {has}. Try --prompt-field {}"#,
            likely.unwrap_or(&"NAME")
        );
        Invalid::new("no prompt found", remedy)
    }

    /// Reads a row, and notes the fields of it that are not used.
    pub fn shape(self, mut row: Row, notes: &mut Notes) -> Result<Shaped> {
        let body = if self.prompt_field.is_none() { take_object(&mut row, &BODIES)? } else { None };
        let is_request = body.is_some();
        if let Some(body) = body {
            notes.add_rest("", &std::mem::replace(&mut row, body));
        }
        let mut dataset_turns = self.take_turns(&mut row, is_request, notes)?;
        let Some(first) = dataset_turns.first_mut() else { return Ok(Shaped::default()) };
        if !first.messages.iter().any(is_system)
            && let Some(system) = row.take_if(&SYSTEMS, |value| prompt::texts(value).next().is_some())?
        {
            first.messages.insert(0, prompt::message("system", prompt::texts(&system).collect()));
        }
        if first.reply.is_none() {
            first.reply = row.take(&REPLIES)?.map(|(_, reply)| prompt::message("assistant", shown(&reply)));
        }

        let mut output_tokens = take_length(&mut row)?;
        let (mut fields, mut model) = (Map::new(), None);
        let extra = if is_request || self.api.generates() { take_object(&mut row, &EXTRAS)? } else { None };
        if is_request {
            model = row.take(&["model"])?.map(|(_, model)| model);
            fields = settings::take_all(&mut row, self.api, &LENGTHS, notes)?;
        } else if self.api.generates() {
            fields = settings::take_known(&mut row, self.api, notes)?;
        }
        if let Some(mut extra) = extra {
            if output_tokens.is_none() {
                output_tokens = take_length(&mut extra)?;
            }
            fields.extend(settings::take_all(&mut extra, self.api, &LENGTHS, notes)?);
            notes.add_rest("the extra fields", &extra);
        }
        dataset_turns.iter_mut().for_each(|turn| turn.output_tokens = turn.output_tokens.or(output_tokens));
        notes.add_rest(if is_request { "the body" } else { "" }, &row);
        Ok(Shaped { dataset_turns, fields, model })
    }

    fn take_turns(self, row: &mut Row, is_request: bool, notes: &mut Notes) -> Result<Vec<DatasetTurn>> {
        // Under the name of a list, what is no list is an id or a count.
        let is_other = |name: &str| {
            is_any(name, &LISTS)
                && row.fields.iter().any(|(own, value)| is_named(own, name) && !may_be_a_list(value))
        };
        let has_context = self.prompt_field.is_none() && !is_request && row.has(&CONTEXTS);
        let questions = QUESTIONS.into_iter().filter(|_| has_context);
        let wanted: Vec<&str> = match self.prompt_field {
            Some(name) => vec![name],
            None if is_request => vec!["messages", "prompt", "input"],
            None => PROMPTS.into_iter().filter(|name| !is_other(name)).chain(questions).collect(),
        };
        if !row.has(&wanted) {
            return Err(self.lacking(&row.names().collect::<Vec<_>>()));
        }
        let is_fence = |value: &Value| value.as_str().and_then(code_fence::language).is_some();
        let Some((name, value)) = row.take(&wanted)?.filter(|(_, value)| !is_fence(value)) else {
            // LongBench's summaries have a context and a blank question.
            let context = if has_context && row.has(&QUESTIONS) { take_context(row)? } else { None };
            return Ok(context.map(DatasetTurn::of).into_iter().collect());
        };
        Ok(match if is_any(name, &LISTS) { unquoted(name, value)? } else { value } {
            Value::String(text) if self.prompt_field.is_some() || is_request => vec![DatasetTurn::of(text)],
            Value::String(text) => vec![DatasetTurn::of(with_context(name, text, row)?)],
            Value::Array(list) if list.iter().all(Value::is_string) && (!is_request || list.len() == 1) => {
                list.iter().map(|text| DatasetTurn::of(shown(text))).collect()
            }
            Value::Array(list) if list.iter().all(is_turn) => listed_turns(list, row.position, notes)?,
            Value::Array(list) if list.iter().any(Value::is_object) => {
                let divided = self.divides_messages || name.starts_with("conversation");
                messages::dataset_turns(list, divided, row.position, notes)?
            }
            other => {
                return Err(
                    Invalid::value(&shown(&other), "a prompt", "Give a text, or a list of messages").at(name)
                );
            }
        })
    }
}

fn may_be_a_list(value: &Value) -> bool {
    value.is_array() || is_blank(value) || value.as_str().is_some_and(|text| text.starts_with('['))
}

/// Takes out a field that holds an object, as a row of its own.
fn take_object(row: &mut Row, wanted: &[&str]) -> Result<Option<Row>> {
    row.take_if(wanted, Value::is_object)?.map(|object| Row::of(row.position, object)).transpose()
}

fn take_length(row: &mut Row) -> Result<Option<u32>> {
    match row.take_tokens(&LENGTHS)? {
        Some(0) => Err(Invalid::new("the output length is 0", "Give one from 1 up, or leave it blank")),
        length => Ok(length),
    }
}

/// A context may be a list of passages.
fn take_context(row: &mut Row) -> Result<Option<String>> {
    Ok(row.take(&CONTEXTS)?.map(|(_, context)| match context {
        Value::Array(passages) => passages.iter().map(shown).collect::<Vec<_>>().join("\n\n"),
        context => shown(&context),
    }))
}

/// The whole prompt of a row whose field `name` holds `text`. An instruction stands before what it is about,
/// as in Alpaca. A question stands after its context, as in LongBench.
fn with_context(name: &str, text: String, row: &mut Row) -> Result<String> {
    // Some files keep the context beside a prompt that already has it.
    let context = take_context(row)?.filter(|context| !text.contains(context));
    let parts = match name {
        "instruction" => [Some(text), row.take(&["input"])?.map(|(_, input)| shown(&input)), context],
        _ => [context, Some(text), None],
    };
    Ok(parts.into_iter().flatten().reduce(|all, part| all + "\n\n" + &part).unwrap_or_default())
}

/// The fields that hold the text of a turn that is an object.
const TURN_TEXTS: [&str; 3] = ["text", "prompt", "text_input"];

/// Whether an item of a list is a turn as AIPerf lists them, and no chat message.
fn is_turn(item: &Value) -> bool {
    let has =
        |wanted: &[&str]| item.as_object().is_some_and(|item| item.keys().any(|name| is_any(name, wanted)));
    has(&TURN_TEXTS) && !has(&["content", "value"])
}

/// Turns that are objects, each with its text, and perhaps a role and an output length.
fn listed_turns(list: Vec<Value>, position: Position, notes: &mut Notes) -> Result<Vec<DatasetTurn>> {
    let (mut turns, mut open) = (Vec::<DatasetTurn>::new(), Vec::new());
    for item in list {
        let mut turn = Row::of(position, item)?;
        let role = turn.take(&["role", "from"])?.map_or(Ok("user"), |(_, role)| messages::role(&role))?;
        let Some((_, text)) = turn.take(&TURN_TEXTS)? else {
            notes.add("an empty message is left out", position);
            continue;
        };
        let message = prompt::message(role, shown(&text));
        match (role, turns.last_mut()) {
            ("system" | "developer", _) => open.push(message),
            ("assistant", Some(last)) if last.reply.is_none() => last.reply = Some(message),
            ("assistant", _) => notes.add("a reply that follows no prompt is left out", position),
            _ => {
                open.push(prompt::message("user", shown(&text)));
                let output_tokens = take_length(&mut turn)?;
                turns.push(DatasetTurn { messages: std::mem::take(&mut open), reply: None, output_tokens });
            }
        }
        notes.add_rest("a turn", &turn);
    }
    if !open.is_empty() {
        notes.add("a system prompt that no prompt follows is left out", position);
    }
    Ok(turns)
}
