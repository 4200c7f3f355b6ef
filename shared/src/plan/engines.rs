//! The engines that a batch compares, and their own settings.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::endpoint::Address;
use super::target::Target;
use crate::base::text::{Invalid, excerpt};

/// The most variants in a batch, counting each engine with each combination of its options.
pub const MAX_VARIANTS: usize = 64;
/// The only option that a server takes. Its other settings are given where the server is started.
pub const MODEL_OPTION: &str = "model";
/// A longer value of an option is cut short in a variant's label.
const MAX_LABEL_VALUE_CHARS: usize = 80;

keywords! {
    /// A Python package that runs a model in its own process.
    pub enum Library: "an in-process engine" {
        /// Hugging Face Transformers.
        Transformers = "transformers",
        /// vLLM's offline engine.
        Vllm = "vllm",
        /// miniVLLM.
        Minivllm = "minivllm",
    }
}

/// What an engine of a batch is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum EngineTarget {
    /// A server that is already running.
    Server(Address),
    /// A library that loadline starts, with a model's name on the hub or its folder.
    InProcess(Library, String),
}

/// One of the engines that a batch compares.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Engine {
    /// The engine’s name in the report.
    pub name: String,
    /// A URL, `transformers:MODEL`, `vllm:MODEL` or `minivllm:MODEL`.
    pub target: EngineTarget,
    /// The engine’s own settings. An option with several values is measured at each value.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub options: BTreeMap<String, OptionValues>,
}

/// The values of one option, each of which is measured.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OptionValues(pub Vec<Value>);

/// An engine with one value for each of its options.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Variant {
    /// The engine's name, followed by the options that set this variant apart: `vllm max_num_seqs=4`.
    pub label: String,
    /// The engine's name.
    pub name: String,
    /// The engine's server, or its library and model.
    pub target: EngineTarget,
    /// The value of each option.
    pub options: BTreeMap<String, Value>,
}

impl FromStr for EngineTarget {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (head, model) = text.trim().split_once(':').unwrap_or((text, "0"));
        // A host may also be called `vllm`, and then a port follows the colon.
        let is_port = model.split(['/', '?']).next().is_some_and(|port| port.parse::<u16>().is_ok());
        match head.parse::<Library>() {
            Ok(library) if model.trim().is_empty() => Err(Invalid::new(
                format!("{library}: names no model"),
                format!("Write {library}:Qwen/Qwen3-0.6B, or give a model’s folder"),
            )),
            Ok(library) if !is_port => Ok(Self::InProcess(library, model.trim().into())),
            _ => text.parse().map(Self::Server).map_err(|invalid| {
                let remedy =
                    "Give a URL such as localhost:8000, or transformers:MODEL, vllm:MODEL or minivllm:MODEL";
                Invalid::new(invalid.cause, remedy)
            }),
        }
    }
}

impl Display for EngineTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Server(address) => address.fmt(f),
            Self::InProcess(library, model) => write!(f, "{library}:{model}"),
        }
    }
}

stored_as_text!(EngineTarget);

/// Splits `NAME=VALUE`. The name is `None` if there is no `=`, or if the first `=` is inside a URL or a path.
pub fn named(text: &str) -> (Option<&str>, &str) {
    match text.split_once('=') {
        Some((name, value)) if !name.contains([':', '/', '\\', '?']) => (Some(name.trim()), value),
        _ => (None, text),
    }
}

/// Reads `NAME=TARGET`. A target without a name is named after its library, or its host and port.
impl FromStr for Engine {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (name, target) = named(text);
        let target: EngineTarget = target.parse()?;
        let name = name.filter(|name| !name.is_empty()).map(Into::into).unwrap_or_else(|| match &target {
            EngineTarget::InProcess(library, _) => library.to_string(),
            EngineTarget::Server(Address::Sim) => "sim".into(),
            EngineTarget::Server(Address::Server(endpoint)) => endpoint.authority().replace(':', "-"),
        });
        Ok(Self { name, target, options: BTreeMap::new() })
    }
}

impl Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.name, self.target)
    }
}

impl Engine {
    /// Whether the engine runs in a Python process that loadline starts.
    pub fn is_in_process(&self) -> bool {
        matches!(self.target, EngineTarget::InProcess(..))
    }

    /// The options in the form that `--engine-option` takes.
    pub fn typed_options(&self) -> impl Iterator<Item = String> {
        self.options.iter().map(|(key, values)| format!("{}.{key}={values}", self.name))
    }

