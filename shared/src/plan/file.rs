//! A plan as it is typed and saved.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::class::Class;
use super::cost::Cost;
use super::engines::{Engine, EngineTarget};
use super::inferred::Inferred;
use super::limits::{Limits, WrittenLimits};
use super::listen::ListenAddress;
use super::load::LoadPlan;
use super::target::Target;
use super::tune::TunePlan;
use super::values::{LoadKind, Mode, Salt, Text};
use crate::FORMAT;
use crate::base::text::{Invalid, number, some_number};
use crate::base::units::{Count, Span};

/// A plan file: everything that can be said about a run. Flags override its keys.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename = "Plan")]
pub struct PlanFile {
    /// The version of this file’s format.
    #[serde(deserialize_with = "number")]
    pub format: u32,
    /// The seed of the random arrivals, lengths and text.
    #[serde(deserialize_with = "number")]
    pub seed: u64,
    /// Fixes the words that open each prompt to keep it out of caches. `none` leaves the words out.
    pub salt: Option<Salt>,
    /// The number of threads that make load. The default is one for each core.
    pub threads: Option<Count>,
    /// Whether the tasks of a Slurm or Kubernetes job make the load together.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub distributed: bool,
    /// How long the tasks of a job wait for each other.
    pub join_timeout: Option<Span>,
    /// Whether the text of every reply is saved with its prompt, in `replies.jsonl`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub save_replies: bool,
    /// The address at which the run serves live metrics for Prometheus, such as `9464` or `0.0.0.0:9464`.
    pub prometheus: Option<ListenAddress>,
    /// Notes on what was measured, such as `tp = 4`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, Text>,
    /// The server to measure.
    pub target: Target,
    /// The load to offer.
    pub load: LoadPlan,
    /// Safety limits on the whole run.
    #[schemars(with = "WrittenLimits")]
    pub limits: Limits,
    /// The figures that sizing needs.
    #[serde(skip_serializing_if = "Cost::is_empty")]
    pub cost: Cost,
    /// The kinds of conversation to send.
    #[serde(rename = "class")]
    pub classes: Vec<Class>,
    /// The engines to compare. A plan with an engine is a batch, and has no target URL.
    #[serde(rename = "engine", skip_serializing_if = "Vec::is_empty")]
    pub engines: Vec<Engine>,
    /// The settings that `loadline tune` tries. No other command takes this table.
    #[serde(skip_serializing_if = "TunePlan::is_empty")]
    pub tune: TunePlan,
    /// The values that the user did not choose. loadline writes this table in a saved plan.
    #[serde(skip_serializing_if = "Inferred::is_empty")]
    pub inferred: Inferred,
}

impl Default for PlanFile {
    fn default() -> Self {
        Self {
            format: FORMAT,
            seed: 0,
            salt: None,
            threads: None,
            distributed: false,
            join_timeout: None,
            save_replies: false,
            prometheus: None,
            labels: BTreeMap::new(),
            target: Target::default(),
            load: LoadPlan::default(),
            limits: Limits::default(),
            cost: Cost::default(),
            classes: vec![Class::default()],
            engines: Vec::new(),
            tune: TunePlan::default(),
            inferred: Inferred::default(),
        }
    }
}

impl PlanFile {
    /// Reads each key, but does not check the keys against each other, since flags may still change them.
    pub fn from_toml(text: &str) -> Result<Self, Invalid> {
        #[derive(Deserialize)]
        struct Version {
            #[serde(default, deserialize_with = "some_number")]
            format: Option<u32>,
        }
        // The format is checked first. A newer plan also has unknown keys, but its format is the real cause.
        let Version { format } = toml::from_str(text).map_err(|error| unreadable(text, &error))?;
        check_format(format.unwrap_or(FORMAT))?;
        toml::from_str(text).map_err(|error| unreadable(text, &error))
    }

    /// The text of the file.
    pub fn to_toml(&self) -> Result<String, Invalid> {
        toml::to_string(self).map_err(|error| {
            Invalid::new(format!("the plan cannot be written: {error}"), "Use smaller numbers")
        })
    }

