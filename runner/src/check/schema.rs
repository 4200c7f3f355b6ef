//! Checks a reply against the JSON Schemas of its request.

use std::collections::HashMap;

use boon::{Compiler, SchemaIndex, SchemeUrlLoader};
use loadline_shared::log::check::Grade;
use loadline_wire::{Formats, ToolCall};
use serde_json::Value;

use super::grader::Reply;

/// The most compiled schemas that are kept. A dataset may have a different one in each row.
const MAX_KEPT: usize = 4096;
/// The address under which each schema is compiled.
const LOCATION: &str = "urn:loadline:schema";

/// The schemas that have been compiled so far, by their text. An invalid one is `None`.
#[derive(Default)]
pub struct Schemas(HashMap<String, Option<(boon::Schemas, SchemaIndex)>>);

impl Schemas {
    /// The grade of `reply` by `formats`. Returns `None` if they demand nothing of it, as when it may call a tool and
    /// does not.
    pub fn grade(&mut self, formats: &Formats<'_>, reply: &Reply<'_>) -> Option<Grade> {
        let is_right = if !reply.calls.is_empty() && !formats.tools.is_empty() {
            let each: Vec<Option<bool>> =
                reply.calls.iter().map(|call| self.is_valid_call(call, formats, reply)).collect();
            if each.contains(&Some(false)) { Some(false) } else { each.into_iter().min().flatten() }
        } else if formats.needs_call {
            None
        } else {
            let schema = formats.text?;
            reply.json_in(reply.answer).map(|value| self.allows(schema, &value))
        };
        Some(reply.grade(is_right))
    }

    /// Returns `None` if the arguments are not JSON.
    fn is_valid_call(&mut self, call: &ToolCall, formats: &Formats<'_>, reply: &Reply<'_>) -> Option<bool> {
        let Some(&(_, schema)) = formats.tools.iter().find(|(name, _)| *name == call.name) else {
            return Some(false);
        };
        reply.arguments(call).map(|arguments| self.allows(schema, &arguments))
    }

    /// Whether `value` fits `schema`. A schema that is itself invalid allows any value.
    fn allows(&mut self, schema: &Value, value: &Value) -> bool {
        if self.0.len() >= MAX_KEPT {
            self.0.clear();
        }
        let compiled = self.0.entry(schema.to_string()).or_insert_with(|| compile(schema));
        compiled.as_ref().is_none_or(|(schemas, index)| schemas.validate(value, *index).is_ok())
    }
}

fn compile(schema: &Value) -> Option<(boon::Schemas, SchemaIndex)> {
    let (mut compiler, mut schemas) = (Compiler::new(), boon::Schemas::new());
    // A loader without schemes keeps a `$ref` in a dataset from reading any file.
    compiler.use_loader(Box::new(SchemeUrlLoader::new()));
    compiler.add_resource(LOCATION, schema.clone()).ok()?;
    let index = compiler.compile(LOCATION, &mut schemas).ok()?;
    Some((schemas, index))
}
