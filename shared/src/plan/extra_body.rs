//! The fields that a user adds to each request's body.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::{Map, Value};

use crate::base::text::Invalid;

/// Fields that are merged into each request's body by [`merge_fields`].
#[derive(Debug, Clone, PartialEq, Eq, Default)]
pub struct ExtraBody(pub Map<String, Value>);

/// Merges `patch` into `body`. Where both have an object, the objects are merged in the same way. A null removes its
/// field. Any other value replaces the body's value, exactly as it is written.
pub fn merge_fields(body: &mut Map<String, Value>, patch: &Map<String, Value>) {
    for (name, value) in patch {
        match (body.get_mut(name), value) {
            (_, Value::Null) => drop(body.shift_remove(name)),
            (Some(Value::Object(inner)), Value::Object(patch)) => merge_fields(inner, patch),
            _ => drop(body.insert(name.clone(), value.clone())),
        }
    }
}

impl ExtraBody {
    /// Merges `later` into these fields. A null of `later` is kept if it may still remove a field of the request.
    pub fn merge(&mut self, later: &Self) {
        for (name, value) in &later.0 {
            match (self.0.get_mut(name), value) {
                (Some(Value::Object(inner)), Value::Object(patch)) => {
                    let still_to_remove =
                        patch.iter().filter(|(name, value)| value.is_null() && !inner.contains_key(*name));
                    let still_to_remove: Map<String, Value> =
                        still_to_remove.map(|(name, _)| (name.clone(), Value::Null)).collect();
                    merge_fields(inner, patch);
                    inner.extend(still_to_remove);
                }
                _ => drop(self.0.insert(name.clone(), value.clone())),
            }
        }
    }
}

impl FromStr for ExtraBody {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        // The text may hold a key, so it is read as any JSON value: serde's syntax errors quote nothing, but its type
        // errors quote the value.
        let why = match serde_json::from_str(text) {
            Ok(Value::Object(fields)) => return Ok(Self(fields)),
            Ok(_) => "it is not an object".into(),
            Err(error) => error.to_string(),
        };
        let remedy = r#"Write a JSON object, such as {"temperature": 0}"#;
        Err(Invalid::new(format!("the extra body cannot be read: {why}"), remedy))
    }
}

schema!(ExtraBody, {"type": ["object", "string"]});

impl<'de> Deserialize<'de> for ExtraBody {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        match Value::deserialize(input)? {
            // TOML has no null, so a null here was `nan` or `inf`. Left in, it would remove its field.
            table if has_null(&table) => {
                Err(de::Error::custom("extra_body has nan or inf, which JSON cannot hold"))
            }
            Value::Object(fields) => Ok(Self(fields)),
            Value::String(json) => json.parse().map_err(de::Error::custom),
            _ => Err(de::Error::custom("extra_body is a table, or a JSON object in a string")),
        }
    }
}

fn has_null(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_null),
        Value::Object(fields) => fields.values().any(has_null),
        other => other.is_null(),
    }
}

impl Display for ExtraBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Value::Object(self.0.clone()).fmt(f)
    }
}

/// The fields are saved as JSON in a string, since TOML has no null.
impl Serialize for ExtraBody {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn fields(value: Value) -> Map<String, Value> {
        value.as_object().unwrap().clone()
    }

    fn merged(body: Value, patch: Value) -> Value {
        let mut body = fields(body);
        merge_fields(&mut body, &fields(patch));
        body.into()
    }

    #[test]
    fn nested_objects_are_merged_and_lists_are_replaced() {
        assert_eq!(
            merged(json!({"a": {"b": {"c": 1}, "list": [1, 2]}}), json!({"a": {"b": {"d": 2}, "list": [3]}})),
            json!({"a": {"b": {"c": 1, "d": 2}, "list": [3]}})
        );
    }

    #[test]
    fn a_null_removes_a_nested_field() {
        assert_eq!(merged(json!({"a": {"b": 1, "c": 2}}), json!({"a": {"b": null}})), json!({"a": {"c": 2}}));
    }

    #[test]
    fn a_null_within_a_new_object_is_sent() {
        let schema = json!({"schema": {"default": null}});
        assert_eq!(merged(json!({}), schema.clone()), schema);
    }

    #[test]
    fn a_later_extra_body_keeps_the_nulls_that_are_meant_for_the_request() {
        let mut extra = ExtraBody(fields(json!({"top_p": 1, "a": {"b": 1, "c": 2}})));
        extra.merge(&ExtraBody(fields(json!({"top_p": null, "a": {"b": null, "d": null}}))));
        assert_eq!(Value::from(extra.0), json!({"top_p": null, "a": {"c": 2, "d": null}}));
    }
}
