//! The bodies of OpenAI's chat and completions APIs.

use crate::flags::Flags;
use crate::http::{chunk, json_response, leading_number, stream_head};
use crate::request::{Params, Request, to_ms};

pub const MODELS: &str = r#"{"object":"list","data":[{"id":"referee","object":"model"}]}"#;
const DEFAULT_MAX_TOKENS: usize = 16;
/// The tokens of every reply, again and again. A client may take one repeated word for a broken model.
const TOKENS: [&str; 11] =
    [" the", " referee", " knows", " when", " it", " sent", " each", " word", " of", " this", " reply"];

/// Reads a request's body by searching it. Parsing a long prompt would delay the tokens of other requests.
pub fn params(chat: bool, body: &str) -> Params {
    let number = |key| value_of(body, key).and_then(leading_number);
    let max_tokens = number("max_completion_tokens").or_else(|| number("max_tokens"));
    Params {
        chat,
        stream: value_of(body, "stream").is_some_and(|value| value.starts_with("true")),
        prompt_tokens: body.bytes().filter(|byte| *byte == b' ').count() + 1,
        max_tokens: max_tokens.unwrap_or(DEFAULT_MAX_TOKENS).max(1),
    }
}

/// The text that follows the last `"key":` in a JSON body.
fn value_of<'a>(body: &'a str, key: &str) -> Option<&'a str> {
    let (_, rest) = body.rsplit_once(&format!("\"{key}\""))?;
    Some(rest.trim_start().strip_prefix(':')?.trim_start())
}

/// The bytes to send for a request's latest token. A reply that is not streamed has none until its last.
pub fn token_bytes(request: &Request, flags: &Flags) -> Option<String> {
    if request.params.stream {
        Some(streamed_token(request, flags))
    } else {
        request.is_finished().then(|| whole_reply(request, flags))
    }
}

fn streamed_token(request: &Request, flags: &Flags) -> String {
    let mut bytes = String::new();
    if request.sent_tokens == 1 {
        bytes = stream_head(&server_timing(request, flags));
    }
    let token = TOKENS[(request.sent_tokens - 1) % TOKENS.len()];
    let content = match request.params.chat {
        true => format!(r#""delta":{{"content":"{token}"}}"#),
        false => format!(r#""text":"{token}""#),
    };
    let reason = if request.is_finished() { r#""length""# } else { "null" };
    bytes +=
        &event(request, &format!(r#"{{"index":0,{content},"logprobs":null,"finish_reason":{reason}}}"#), "");
    if request.is_finished() {
        bytes += &event(request, "", &usage(request));
        bytes += &chunk("data: [DONE]\n\n");
        bytes += &chunk("");
    }
    bytes
}

fn event(request: &Request, choice: &str, usage: &str) -> String {
    let id = request.id;
    let object = if request.params.chat { "chat.completion.chunk" } else { "text_completion" };
    let data = format!(
        r#"{{"id":"cmpl-{id:032x}","object":"{object}","created":1700000000,"model":"referee","choices":[{choice}]{usage}}}"#
    );
    chunk(&format!("data: {data}\n\n"))
}

fn whole_reply(request: &Request, flags: &Flags) -> String {
    let text: String = TOKENS.into_iter().cycle().take(request.sent_tokens).collect();
    let (object, content) = match request.params.chat {
        true => ("chat.completion", format!(r#""message":{{"role":"assistant","content":"{text}"}}"#)),
        false => ("text_completion", format!(r#""text":"{text}""#)),
    };
    let choice = format!(r#"{{"index":0,{content},"finish_reason":"length"}}"#);
    let (id, usage) = (request.id, usage(request));
    let body =
        format!(r#"{{"id":"cmpl-{id}","object":"{object}","model":"referee","choices":[{choice}]{usage}}}"#);
    json_response("200 OK", &server_timing(request, flags), &body)
}

/// The `usage` member of a reply, with the comma before it.
fn usage(request: &Request) -> String {
    let (prompt, completion) = (request.params.prompt_tokens, request.sent_tokens);
    let total = prompt + completion;
    format!(
        r#","usage":{{"prompt_tokens":{prompt},"completion_tokens":{completion},"total_tokens":{total}}}"#
    )
}

/// The `Server-Timing` header's line, or nothing if the flags do not ask for it.
fn server_timing(request: &Request, flags: &Flags) -> String {
    if flags.server_timing == 0 {
        return String::new();
    }
    let [auth, route, queue, prefill] =
        [flags.auth, flags.route, request.queue_time(), request.prefill_time()].map(to_ms);
    format!(
        "server-timing: auth;dur={auth}, route;dur={route}, queue;dur={queue:.3}, prefill;dur={prefill:.3}\r\n"
    )
}
