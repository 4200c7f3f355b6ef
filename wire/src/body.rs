//! The body of a request.

use loadline_shared::plan::{Class, Plan, merge_fields};
use serde_json::{Map, Value, json};

use crate::dialect::{self, Dialect};
use crate::prompt::Prompt;

/// All of a class's bodies but the prompt and the length.
pub struct BodyShape {
    dialect: &'static dyn Dialect,
    /// The fields that loadline sets.
    fields: Map<String, Value>,
    length_field: Option<&'static str>,
    /// The user's extra body. It is merged last, so a row's own settings give way to it.
    extra: Map<String, Value>,
}

impl BodyShape {
    /// No sampling setting is sent unless the user adds it.
    pub fn new(plan: &Plan, class: &Class) -> Self {
        let (dialect, target) = (dialect::of(plan.api()), &plan.target);
        let length_field = dialect.length_field(target);
        let mut fields =
            Map::from_iter([("model".into(), json!(class.model.as_ref().or(target.model.as_ref())))]);
        if let Some(length) = length_field {
            fields.insert(length.into(), json!(0));
            fields.insert("stream".into(), json!(target.stream));
            fields.insert("ignore_eos".into(), json!(target.ignore_eos.then_some(true)));
        }
        fields.extend(dialect.option(target).map(|(name, value)| (name.into(), value)));
        fields.retain(|_, value| !value.is_null());
        let extra = class.extra_body.clone().map(|extra| extra.0).unwrap_or_default();
        Self { dialect, fields, length_field, extra }
    }

    pub fn has(&self, field: &str) -> bool {
        self.extra.get(field).map_or(self.fields.contains_key(field), |value| !value.is_null())
    }

    pub fn render(&self, prompt: Prompt, output_tokens: u32) -> String {
        let mut fields = self.fields.clone();
        if let Some(length) = self.length_field.and_then(|name| fields.get_mut(name)) {
            *length = output_tokens.into();
        }
        merge_fields(&mut fields, &prompt.fields);
        merge_fields(&mut fields, &self.extra);
        fields.extend(
            self.dialect.prompt(prompt.messages).into_iter().map(|(name, value)| (name.into(), value)),
        );
        Value::Object(fields).to_string()
    }
}
