//! The plan: all that can be said about a run, from flags or from a TOML file.

pub mod arrival;
pub mod budget;
mod check;
mod chosen;
mod class;
mod cost;
pub mod endpoint;
mod engines;
mod extra_body;
mod inferred;
pub mod length;
mod limits;
mod load;
pub mod pattern;
mod preset;
mod secrets;
pub mod slo;
pub mod stage;
mod target;
mod unused;
mod values;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::budget::Budgets;
pub use self::check::{MOST_IN_FLIGHT, MOST_STEPS, MOST_TASKS, MOST_TURNS};
pub use self::chosen::{Chosen, OfAClass};
pub use self::class::{Class, ImageSize, Think};
pub use self::cost::Cost;
use self::endpoint::{Address, Api, Endpoint};
pub use self::engines::{Engine, EngineTarget, Library, OptionValues, Variant, named};
pub use self::extra_body::{ExtraBody, merge_fields};
pub use self::inferred::Inferred;
use self::length::Length;
pub use self::limits::{Limits, TokenLimit};
pub use self::load::LoadPlan;
pub use self::preset::Preset;
pub use self::secrets::Withheld;
pub(crate) use self::secrets::is_secret;
pub use self::secrets::is_secret_header;
use self::slo::Objectives;
pub use self::target::Target;
pub use self::unused::{Unused, no_effect};
pub use self::values::{By, Effort, HeaderName, LoadKind, Peak, Salt, Text};
use crate::FORMAT;
use crate::base::text::{Invalid, List, number, some_number};
use crate::base::units::{Count, Span};

/// The size of the largest plan file, in bytes.
pub const LARGEST_FILE: u64 = 1 << 20;

/// Refuses a plan file of this many bytes, if that is too many.
pub fn check_size(bytes: u64) -> Result<(), Invalid> {
    if bytes > LARGEST_FILE {
        Err(Invalid::new("it is over 1 MiB", "A plan is a short TOML file"))
    } else {
        Ok(())
    }
}

/// The size of the largest dataset or trace, in bytes.
pub const LARGEST_DATA: u64 = 2 << 30;

/// Refuses one of this many bytes, if that is too many.
pub fn check_data_size(bytes: u64) -> Result<(), Invalid> {
    if bytes > LARGEST_DATA {
        Err(Invalid::new("the file is over 2 GiB", "Use a part of it"))
    } else {
        Ok(())
    }
}

pub fn not_unicode() -> Invalid {
    Invalid::new("it is not Unicode text", "Save it as UTF-8")
}

/// All that can be said about a run. Flags override it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Plan {
    /// The version of this file’s format.
    #[serde(deserialize_with = "number")]
    pub format: u32,
    /// Fixes arrivals, lengths and text.
    #[serde(deserialize_with = "number")]
    pub seed: u64,
    /// Fixes the words that open each prompt and keep it out of caches. `none` leaves them out.
    pub salt: Option<Salt>,
    /// Threads that make load; by default one a core.
    pub threads: Option<Count>,
    /// The tasks of a Slurm or Kubernetes job make the load together.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub distributed: bool,
    /// How long the tasks of a job wait for each other.
    pub join_timeout: Option<Span>,
    /// Notes on what was measured, such as `tp = 4`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, Text>,
    pub target: Target,
    pub load: LoadPlan,
    #[schemars(with = "limits::WrittenLimits")]
    pub limits: Limits,
    #[serde(skip_serializing_if = "Cost::is_empty")]
    pub cost: Cost,
    #[serde(rename = "class")]
    pub classes: Vec<Class>,
    /// With any, the run is a batch, and has no other target.
    #[serde(rename = "engine", skip_serializing_if = "Vec::is_empty")]
    pub engines: Vec<Engine>,
    /// Written by loadline, in a saved plan.
    #[serde(skip_serializing_if = "Inferred::is_empty")]
    pub inferred: Inferred,
}

impl Default for Plan {
    fn default() -> Self {
        Self {
            format: FORMAT,
            seed: 0,
            salt: None,
            threads: None,
            distributed: false,
            join_timeout: None,
            labels: BTreeMap::new(),
            target: Target::default(),
            load: LoadPlan::default(),
            limits: Limits::default(),
            cost: Cost::default(),
            classes: vec![Class::default()],
            engines: Vec::new(),
            inferred: Inferred::default(),
        }
    }
}

