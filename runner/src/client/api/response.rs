//! A chunk of a stream, a whole reply, or an error. Only the fields that we need are parsed.

use std::borrow::Cow;

use hyper::StatusCode;
use loadline_shared::record::{ErrorKind, Failure};
use loadline_shared::timing::{Output, Usage};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

const OVERLOAD_STATUSES: [u64; 3] = [429, 503, 529];

/// What one chunk or one whole reply says.
#[derive(Debug)]
pub struct Message {
    pub output: Option<Output>,
    pub finish_reason: Option<String>,
    pub usage: Option<Usage>,
}

#[derive(Deserialize)]
struct Wire<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<WireUsage>,
    error: Option<&'a RawValue>,
    #[serde(borrow, default)]
    object: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    delta: Option<Content<'a>>,
    message: Option<Content<'a>>,
    text: Option<&'a RawValue>,
    finish_reason: Option<Cow<'a, str>>,
}

#[derive(Deserialize)]
struct Content<'a> {
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    refusal: Option<&'a RawValue>,
    tool_calls: Option<&'a RawValue>,
    reasoning: Option<&'a RawValue>,
    reasoning_content: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct WireUsage {
    prompt_tokens: Option<u32>,
    completion_tokens: Option<u32>,
    prompt_tokens_details: Option<Details>,
    completion_tokens_details: Option<Details>,
}

#[derive(Deserialize)]
struct Details {
    cached_tokens: Option<u32>,
    reasoning_tokens: Option<u32>,
}

/// Whether a field is more than null, `""`, `[]` or `{}`.
fn is_filled(field: Option<&RawValue>) -> bool {
    field.is_some_and(|raw| match raw.get().as_bytes() {
        b"\"\"" => false,
        [b'[' | b'{', inner @ .., _] => !inner.trim_ascii().is_empty(),
        _ => true,
    })
}

pub fn parse(text: &str) -> Result<Message, Failure> {
    let wire: Wire<'_> = serde_json::from_str(text)
        .map_err(|error| Failure::new(ErrorKind::Malformed, format!("unreadable reply ({error}): {text}")))?;
    if is_filled(wire.error) || wire.object.is_some_and(|object| object.get() == "\"error\"") {
        return Err(stream_error(text));
    }
    let (mut answers, mut reasons, mut finish_reason) = (false, false, None);
    for choice in wire.choices.into_iter().flatten() {
        answers |= is_filled(choice.text);
        for part in [choice.delta, choice.message].into_iter().flatten() {
            answers |= [part.content, part.refusal, part.tool_calls].into_iter().any(is_filled);
            reasons |= [part.reasoning, part.reasoning_content].into_iter().any(is_filled);
        }
        finish_reason = choice.finish_reason.filter(|reason| !reason.is_empty()).or(finish_reason);
    }
    if let Some(reason @ ("abort" | "error")) = finish_reason.as_deref() {
        return Err(Failure::new(ErrorKind::Stream, format!("the server ended the reply with \"{reason}\"")));
    }
    let output = match (answers, reasons) {
        (true, true) => Some(Output::Both),
        (true, false) => Some(Output::Answer),
        (false, true) => Some(Output::Reasoning),
        (false, false) => None,
    };
    let usage = wire.usage.map(|usage| Usage {
        input: usage.prompt_tokens.filter(|&tokens| tokens > 0),
        output: usage.completion_tokens,
        reasoning: usage.completion_tokens_details.and_then(|details| details.reasoning_tokens),
        cached: usage.prompt_tokens_details.and_then(|details| details.cached_tokens),
    });
    Ok(Message { output, finish_reason: finish_reason.map(Cow::into_owned), usage })
}

/// A reply whose status is not a success.
pub fn refusal(status: StatusCode, body: &str) -> Failure {
    let is_overload = OVERLOAD_STATUSES.contains(&status.as_u16().into());
    let head = format!("HTTP {} {}", status.as_u16(), status.canonical_reason().unwrap_or_default());
    let (explanation, _) = explain(body);
    let message = if explanation.trim().is_empty() { head } else { format!("{head}: {explanation}") };
    Failure::new(if is_overload { ErrorKind::Overload } else { ErrorKind::Http }, message)
}

/// An error inside a reply whose status was a success.
pub fn stream_error(text: &str) -> Failure {
    let (message, code) = explain(text);
    let is_overload = code.is_some_and(|code| OVERLOAD_STATUSES.contains(&code));
    Failure::new(if is_overload { ErrorKind::Overload } else { ErrorKind::Stream }, message)
}

/// An error's message and code, from wherever this server puts them.
fn explain(text: &str) -> (String, Option<u64>) {
    let json: Value = serde_json::from_str(text).unwrap_or_default();
    let message = ["/error/message", "/error", "/message", "/detail"]
        .into_iter()
        .find_map(|path| json.pointer(path)?.as_str());
    let code = ["/error/code", "/code"].into_iter().find_map(|path| {
        let code = json.pointer(path)?;
        code.as_u64().or_else(|| code.as_str()?.parse().ok())
    });
    (message.unwrap_or(text).to_owned(), code)
}
