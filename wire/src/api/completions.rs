//! OpenAI's text completions.

use loadline_shared::log::record::Failure;
use loadline_shared::log::timing::Output;
use loadline_shared::plan::Target;
use serde_json::Value;

use super::{Dialect, Field, Message, ReplyText, SimulatedReply, choices};
use crate::prompt::flattened;

pub struct Completions;

impl Dialect for Completions {
    fn prompt(&self, messages: Vec<Value>, _: &Target) -> Vec<Field> {
        vec![("prompt", flattened(&messages).into())]
    }

    fn length_field(&self, _: &Target) -> Option<&'static str> {
        Some("max_tokens")
    }

    fn option(&self, target: &Target) -> Option<Field> {
        choices::stream_options(target)
    }

    fn event<'a>(&self, _: &str, data: &'a str) -> Result<Message<'a>, Failure> {
        self.whole(data)
    }

    fn whole<'a>(&self, text: &'a str) -> Result<Message<'a>, Failure> {
        choices::read(text, |choice| choice.text.is_filled().then_some(Output::Answer))
    }

    fn transcribe(&self, json: &Value, text: &mut ReplyText) {
        text.answer.extend(json["choices"][0]["text"].as_str());
    }

    fn simulated_whole(&self, reply: &SimulatedReply) -> Value {
        choices::simulated_whole(reply, "text_completion", ("text", reply.text().into()))
    }

    fn simulated_token(&self, reply: &SimulatedReply, text: &str) -> String {
        choices::simulated_token(reply, "text_completion", ("text", text.into()))
    }

    fn simulated_end(&self, reply: &SimulatedReply) -> String {
        choices::simulated_end(reply, "text_completion", ("text", "".into()))
    }
}
