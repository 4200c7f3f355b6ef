//! The flags of the commands that work with a plan. Most are made from the table of settings.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, value_parser};
use loadline_shared::base::text::Invalid;
use loadline_shared::plan::settings::{self, Control, Flag, Heading, Setting};
use loadline_shared::plan::tune::{PORT, is_reserved, placeholders};
use loadline_shared::plan::{ChosenSlo, Mode, Plan, PlanFile, Text};

use super::typed::{ALL_STEPS, ALL_STEPS_HELP, Typed};
use crate::error;
use crate::modes::observed_lengths;

const WORKLOAD_FROM: &str = "workload-from";
const WORKLOAD_FROM_FLAG: Flag = Flag::new(
    Heading::Workload,
    3,
    "URL|FILE",
    "Take the lengths of prompts and replies from real traffic: the metrics page of vLLM or SGLang, a saved copy of it, or a run's folder",
)
.conflicts_with(&["workload", "data", "trace"]);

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

    /// Takes out the settings whose values depend on a tune's candidate, with one value on each line.
    pub fn take_varying(&mut self) -> Vec<(String, Text)> {
        let varying = self.0.extract_if(.., |_, values| values.iter().any(|value| is_varying(value)));
        varying.map(|(name, values)| (name.into(), Text(values.join("\n")))).collect()
    }

    /// Overrides the keys of `plan`.
    pub fn apply(&self, plan: &mut PlanFile) -> Result<(), Invalid> {
        settings::apply_flags(plan, |name| self.values(name))
    }
}

/// Gives `plan` the lengths that `source` has seen, if `--workload-from` names one.
pub fn apply_observed_lengths(source: Option<&str>, plan: &mut PlanFile) -> error::Result<()> {
    let Some(source) = source else { return Ok(()) };
    let [prompts, replies] = observed_lengths::read(source)?.map(|length| vec![length.to_string()]);
    Ok(TypedSettings([("input-tokens", prompts), ("output-tokens", replies)].into()).apply(plan)?)
}

/// The flags of `sweep`, `run`, `tune` and `batch`.
#[derive(Debug)]
pub struct Flags {
    pub typed: Typed,
    pub settings: TypedSettings,
    pub plan: Option<PathBuf>,
    pub workload_from: Option<String>,
    pub api_key_env: Vec<String>,
    pub out: Option<PathBuf>,
    pub json: bool,
    pub dry_run: bool,
    pub python: Vec<String>,
}

/// The flags that set no key of the plan.
fn other_flags() -> [(Flag, Arg); 8] {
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
        text(WORKLOAD_FROM, WORKLOAD_FROM_FLAG),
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

/// Whether a tune fills in some part of `value`.
fn is_varying(value: &str) -> bool {
    placeholders(value).any(|name| name == PORT || !is_reserved(name))
}

/// Like [`setting_argument`], for a tune. A value that varies is checked once it has been filled in.
fn tuned_argument(setting: &'static Setting, flag: &Flag) -> Arg {
    let check = |value: &str| if is_varying(value) { Ok(()) } else { setting.check_flag_value(value) };
    match setting.control {
        Control::Switch => argument(setting.name, flag),
        _ => argument(setting.name, flag)
            .value_parser(move |value: &str| check(value).map(|()| value.to_owned())),
    }
}

fn strings(matches: &ArgMatches, name: &str) -> Vec<String> {
    matches.get_many(name).into_iter().flatten().cloned().collect()
}

impl Args for Flags {
    fn augment_args(command: Command) -> Command {
        let load_heading = match command.get_name() {
            "sweep" | "tune" => Heading::Search,
            "batch" => Heading::Batches,
            _ => Heading::Load,
        };
        // A batch parses the flags that it cannot use, so that it can say why, but its help leaves them out.
        let is_hidden =
            |setting: &Setting| load_heading == Heading::Batches && !setting.is_used_in(Mode::Batch);
        let argument_of = if command.get_name() == "tune" { tuned_argument } else { setting_argument };
        let mut flags = Vec::from(other_flags());
        for (setting, flag) in settings::flags() {
            if flag.heading == load_heading || flag.heading >= Heading::Options {
                flags.push((*flag, argument_of(setting, flag).hide(is_hidden(setting))));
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
            workload_from: matches.get_one(WORKLOAD_FROM).cloned(),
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

/// The flags of `predict` that change the measured plan.
#[derive(Debug)]
pub struct QuestionFlags {
    settings: TypedSettings,
    workload_from: Option<String>,
}

impl QuestionFlags {
    /// The settings that are parsed only to say why a prediction cannot use them.
    const HIDDEN: [&str; 7] = ["concurrency", "turns", "think", "images", "image-size", "extra-body", "salt"];

    /// Overrides the keys of `plan`.
    pub fn apply(&self, plan: &mut PlanFile) -> error::Result<()> {
        apply_observed_lengths(self.workload_from.as_deref(), plan)?;
        Ok(self.settings.apply(plan)?)
    }
}

impl Args for QuestionFlags {
    fn augment_args(command: Command) -> Command {
        let is_wanted = |(setting, flag): &(&Setting, &Flag)| {
            matches!(flag.heading, Heading::Load | Heading::Workload | Heading::Sizing)
                || ["slo", "arrival"].contains(&setting.name)
        };
        let each = settings::flags().into_iter().filter(is_wanted);
        let each = each.map(|(setting, flag)| {
            setting_argument(setting, flag).hide(Self::HIDDEN.contains(&setting.name))
        });
        let command = command.args(each).arg(argument(WORKLOAD_FROM, &WORKLOAD_FROM_FLAG));
        command.mut_arg("arrival", |arrival| arrival.help_heading(Heading::Load.title()))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for QuestionFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self {
            settings: TypedSettings::read(matches, |_| true),
            workload_from: matches.get_one(WORKLOAD_FROM).cloned(),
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
/// `--gpus`, `--cost-per-hour`, `--demand`, `--spare` and `--price`.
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
