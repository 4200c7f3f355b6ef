//! The names of the flags that the user typed. A flag that has no effect is refused even if it was typed with its
//! default value.

use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, FromArgMatches};
use loadline_shared::base::text::Invalid;
use loadline_shared::plan::{Plan, no_effect};

/// The flag that lists every step of a sweep, and its help.
pub const ALL_STEPS: &str = "all-steps";
pub const ALL_STEPS_HELP: &str =
    "List every step of a sweep, with more columns [default: only the key steps]";

/// The names of the typed flags, without their dashes. This type adds no flag. It must be read before any derived
/// flag, since clap removes each value from the matches as it reads it.
#[derive(Debug, Default)]
pub struct Typed(Vec<String>);

impl Typed {
    pub fn has(&self, flag: &str) -> bool {
        self.0.iter().any(|typed| typed == flag)
    }

    /// If `are_unused`, refuses the first of `flags` that was typed. `why` follows the words "has no effect".
    pub fn refuse_if(&self, are_unused: bool, flags: &[&str], why: &str) -> Result<(), Invalid> {
        match flags.iter().find(|flag| are_unused && self.has(flag)) {
            Some(flag) => Err(no_effect(flag, why)),
            None => Ok(()),
        }
    }

    /// Refuses `--all-steps` where every step is printed anyway: outside a sweep, and in JSON or an export.
    pub fn refuse_unused_all_steps(&self, plan: &Plan, is_export: bool) -> Result<(), Invalid> {
        self.refuse_if(!plan.is_sweep(), &[ALL_STEPS], "outside a sweep, where every step is listed")?;
        self.refuse_if(is_export, &[ALL_STEPS], "with --json or --export")
    }
}

impl FromArgMatches for Typed {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let ids = matches.ids().map(|id| id.as_str());
        let typed = ids.filter(|id| matches.value_source(id) == Some(ValueSource::CommandLine));
        Ok(Self(typed.map(|id| id.replace('_', "-")).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|typed| *self = typed)
    }
}

impl Args for Typed {
    fn augment_args(command: Command) -> Command {
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        command
    }
}
