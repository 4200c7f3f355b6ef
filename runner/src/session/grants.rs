//! What only the user may choose, because plan files are shared: the API keys to send, and the programs to run.

use std::collections::BTreeMap;
use std::path::PathBuf;

use loadline_shared::base::text::Invalid;
use loadline_shared::plan::{Engine, Plan, Withheld, named};

/// The keys and the Python interpreters that the user has given for a run.
#[derive(Default)]
pub struct Grants {
    pub api_key: ByEngine<String>,
    pub python: ByEngine<PathBuf>,
}

impl Grants {
    /// The plan without its secrets and without any of these API keys, and what was taken out of it.
    pub fn without_secrets(&self, plan: &Plan) -> (Plan, Vec<Withheld>) {
        self.api_key.values().fold(plan.without_secrets(), |(plan, mut withheld), key| {
            let (plan, more) = plan.without_secrets_or(Some(key));
            withheld.extend(more);
            (plan, withheld)
        })
    }
}

/// Refuses an engine option from the plan's file that could run code, unless the user has consented by naming the
/// Python.
pub fn check_consent(in_file: &[Engine], plan: &Plan, python: &ByEngine<PathBuf>) -> Result<(), Invalid> {
    let unnamed = plan.engines().iter().filter(|engine| python.of(&engine.name).is_none());
    let mut options = unnamed.flat_map(Engine::options_with_code);
    match options.find(|option| {
        in_file.iter().flat_map(Engine::options_with_code).any(|from_file| from_file == *option)
    }) {
        None => Ok(()),
        Some((key, _)) => Err(Invalid::new(
            format!("the plan sets {key}, which could make an engine run code of the plan’s choosing"),
            "If you trust the plan, say so by naming the Python, as in --python python3",
        )),
    }
}

/// A default value, and overrides for single engines of a batch.
pub struct ByEngine<T> {
    pub all: Option<T>,
    overrides: BTreeMap<String, T>,
}

impl<T> Default for ByEngine<T> {
    fn default() -> Self {
        Self::for_all(None)
    }
}

impl<T> ByEngine<T> {
    pub fn for_all(all: Option<T>) -> Self {
        Self { all, overrides: BTreeMap::new() }
    }

    /// Parses the values of a repeated flag. In a batch, a value that begins with `NAME=` is for that engine alone.
    pub fn read(
        flags: &[String],
        plan: &Plan,
        value: impl Fn(&str) -> Result<T, Invalid>,
    ) -> Result<Self, Invalid> {
        let mut read = Self::default();
        for flag in flags {
            let earlier = match named(flag) {
                (Some(name), text) if plan.is_batch() => {
                    let parsed = value(text)?;
                    plan.engine(name)?;
                    read.overrides.insert(name.into(), parsed)
                }
                _ => read.all.replace(value(flag)?),
            };
            if earlier.is_some() {
                let cause = "--api-key-env or --python is given twice for the same server or engine";
                return Err(Invalid::new(
                    cause,
                    "Keep one; in a batch, NAME= before the value makes it one engine’s",
                ));
            }
        }
        Ok(read)
    }

    /// The value for `engine`.
    pub fn of(&self, engine: &str) -> Option<&T> {
        self.overrides.get(engine).or(self.all.as_ref())
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.all.iter().chain(self.overrides.values())
    }
}
