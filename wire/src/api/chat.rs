//! OpenAI's chat completions.

use loadline_shared::log::record::Failure;
use loadline_shared::plan::Target;
use serde_json::{Value, json};

use super::{Dialect, Field, Message, ReplyText, SimulatedReply, choices, json_text};
use crate::prompt::{IS_ERROR, RESPONSE_ITEMS, THINKING_BLOCKS, items, texts};
use crate::reply_text::CallPiece;

pub struct Chat;

impl Dialect for Chat {
    fn prompt(&self, mut messages: Vec<Value>, _: &Target) -> Vec<Field> {
        for message in
            messages.iter_mut().filter_map(Value::as_object_mut).filter(|message| message.len() > 2)
        {
            message.retain(|name, _| ![THINKING_BLOCKS, RESPONSE_ITEMS, IS_ERROR].contains(&name.as_str()));
        }
        vec![("messages", messages.into())]
    }

    fn length_field(&self, target: &Target) -> Option<&'static str> {
        Some(if target.use_max_completion_tokens { "max_completion_tokens" } else { "max_tokens" })
    }

    fn option(&self, target: &Target) -> Option<Field> {
        choices::stream_options(target)
    }

    fn event<'a>(&self, _: &str, data: &'a str) -> Result<Message<'a>, Failure> {
        // A last chunk may repeat the whole message beside an empty delta.
        choices::read(data, |choice| choice.delta.as_ref().or(choice.message.as_ref())?.output())
    }

    fn whole<'a>(&self, text: &'a str) -> Result<Message<'a>, Failure> {
        choices::read(text, |choice| choice.message.as_ref().or(choice.delta.as_ref())?.output())
    }

    fn transcribe(&self, json: &Value, text: &mut ReplyText) {
        let choice = &json["choices"][0];
        let message = if choice["delta"].is_object() { &choice["delta"] } else { &choice["message"] };
        let calls = items(&message["tool_calls"]).map(|call| (call, &call["function"]));
        text.answer.extend(texts(&message["content"]).chain(message["refusal"].as_str()));
        for (call, function) in calls.chain([(&Value::Null, &message["function_call"])]) {
            text.add_to_call(CallPiece {
                index: &call["index"],
                id: &call["id"],
                name: &function["name"],
                arguments: &json_text(&function["arguments"]),
                extra_content: call.get("extra_content"),
            });
        }
        // Some servers send the reasoning under both names.
        let reasoning =
            |name: &'static str| Some((name, message[name].as_str().filter(|text| !text.is_empty())?));
        if let Some((name, reasoning)) = reasoning("reasoning_content").or(reasoning("reasoning")) {
            text.reasoning += reasoning;
            text.reasoning_field = Some(name);
        }
        items(&message["reasoning_details"])
            .for_each(|detail| add_detail(&mut text.reasoning_details, detail));
        text.reasoning.extend(items(&message["content"]).flat_map(|piece| texts(&piece["thinking"])));
    }

    fn simulated_whole(&self, reply: &SimulatedReply) -> Value {
        choices::simulated_whole(reply, "chat.completion", ("message", assistant(&reply.text())))
    }

    fn simulated_token(&self, reply: &SimulatedReply, text: &str) -> String {
        choices::simulated_token(reply, "chat.completion.chunk", ("delta", assistant(text)))
    }

    fn simulated_end(&self, reply: &SimulatedReply) -> String {
        choices::simulated_end(reply, "chat.completion.chunk", ("delta", assistant("")))
    }
}

/// Adds a streamed piece of OpenRouter's `reasoning_details`. The pieces of one text are joined, as its signature covers
/// them all.
fn add_detail(details: &mut Vec<Value>, piece: &Value) {
    let is_same = |last: &&mut Value| {
        piece.get("data").is_none() && last["type"] == piece["type"] && last["index"] == piece["index"]
    };
    let (Some(Value::Object(last)), Some(fields)) = (details.last_mut().filter(is_same), piece.as_object())
    else {
        return details.push(piece.clone());
    };
    for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
        match (last.get_mut(name), value.as_str().filter(|_| name == "text" || name == "summary")) {
            (Some(Value::String(text)), Some(more)) => *text += more,
            _ => drop(last.insert(name.clone(), value.clone())),
        }
    }
}

fn assistant(text: &str) -> Value {
    json!({"role": "assistant", "content": text})
}
