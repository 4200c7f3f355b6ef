//! OpenAI's chat completions.

use loadline_shared::log::record::Failure;
use loadline_shared::plan::Target;
use serde_json::{Value, json};

use super::{Dialect, Field, Message, ReplyText, SimulatedReply, choices, json_text, strings};
use crate::prompt::{items, texts};

pub struct Chat;

impl Dialect for Chat {
    fn prompt(&self, messages: Vec<Value>) -> Vec<Field> {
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
        let calls = items(&message["tool_calls"]).map(|call| (&call["index"], &call["function"]));
        text.answer.extend(texts(&message["content"]).chain(message["refusal"].as_str()));
        for (index, call) in calls.chain([(&Value::Null, &message["function_call"])]) {
            text.add_to_call(index, &call["name"], &json_text(&call["arguments"]));
        }
        // Some servers send the reasoning under both names.
        let reasoning = strings(message, &["reasoning_content", "reasoning"]).find(|text| !text.is_empty());
        text.reasoning.extend(reasoning);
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

fn assistant(text: &str) -> Value {
    json!({"role": "assistant", "content": text})
}
