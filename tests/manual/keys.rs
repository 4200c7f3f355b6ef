//! Makes the pages of plan keys and of report keys from the binary's schemas.

use std::collections::BTreeSet;

use serde_json::Value;

use super::flags::{Entry, Help, escaped};
use super::{loadline, table};
use crate::support::finish;

/// The keys whose flag cannot be told from the key's name. An empty flag means that there is none.
const IRREGULAR_FLAGS: [(&str, &str); 10] = [
    ("labels", "--label"),
    ("target.headers", "--header"),
    ("class.headers", ""),
    ("class.model", ""),
    ("class.budget.ceiling", "--budget"),
    ("class.budget.owner", "--budget-note"),
    ("class.budget.action", "--budget-note"),
    ("class.budget.covers", "--budget-note"),
    ("engine.options", "--engine-option"),
    ("load.kind", ""),
];

/// A kind of object in a schema.
struct Object<'a> {
    /// The name of its definition.
    name: &'a str,
    /// The keys that lead to the first such object, such as `steps[].attempts`. It is empty for the root.
    path: String,
    schema: &'a Value,
}

impl<'a> Object<'a> {
    fn keys(&self) -> impl Iterator<Item = (&'a String, &'a Value)> + use<'a> {
        self.schema["properties"].as_object().unwrap().iter()
    }

    fn path_of(&self, key: &str) -> String {
        format!("{}.{key}", self.path).trim_start_matches('.').into()
    }

    fn section(&self, heading: &str, table: &str) -> String {
        format!("\n## {heading}\n\n{}\n\n{table}", description(self.schema))
    }
}

struct Schema(Value);

impl Schema {
    fn of(file_kind: &str) -> Self {
        Self(finish(&mut loadline(&format!("schema {file_kind}"))).exits(0).json())
    }

    /// The definition that `value` refers to, and its name.
    fn definition<'a>(&'a self, value: &'a Value) -> Option<(&'a str, &'a Value)> {
        let name = value["$ref"].as_str()?.rsplit('/').next()?;
        Some((name, &self.0["definitions"][name]))
    }

    /// The object that `value` is or holds. `path` leads to `value`.
    fn object_in<'a>(&'a self, value: &'a Value, path: &str) -> Option<Object<'a>> {
        match self.definition(value) {
            Some((name, schema)) if schema["properties"].is_object() => {
                Some(Object { name, path: path.into(), schema })
            }
            Some((_, schema)) => self.object_in(schema, path),
            None => alternatives(value)
                .find_map(|alternative| self.object_in(alternative, path))
                .or_else(|| self.object_in(value.get("items")?, &format!("{path}[]")))
                .or_else(|| self.object_in(value.get("additionalProperties")?, &format!("{path}.NAME"))),
        }
    }

    /// Each kind of object once, those nearest to the root first.
    fn objects(&self) -> Vec<Object<'_>> {
        let mut objects = vec![Object { name: "", path: String::new(), schema: &self.0 }];
        let mut next = 0;
        while let Some(parent) = objects.get(next) {
            let children: Vec<_> = parent
                .keys()
                .filter_map(|(key, value)| self.object_in(value, &parent.path_of(key)))
                .collect();
            for child in children {
                if objects.iter().all(|known| known.name != child.name) {
                    objects.push(child);
                }
            }
            next += 1;
        }
        objects
    }

    /// The types that `value` may have, in words. `link` names a kind of object.
    fn types(&self, value: &Value, link: &dyn Fn(&str) -> String) -> Vec<String> {
        if let Some((name, schema)) = self.definition(value) {
            return if schema["properties"].is_object() {
                vec![link(name)]
            } else {
                self.types(schema, link)
            };
        }
        if let Some(choices) = value.get("enum").or(value.get("const")) {
            return one_or_many(choices).map(|choice| choice.as_str().map_or("null".into(), code)).collect();
        }
        let inner = |key: &str| self.types(&value[key], link).join(" or ");
        let own = one_or_many(&value["type"]).filter_map(Value::as_str).map(|name| match name {
            "array" => format!("list of {}", inner("items")),
            "object" if !inner("additionalProperties").is_empty() => {
                format!("map of {}", inner("additionalProperties"))
            }
            _ => name.into(),
        });
        let mut types: Vec<_> =
            own.chain(alternatives(value).flat_map(|alternative| self.types(alternative, link))).collect();
        let mut seen = BTreeSet::new();
        types.retain(|name| seen.insert(name.clone()));
        types
    }
}

