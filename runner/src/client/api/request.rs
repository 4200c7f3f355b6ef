//! The body of a request.

use bytes::Bytes;
use loadline_shared::endpoint::Api;
use loadline_shared::plan::{Class, Plan};
use serde_json::{Map, Value, json};

/// All of a class's bodies but the prompt and the length.
#[derive(Debug)]
pub struct BodyShape {
    api: Api,
    fields: Map<String, Value>,
}

impl BodyShape {
    /// No sampling setting is sent unless the user adds it.
    pub fn new(plan: &Plan, class: &Class) -> Self {
        let target = &plan.target;
        let ours = [
            ("model", json!(target.model)),
            ("max_tokens", json!(0)),
            ("stream", json!(target.stream)),
            ("stream_options", json!(target.stream.then(|| json!({"include_usage": true})))),
            ("ignore_eos", json!(target.ignore_eos.then_some(true))),
        ];
        let mut fields: Map<String, Value> =
            ours.into_iter().map(|(name, value)| (name.into(), value)).collect();
        fields.extend(class.extra_body.iter().flat_map(|extra| extra.0.clone()));
        fields.retain(|_, value| !value.is_null());
        Self { api: plan.api(), fields }
    }

    pub fn render(&self, prompt: String, output_tokens: u32) -> Bytes {
        let mut fields = self.fields.clone();
        fields.entry("max_tokens").and_modify(|limit| *limit = output_tokens.into());
        match self.api {
            Api::Chat => fields.insert("messages".into(), json!([{"role": "user", "content": prompt}])),
            Api::Completions => fields.insert("prompt".into(), prompt.into()),
        };
        Value::Object(fields).to_string().into()
    }
}