impl Plan {
    /// Reads a plan file. Flags may still complete it, so [`resolve`](Self::resolve) comes later.
    pub fn from_toml(text: &str) -> Result<Self, Invalid> {
        #[derive(Deserialize)]
        struct Version {
            #[serde(default, deserialize_with = "some_number")]
            format: Option<u32>,
        }
        let unreadable = |error: toml::de::Error| {
            // The line itself is left out, since it may hold a secret header.
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            let place = format!("line {}", before.matches('\n').count() + 1);
            let message = without_value(error.message().trim_end_matches(['.', '\n']));
            match message.split_once(".\n") {
                Some((cause, remedy)) => Invalid::new(format!("{place}: {cause}"), remedy),
                None => Invalid::new(
                    format!("{place}: {message}"),
                    "A plan is TOML; docs/reference.md lists its keys",
                ),
            }
        };
        // A newer plan has unknown keys too, and its format is the better thing to say.
        let Version { format } = toml::from_str(text).map_err(unreadable)?;
        check_format(format.unwrap_or(FORMAT))?;
        toml::from_str(text).map_err(unreadable)
    }

    pub fn to_toml(&self) -> Result<String, Invalid> {
        toml::to_string(self).map_err(|error| {
            Invalid::new(format!("the plan cannot be written: {error}"), "Use smaller numbers")
        })
    }

    /// Fills in the defaults that depend on other keys, and checks the whole.
    pub fn resolve(mut self) -> Result<Self, Invalid> {
        let asked = self.clone();
        let is_batch = self.is_batch() || self.load.is_of_a_batch();
        let on_sim = !is_batch && *self.address()? == Address::Sim;
        if is_batch {
            // Each server's URL may name an API of its own. A row of a file is sent by its first turn.
            let with_data = self.classes.iter_mut().filter(|class| class.data.is_some());
            with_data.for_each(|class| class.turns = class.turns.or(Some(Length::Fixed(1))));
            self.load.batch_size =
                Some(List(self.load.batch_sizes().into_iter().filter_map(Count::new).collect()));
            self.load.repeats = Count::new(self.load.repeats());
        } else {
            self.target.api = Some(self.api());
        }
        let generates = self.api().generates();
        self.target.stream &= generates;
        let is_traced = self.load.trace.is_some();
        self.classes.iter_mut().for_each(|class| class.resolve(on_sim, generates, is_traced));
        if self.load.is_sweep() {
            self.load.steps = Some(self.load.steps());
            self.load.by.get_or_insert_default();
            self.load.peak.get_or_insert_default();
            self.load.effort.get_or_insert(if on_sim { Effort::Quick } else { Effort::default() });
        }
        check::check(&self)?;
        self.note_defaults(&asked);
        Ok(self)
    }

    /// Refuses a job of so many tasks, if that cannot run it.
    pub fn check_tasks(&self, tasks: u64) -> Result<(), Invalid> {
        check::check_tasks(self, tasks)
    }