fn alternatives(value: &Value) -> impl Iterator<Item = &Value> {
    ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|key| value[key].as_array()).flatten()
}

fn one_or_many(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter()
}

fn code(text: &str) -> String {
    format!("`{text}`")
}

fn description(value: &Value) -> String {
    escaped(&value["description"].as_str().unwrap_or_default().replace('\n', " "))
}

pub fn report_page() -> String {
    let schema = Schema::of("report");
    let link = |name: &str| format!("[{name}](#{})", name.to_lowercase());
    let section = |object: &Object<'_>| {
        let row = |(key, value): (&String, &Value)| {
            [code(key), schema.types(value, &link).join(", "), description(value)]
        };
        let table = table(["Key", "Type", "Meaning"], object.keys().map(row));
        match object.name {
            "" => object.section("The top level", &table),
            name => object.section(name, &format!("It first appears at `{}`.\n\n{table}", object.path)),
        }
    };
    schema.objects().iter().map(section).collect()
}

/// The flag that sets the key at `path`.
fn flag_of<'a>(path: &str, flags: &'a [Entry]) -> Option<&'a Entry> {
    let name = path.rsplit('.').next()?.replace('_', "-");
    let candidates = match IRREGULAR_FLAGS.iter().find(|(key, _)| *key == path) {
        Some((_, flag)) => vec![flag.to_string()],
        None if path.starts_with("inferred") => Vec::new(),
        None => vec![format!("--{name}"), format!("--no-{name}")],
    };
    flags.iter().find(|flag| candidates.iter().any(|candidate| candidate == flag.name()))
}

/// A key's default, from the schema or else from the help of its flag.
fn default_of(value: &Value, flag: Option<&Entry>) -> Option<String> {
    match &value["default"] {
        Value::String(text) => Some(code(text)),
        Value::Bool(_) | Value::Number(_) => Some(code(&value["default"].to_string())),
        _ => Some(escaped(flag?.text.split_once("[default: ")?.1.trim_end_matches(']'))),
    }
}

pub fn plan_page() -> String {
    let schema = Schema::of("plan");
    let flags: Vec<Entry> =
        ["sweep", "run", "batch"].into_iter().flat_map(|command| Help::of(command).entries).collect();
    let objects = schema.objects();
    let table_name = |object: &Object<'_>| object.path.replace("[]", "");
    let link = |name: &str| {
        let object = objects.iter().find(|object| object.name == name).unwrap();
        format!("[table](#{})", table_name(object).replace('.', ""))
    };
    let section = |object: &Object<'_>| {
        let row = |(key, value): (&String, &Value)| {
            let flag = flag_of(&object.path_of(key).replace("[]", ""), &flags);
            // TOML has no null: a key without a value is left out.
            let mut types = schema.types(value, &link);
            types.retain(|name| name != "null");
            let (flag_name, default) = (flag.map(|flag| code(flag.name())), default_of(value, flag));
            [
                code(key),
                flag_name.unwrap_or_default(),
                types.join(", "),
                default.unwrap_or_default(),
                description(value),
            ]
        };
        let heading = match table_name(object) {
            name if name.is_empty() => "The top level".into(),
            name if object.path.ends_with("[]") => format!("`[[{name}]]`"),
            name => format!("`[{name}]`"),
        };
        object
            .section(&heading, &table(["Key", "Flag", "Type", "Default", "Meaning"], object.keys().map(row)))
    };
    objects.iter().map(section).collect()
}
