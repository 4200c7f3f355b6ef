//! JSON Schemas of the plan and the report, made from their types. A field's doc comment is its description.

use loadline_shared::keywords;
use loadline_shared::plan::PlanFile;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::Value;

use crate::json::ReportJson;

keywords! {
    /// A kind of file that has a JSON Schema.
    pub enum Document: "a file that has a schema" {
        /// A plan's TOML file.
        Plan = "plan",
        /// A run's `report.json`.
        Report = "report",
    }
}

impl Document {
    /// Writes the schema in draft 7, which is the latest draft that TOML editors read.
    pub fn schema(self) -> String {
        let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(tidy));
        match self {
            Self::Plan => text::<PlanFile>(settings.for_deserialize()),
            Self::Report => text::<ReportJson>(settings.for_serialize()),
        }
    }
}

fn text<T: JsonSchema>(settings: SchemaSettings) -> String {
    format!("{:#}", settings.into_generator().into_root_schema_for::<T>().as_value())
}

/// Removes traces of Rust from a schema: `None`, and formats such as `uint64`, which strict validators refuse.
fn tidy(schema: &mut Schema) {
    schema.remove("format");
    if schema.get("default") == Some(&Value::Null) {
        schema.remove("default");
    }
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace("`None`", "null").replace('\n', " ");
    }
}
