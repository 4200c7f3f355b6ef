//! The simulated server's replies. They have only the fields that a benchmark reads.

use loadline_shared::load::workload::Turn;
use loadline_shared::plan::endpoint::Api;
use serde_json::{Value, json};

use super::MODEL_NAME;

const WORD: &str = " word";

pub struct Reply {
    pub api: Api,
    pub id: u64,
    pub turn: Turn,
}

impl Reply {
    pub fn whole(&self) -> Value {
        let (text, usage) = (WORD.repeat(self.turn.output_tokens as usize), self.usage());
        match self.api {
            Api::Chat | Api::Completions => self.choice("message", &text, Some(usage)),
            Api::Responses => {
                let message = json!({"type": "message", "content": [{"type": "output_text", "text": text}]});
                let details = json!({"reason": "max_output_tokens"});
                json!({"status": "incomplete", "incomplete_details": details, "output": [message], "usage": usage})
            }
            Api::Messages => {
                json!({"content": [{"type": "text", "text": text}], "stop_reason": "max_tokens", "usage": usage})
            }
            Api::Embeddings => json!({"data": [{"index": 0, "embedding": [1.0, 0.0]}], "usage": usage}),
        }
    }

    /// Of a stream: each token, and the end.
    pub fn events(&self) -> [String; 2] {
        let event = |kind: &str, mut fields: Value| {
            fields["type"] = kind.into();
            format!("event: {kind}\ndata: {fields}\n\n")
        };
        match self.api {
            Api::Responses => [
                event("response.output_text.delta", json!({"delta": WORD})),
                event("response.incomplete", json!({"response": self.whole()})),
            ],
            Api::Messages => [
                event("content_block_delta", json!({"delta": {"type": "text_delta", "text": WORD}})),
                event(
                    "message_delta",
                    json!({"delta": {"stop_reason": "max_tokens"}, "usage": self.usage()}),
                ) + &event("message_stop", json!({})),
            ],
            _ => [
                format!("data: {}\n\n", self.choice("delta", WORD, None)),
                format!("data: {}\n\ndata: [DONE]\n\n", self.choice("delta", "", Some(self.usage()))),
            ],
        }
    }

    fn usage(&self) -> Value {
        let Turn { input_tokens: input, output_tokens: output } = self.turn;
        match self.api {
            Api::Chat | Api::Completions => {
                json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": self.turn.tokens()})
            }
            Api::Responses | Api::Messages => json!({"input_tokens": input, "output_tokens": output}),
            Api::Embeddings => json!({"prompt_tokens": input, "total_tokens": input}),
        }
    }

    /// Only the last has usage.
    fn choice(&self, field: &str, text: &str, usage: Option<Value>) -> Value {
        let mut choice = json!({"index": 0, "finish_reason": usage.as_ref().map(|_| "length")});
        match self.api {
            Api::Chat => choice[field] = json!({"role": "assistant", "content": text}),
            _ => choice["text"] = text.into(),
        }
        // AIPerf reads no reply without it.
        let object = match (self.api, field) {
            (Api::Chat, "delta") => "chat.completion.chunk",
            (Api::Chat, _) => "chat.completion",
            _ => "text_completion",
        };
        json!({"object": object, "id": format!("sim-{}", self.id), "model": MODEL_NAME, "choices": [choice], "usage": usage})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_says_what_kind_of_object_it_is() {
        let reply = |api| Reply { api, id: 0, turn: Turn { input_tokens: 1, output_tokens: 1 } };
        assert!(
            reply(Api::Chat)
                .events()
                .iter()
                .all(|event| event.contains(r#""object":"chat.completion.chunk""#))
        );
        assert_eq!(
            [Api::Chat, Api::Completions].map(|api| reply(api).whole()["object"].clone()),
            ["chat.completion", "text_completion"]
        );
    }
}