    /// The options that could name code to run: `trust_remote_code`, and any whose value is not a number, a switch or
    /// a plain word.
    pub fn options_with_code(&self) -> impl Iterator<Item = (&String, &OptionValues)> {
        let is_plain = |value: &Value| match value {
            Value::String(word) => word.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)),
            other => !other.is_array() && !other.is_object(),
        };
        let options = self.options.iter().filter(|_| self.is_in_process());
        options.filter(move |(key, values)| key.contains("remote_code") || !values.0.iter().all(is_plain))
    }

    pub(super) fn variant_count(&self) -> usize {
        self.options.values().fold(1, |count, values| count.saturating_mul(values.0.len()))
    }

    fn variants(&self) -> Vec<Variant> {
        let (name, target) = (self.name.clone(), self.target.clone());
        let plain = Variant { label: name.clone(), name, target, options: BTreeMap::new() };
        self.options.iter().fold(vec![plain], |so_far, (key, OptionValues(values))| {
            let with = |mut variant: Variant, value: &Value| {
                if values.len() > 1 {
                    variant.label += &format!(" {key}={}", excerpt(&typed(value), MAX_LABEL_VALUE_CHARS));
                }
                variant.options.insert(key.clone(), value.clone());
                variant
            };
            let each =
                so_far.iter().flat_map(|variant| values.iter().map(|value| with(variant.clone(), value)));
            each.take(MAX_VARIANTS).collect()
        })
    }
}

/// Reads one value of an option. A word is a string, unless JSON or Python gives it another meaning.
fn parse_value(word: &str) -> Value {
    let word = word.trim();
    match word.to_lowercase().as_str() {
        "true" => true.into(),
        "false" => false.into(),
        _ if word == "None" => Value::Null,
        _ => serde_json::from_str(word).unwrap_or_else(|_| word.into()),
    }
}

/// The shortest text from which the value is read back.
fn typed(value: &Value) -> String {
    value
        .as_str()
        .filter(|word| !word.contains(',') && parse_value(word) == *value)
        .map_or_else(|| value.to_string(), Into::into)
}

impl FromStr for OptionValues {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let values = match serde_json::from_str::<Vec<Value>>(&format!("[{text}]")) {
            Ok(values) => values,
            Err(error) if text.contains(['{', '[', '"']) => {
                let cause = format!("an option’s value is not JSON: {error}");
                return Err(Invalid::new(cause, r#"Write it as {"level": 3}, within single quotes"#));
            }
            Err(_) => text.split(',').map(parse_value).collect(),
        };
        if values.is_empty() || values.contains(&"".into()) {
            return Err(Invalid::new("an option has an empty value", "Give one or several, such as 16,64"));
        }
        Ok(Self(values))
    }
}

impl Display for OptionValues {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let join = |write: fn(&Value) -> String| self.0.iter().map(write).collect::<Vec<_>>().join(",");
        let brief = join(typed);
        f.write_str(&if brief.parse().as_ref() == Ok(self) { brief } else { join(Value::to_string) })
    }
}

schema!(OptionValues, {"description": "A value, or a list of values, each of which is measured."});

/// A list gives several values. A string is read as `--engine-option` reads it.
impl<'de> Deserialize<'de> for OptionValues {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        match Value::deserialize(input)? {
            Value::String(text) => text.parse(),
            Value::Array(values) if values.is_empty() => "".parse(),
            Value::Array(values) => Ok(Self(values)),
            one => Ok(Self(vec![one])),
        }
        .map_err(serde::de::Error::custom)
    }
}

/// The values are saved as text, since TOML has no null.
impl Serialize for OptionValues {
    fn serialize<S: serde::Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.collect_str(self)
    }
}

impl Variant {
    /// `key=value` for each option.
    pub fn typed_options(&self) -> impl Iterator<Item = String> {
        self.options.iter().map(|(key, value)| format!("{key}={}", typed(value)))
    }

    /// The model that the `model` option of a server names.
    pub fn model(&self) -> Option<String> {
        self.options
            .get(MODEL_OPTION)
            .map(|model| model.as_str().map_or_else(|| model.to_string(), Into::into))
    }

    /// A copy of `target` that points at this engine, with the API filled in.
    pub(super) fn aim(&self, target: &Target) -> Target {
        let mut target = target.clone();
        if let EngineTarget::Server(address) = &self.target {
            target.url = Some(address.clone());
            target.model = self.model().or(target.model);
        }
        target.api = Some(target.api());
        target
    }
}

/// Each engine with each combination of its options, in the order in which they are measured.
pub(super) fn variants(engines: &[Engine]) -> Vec<Variant> {
    let mut variants: Vec<Variant> = engines.iter().flat_map(Engine::variants).take(MAX_VARIANTS).collect();
    // Two labels can be equal when their values were cut short or their folders are hidden.
    let mut uses_of_label = BTreeMap::new();
    for variant in &mut variants {
        let uses = uses_of_label.entry(variant.label.clone()).or_insert(0);
        *uses += 1;
        if *uses > 1 {
            variant.label += &format!(" ({uses})");
        }
    }
    variants
}

/// The position of the engine that has this name.
pub(super) fn position(engines: &[Engine], name: &str) -> Result<usize, Invalid> {
    engines.iter().position(|engine| engine.name == name).ok_or_else(|| {
        let names: Vec<&str> = engines.iter().map(|engine| engine.name.as_str()).collect();
        Invalid::value(name, "an engine", format!("Use one of: {}", names.join(", ")))
    })
}