    /// The command that makes such a plan.
    pub fn verb(&self) -> &'static str {
        match self.load.is_sweep() {
            _ if self.is_batch() => "batch",
            true => "sweep",
            false => "run",
        }
    }

    pub fn address(&self) -> Result<&Address, Invalid> {
        self.target.url.as_ref().ok_or_else(|| {
            let remedy =
                "Name a server, such as localhost:8000, or sim; or set url under [target] in the plan";
            Invalid::new("there is no target", remedy)
        })
    }

    pub fn api(&self) -> Api {
        self.target.api.or_else(|| self.endpoint()?.api()).unwrap_or(Api::Chat)
    }

    /// Whether it is a sweep with no limit on what it sends, and without the user's leave to have none.
    pub fn is_unbounded(&self) -> bool {
        let max_rate = self.limits.max_rate.filter(|rate| rate.get().is_finite());
        self.load.is_sweep() && Limits { max_errors: None, max_rate, ..self.limits } == Limits::default()
    }

    /// The model, unless the server has to be asked for it.
    pub fn named_model(&self) -> Option<&str> {
        let of_classes = || {
            let mut models = self.classes.iter().map(|class| class.model.as_deref());
            models.next()?.filter(|_| models.all(|model| model.is_some()))
        };
        self.target.model.as_deref().or_else(|| self.endpoint()?.deployment()).or_else(of_classes)
    }

    fn endpoint(&self) -> Option<&Endpoint> {
        let Some(Address::Server(endpoint)) = &self.target.url else { return None };
        Some(endpoint)
    }

    /// Whether any prompt is synthetic, in whole or in part.
    pub fn makes_text(&self) -> bool {
        self.classes.iter().any(|class| class.data.is_none() || class.prefix_length() > 0)
    }

    /// The paths of the files whose contents are sent: datasets, and the trace.
    pub fn files_mut(&mut self) -> impl Iterator<Item = &mut String> {
        self.classes.iter_mut().flat_map(|class| &mut class.data).chain(&mut self.load.trace)
    }

    pub fn objectives(&self) -> Objectives {
        self.classes.iter().filter_map(|class| Some((class.name.clone(), class.slo.clone()?))).collect()
    }

    pub fn budgets(&self) -> Budgets {
        let with_one = self.classes.iter().filter(|class| !class.budget.is_empty());
        with_one.map(|class| (class.name.clone(), class.budget.clone())).collect()
    }

    /// Refuses ceilings that leave nothing of their class's TTFT objective.
    pub fn check_budgets(&self) -> Result<(), Invalid> {
        self.classes.iter().try_for_each(|class| {
            let checked = class.budget.ceilings().check(class.slo.as_ref());
            checked.map_err(
                |invalid| if self.classes.len() > 1 { invalid.in_class(&class.name) } else { invalid },
            )
        })
    }

    pub fn class(&self, name: &str) -> Result<&Class, Invalid> {
        self.classes.iter().find(|class| class.name == name).ok_or_else(|| {
            let names: Vec<&str> = self.classes.iter().map(|class| class.name.as_str()).collect();
            Invalid::value(name, "a class", format!("Use one of: {}", names.join(", ")))
        })
    }

    /// Reads `Name: value`. It replaces any header of that name.
    pub fn add_header(&mut self, text: &str) -> Result<(), Invalid> {
        add_header(&mut self.target.headers, text)
    }

    /// Reads `key=value`.
    pub fn add_label(&mut self, text: &str) -> Result<(), Invalid> {
        self.labels.extend([pair(text, &['='], "a label", "Write it as tp=4")?]);
        Ok(())
    }
}

fn add_header(headers: &mut BTreeMap<String, Text>, text: &str) -> Result<(), Invalid> {
    let (name, value) = pair(text, &[':', '='], "a header", "Write it as 'X-Name: value'")?;
    headers.retain(|known, _| !known.eq_ignore_ascii_case(&name));
    headers.insert(name, value);
    Ok(())
}

/// The last part of a path, which says what a file is without saying where it lies.
pub fn file_name(path: &str) -> &str {
    path.trim_end_matches(['/', '\\']).rsplit(['/', '\\']).next().unwrap_or(path)
}

/// serde quotes a string that stands where a table should, as in `headers = "Authorization: …"`.
fn without_value(message: &str) -> String {
    match message.strip_prefix("invalid type: string").and_then(|rest| rest.rsplit_once(", expected")) {
        Some((_, wanted)) => format!("invalid type: string, expected{wanted}"),
        None => message.into(),
    }
}

/// The text is never quoted back, since it may be a secret.
fn pair(text: &str, separators: &[char], what: &str, remedy: &str) -> Result<(String, Text), Invalid> {
    match text.split_once(separators) {
        Some((name, value)) if !name.trim().is_empty() => Ok((name.trim().into(), Text(value.trim().into()))),
        _ => Err(Invalid::new(format!("{what} needs a name and a value"), remedy)),
    }
}

/// Refuses a plan or run folder of a format that this version does not know.
pub(crate) fn check_format(format: u32) -> Result<(), Invalid> {
    if format == FORMAT {
        return Ok(());
    }
    let cause = format!("it has format {format}, and this loadline reads format {FORMAT}");
    Err(Invalid::new(cause, "Use the version of loadline that wrote it, or a later one"))
}