    /// The kind of run that the keys ask for, or `None` if they name no load.
    pub fn mode(&self) -> Option<Mode> {
        match &self.load {
            _ if self.is_batch() => Some(Mode::Batch),
            load if load.is_sweep() => Some(Mode::Sweep),
            LoadPlan { rate: Some(_), .. } => Some(Mode::Rate),
            LoadPlan { concurrency: Some(_), .. } => Some(Mode::Concurrency),
            LoadPlan { pattern: Some(_), .. } => Some(Mode::Pattern),
            LoadPlan { trace: Some(_), .. } => Some(Mode::Trace),
            _ => None,
        }
    }

    /// Whether any key that only a batch has is set.
    pub(super) fn is_batch(&self) -> bool {
        !self.engines.is_empty() || self.load.batch_size.is_some() || self.load.repeats.is_some()
    }

    /// Unsets the keys that make the plan a batch, so that another load can replace it.
    pub fn clear_batch(&mut self) {
        self.engines.clear();
        self.load.batch_size = None;
        self.load.repeats = None;
    }

    /// Replaces any other load by a sweep. A trace stays, as the source of the sweep's requests.
    pub fn make_sweep(&mut self) {
        self.clear_batch();
        let load = &mut self.load;
        (load.rate, load.concurrency, load.pattern, load.speed) = (None, None, None, None);
        load.kind = Some(LoadKind::Sweep);
    }

    /// The paths of the datasets and of the trace. A dataset on the hub has none.
    pub fn files_mut(&mut self) -> impl Iterator<Item = &mut String> {
        self.classes.iter_mut().filter_map(Class::data_path_mut).chain(&mut self.load.trace)
    }

    /// The models of the in-process engines. Each is a name on the hub or a path.
    pub fn models_mut(&mut self) -> impl Iterator<Item = &mut String> {
        self.engines.iter_mut().filter_map(|engine| match &mut engine.target {
            EngineTarget::InProcess(_, model) => Some(model),
            EngineTarget::Server(_) => None,
        })
    }

    /// Leaves only the user's choices in a saved plan, so that a repeat of the run infers the rest again.
    /// What was learnt from the server stays, as long as the target is still the same server.
    pub fn remove_inferred(&mut self) {
        self.inferred.remove_defaults(&mut self.target, &mut self.load, &mut self.classes);
        if self.inferred.server != self.target.server() {
            self.remove_learnt();
        }
    }

    /// Unsets the keys that were learnt from the server.
    pub fn remove_learnt(&mut self) {
        self.inferred.remove_learnt(&mut self.target);
    }
}

/// The error for a plan file that is not Unicode text.
pub fn not_unicode() -> Invalid {
    Invalid::new("it is not Unicode text", "Save it as UTF-8")
}

/// The last part of a path, which names a file without showing where it is kept.
pub fn file_name(path: &str) -> &str {
    path.trim_end_matches(['/', '\\']).rsplit(['/', '\\']).next().unwrap_or(path)
}

/// Words a TOML error. The faulty line is named but not quoted, since it may hold a secret header.
fn unreadable(text: &str, error: &toml::de::Error) -> Invalid {
    let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
    let line = before.matches('\n').count() + 1;
    let message = without_value(error.message().trim_end_matches(['.', '\n']));
    let (cause, remedy) = message
        .split_once(".\n")
        .unwrap_or((&message, "A plan is TOML; docs/reference/plan-keys.md lists its keys"));
    Invalid::new(format!("line {line}: {cause}"), remedy)
}

/// Removes the string that serde quotes when it expected a table, as for `headers = "Authorization: …"`.
fn without_value(message: &str) -> String {
    match message.strip_prefix("invalid type: string").and_then(|rest| rest.rsplit_once(", expected")) {
        Some((_, expected)) => format!("invalid type: string, expected{expected}"),
        None => message.into(),
    }
}

/// Refuses a plan or a run folder of a format that this version cannot read.
pub fn check_format(format: u32) -> Result<(), Invalid> {
    if format == FORMAT {
        return Ok(());
    }
    let cause = format!("it has format {format}, and this loadline reads format {FORMAT}");
    Err(Invalid::new(cause, "Use the version of loadline that wrote it, or a later one"))
}
