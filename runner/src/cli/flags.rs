//! The flags of the commands that work with a plan. Most are made from the table of settings.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, value_parser};
use loadline_shared::base::text::Invalid;
use loadline_shared::plan::settings::{self, Control, Flag, Heading, Setting};
use loadline_shared::plan::{ChosenSlo, Mode, Plan, PlanFile};

use super::typed::{ALL_STEPS, ALL_STEPS_HELP, Typed};

/// The settings that the user typed, by name, each with its values. A switch has no values.
#[derive(Debug, Default)]
pub struct TypedSettings(BTreeMap<&'static str, Vec<String>>);

impl TypedSettings {
    /// Reads the settings under the headings that pass the test.
    fn read(matches: &ArgMatches, is_wanted: impl Fn(Heading) -> bool) -> Self {
        let is_typed = |name: &str| {
            matches.ids().any(|id| id == name) && matches.value_source(name) == Some(ValueSource::CommandLine)
        };
        let values = |setting: &Setting| match setting.control {
            Control::Switch => Vec::new(),
            _ => strings(matches, setting.name),
        };
        let typed = settings::flags()
            .into_iter()
            .filter(|(setting, flag)| is_wanted(flag.heading) && is_typed(setting.name));
        Self(typed.map(|(setting, _)| (setting.name, values(setting))).collect())
    }

    fn values(&self, name: &str) -> Option<Vec<&str>> {
        Some(self.0.get(name)?.iter().map(String::as_str).collect())
    }

    /// Overrides the keys of `plan`.
    pub fn apply(&self, plan: &mut PlanFile) -> Result<(), Invalid> {
        settings::apply_flags(plan, |name| self.values(name))
    }
}

/// The flags of `sweep`, `run` and `batch`.
#[derive(Debug)]
pub struct Flags {
    pub typed: Typed,
    pub settings: TypedSettings,
    pub plan: Option<PathBuf>,
    pub api_key_env: Vec<String>,
    pub out: Option<PathBuf>,
    pub json: bool,
    pub dry_run: bool,
    pub python: Vec<String>,
}

/// The flags that set no key of the plan.
fn other_flags() -> [(Flag, Arg); 7] {
    let text = |name, flag: Flag| (flag, argument(name, &flag));
    let path = |name, flag: Flag| (flag, argument(name, &flag).value_parser(value_parser!(PathBuf)));
    let key_help = "The environment variable that holds the API key. In a batch, NAME=VARIABLE sets it for one engine \
                    [default: LOADLINE_API_KEY]";
    let out_help = "A new or empty folder for the run [default: a new one under results/]";
    let dry_run_help = "Print the request bodies, one on each line, without sending them";
    let python_help = "The Python that runs a batch's in-process engines. NAME=PATH sets it for one engine [default: python3]";
    [
        path(
            "plan",
            Flag::new(
                Heading::Options,
                1,
                "FILE",
                "Read the settings from a TOML file, such as the plan.toml of an earlier run. Flags override it",
            ),
        ),
        text("api-key-env", Flag::new(Heading::Server, 11, "VARIABLE", key_help).repeated()),
        path("out", Flag::new(Heading::Output, 1, "DIR", out_help)),
        text(
            "json",
            Flag::new(Heading::Output, 2, "", "Print the report as JSON, and nothing else on stdout"),
        ),
        text("dry-run", Flag::new(Heading::Output, 4, "", dry_run_help)),
        text(ALL_STEPS, Flag::new(Heading::Output, 5, "", ALL_STEPS_HELP)),
        text("python", Flag::new(Heading::Generator, 4, "PATH", python_help).repeated()),
    ]
}

fn argument(name: &'static str, flag: &Flag) -> Arg {
    let arg = Arg::new(name).long(name).help(flag.help).help_heading(flag.heading.title());
    let arg = arg.conflicts_with_all(flag.conflicts);
    if flag.value_name.is_empty() {
        return arg.action(ArgAction::SetTrue);
    }
    arg.value_name(flag.value_name).action(if flag.is_repeated { ArgAction::Append } else { ArgAction::Set })
}

fn setting_argument(setting: &'static Setting, flag: &Flag) -> Arg {
    let arg = argument(setting.name, flag);
    match setting.control {
        Control::Switch => arg,
        _ => arg.value_parser(|value: &str| setting.check_flag_value(value).map(|()| value.to_owned())),
    }
}

fn strings(matches: &ArgMatches, name: &str) -> Vec<String> {
    matches.get_many(name).into_iter().flatten().cloned().collect()
}

impl Args for Flags {
    fn augment_args(command: Command) -> Command {
        let load_heading = match command.get_name() {
            "sweep" => Heading::Search,
            "batch" => Heading::Batches,
            _ => Heading::Load,
        };
        // A batch parses the flags that it cannot use, so that it can say why, but its help leaves them out.
        let is_hidden =
            |setting: &Setting| load_heading == Heading::Batches && !setting.is_used_in(Mode::Batch);
        let mut flags = Vec::from(other_flags());
        for (setting, flag) in settings::flags() {
            if flag.heading == load_heading || flag.heading >= Heading::Options {
                flags.push((*flag, setting_argument(setting, flag).hide(is_hidden(setting))));
            }
        }
        flags.sort_by_key(|(flag, _)| (flag.heading, flag.position));
        command.args(flags.into_iter().map(|(_, arg)| arg)).allow_negative_numbers(true)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self {
            typed: Typed::from_arg_matches(matches)?,
            settings: TypedSettings::read(matches, |_| true),
            plan: matches.get_one("plan").cloned(),
            api_key_env: strings(matches, "api-key-env"),
            out: matches.get_one("out").cloned(),
            json: matches.get_flag("json"),
            dry_run: matches.get_flag("dry-run"),
            python: strings(matches, "python"),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

/// The flags under one heading, for `loadline report`. `HEADING` is a [`Heading`] as a number.
#[derive(Debug)]
pub struct Section<const HEADING: usize>(TypedSettings);

/// `--slo`, `--budget` and `--budget-note`.
pub type Objectives = Section<{ Heading::Objectives as usize }>;
/// `--gpus`, `--cost-per-hour` and `--demand`.
pub type Sizing = Section<{ Heading::Sizing as usize }>;

impl<const HEADING: usize> Section<HEADING> {
    /// A copy of `plan` in which these flags override their keys.
    pub fn over(&self, plan: &Plan) -> Result<Plan, Invalid> {
        let mut file = plan.to_file();
        self.0.apply(&mut file)?;
        Ok(Plan::unchecked(file))
    }
}

impl Objectives {
    /// The choices of all `--slo` flags together, or `None` if there was no such flag.
    pub fn slo(&self) -> Option<ChosenSlo> {
        self.0.values("slo")?.join("|").parse().ok()
    }
}

impl<const HEADING: usize> Args for Section<HEADING> {
    fn augment_args(command: Command) -> Command {
        let flags = settings::flags().into_iter().filter(|(_, flag)| flag.heading as usize == HEADING);
        command.args(flags.map(|(setting, flag)| setting_argument(setting, flag)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const HEADING: usize> FromArgMatches for Section<HEADING> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(TypedSettings::read(matches, |heading| heading as usize == HEADING)))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|section| *self = section)
    }
}
