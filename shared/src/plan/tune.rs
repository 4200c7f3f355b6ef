//! The `[tune]` table of a plan: the settings to try, and the commands that they go into.

mod command;
mod settings;
mod template;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::command::{CommandTemplate, ServerCommand};
pub use self::settings::{Settings, shown_value};
pub use self::template::{PORT, is_reserved, placeholders};
use super::values::Text;
use crate::base::text::{Invalid, List};

/// The most candidates in a tune.
pub const MAX_CANDIDATES: usize = 256;

/// What `loadline tune` varies, and how it starts each server. `{NAME}` in `serve`, `stop`, `url` and `flags` stands for
/// a candidate's value of that setting.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename = "Tune")]
pub struct TunePlan {
    /// The command that starts a server. `{port}` is a free port on loopback. It needs `--allow-plan-commands`.
    pub serve: Option<String>,
    /// The command that stops a server which does not end with the `serve` command. It needs `--allow-plan-commands`.
    pub stop: Option<String>,
    /// Where the server answers. The default is `http://127.0.0.1:{port}`.
    pub url: Option<String>,
    /// The values to try for each setting, such as `tp = [1, 2]`. Every combination is a candidate.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub vary: IndexMap<String, List<Text>>,
    /// Candidates that are no grid, such as `[{ tp = 1, price = 3 }, { tp = 2, price = 6 }]`. Each is combined with `vary`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub candidates: Vec<Settings>,
    /// The flags of loadline whose values depend on the candidate, such as `gpus = "{tp}"`. A repeated flag has one value
    /// on each line.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub flags: IndexMap<String, Text>,
}

impl TunePlan {
    /// Whether no key is set.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Takes in the values of `--vary` and of `--candidate`. They replace the plan's values of the same settings, and
    /// its list of candidates.
    pub fn set_candidates(&mut self, vary: &[String], candidates: &[String]) -> Result<(), Invalid> {
        let mut typed = IndexMap::new();
        for text in vary {
            let remedy = "Give each setting once, with all its values, as in seqs=64,128,256";
            let is_usable =
                |(name, values): &(&str, &str)| !typed.contains_key(name.trim()) && !values.trim().is_empty();
            let new = text.split_once('=').filter(is_usable);
            let (name, values) =
                new.ok_or_else(|| Invalid::value(text, "a further setting with its values", remedy))?;
            let values = settings::split_at_commas(values).into_iter().map(Text).collect();
            typed.insert(name.trim().to_owned(), List(values));
        }
        self.vary.extend(typed);
        if !candidates.is_empty() {
            self.candidates = candidates.iter().map(|text| text.parse()).collect::<Result<_, _>>()?;
        }
        Ok(())
    }

    /// Each listed candidate with each combination of the varied values. The last setting changes fastest.
    pub fn all_candidates(&self) -> Result<Vec<Settings>, Invalid> {
        let size = |count: usize, values: &List<Text>| count.saturating_mul(values.0.len());
        if self.vary.values().fold(self.candidates.len().max(1), size) > MAX_CANDIDATES {
            let cause = format!("there are more than {MAX_CANDIDATES} candidates");
            return Err(Invalid::new(cause, "Vary fewer values, and tune again around the best"));
        }
        let mut all =
            if self.candidates.is_empty() { vec![Settings::default()] } else { self.candidates.clone() };
        for (name, List(values)) in &self.vary {
            if values.is_empty() || all.iter().any(|settings| settings.get(name).is_some()) {
                let remedy = "Give it at least one value, either with --vary or in each --candidate";
                return Err(Invalid::value(name, "a setting that can be varied", remedy));
            }
            let with_each = |settings: &Settings| {
                values.iter().map(|value| settings.clone().with(name, &value.0)).collect::<Vec<_>>()
            };
            all = all.iter().flat_map(with_each).collect();
        }
        settings::check(&all).map(|()| all)
    }
}
