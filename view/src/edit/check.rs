//! The run that checks a prediction on the real server, as a plan and as commands.

use loadline_shared::base::format::number;
use loadline_shared::plan::settings::{self, Control, setting};
use loadline_shared::plan::{Balancer, ChosenSlo, Class, Plan, PlanFile, RunKind};
use loadline_shared::report::prediction::Question;
use serde::Serialize;

use crate::form::{flag, quoted};

/// The settings by which a check may differ from the measured run, each with the value that turns it off.
const SETTINGS: [(&str, &str); 13] = [
    ("input-tokens", ""),
    ("data", ""),
    ("prompt-field", ""),
    ("shuffle", ""),
    ("output-tokens", ""),
    ("prefix-tokens", "0"),
    ("prefixes", ""),
    ("trace", ""),
    ("speed", ""),
    ("rate", ""),
    ("pattern", ""),
    ("arrival", "poisson"),
    ("steps", ""),
];
/// The name of the plan file of a check that flags cannot describe.
pub const PLAN_FILE: &str = "check.toml";

/// How to check a prediction on the one server that was measured.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Check {
    /// The plan of the run that checks it.
    #[serde(skip)]
    pub plan: Plan,
    /// The command that makes that run.
    pub command: String,
    /// The command that sets the run beside the prediction.
    pub compare: String,
    /// Whether `command` reads `plan` from a file, which must be saved first.
    pub needs_plan_file: bool,
}

impl Check {
    /// The check of `question`, about the `measured` run in `folder`. `plan_file` is where the plan is saved, if it is.
    pub fn new(question: &Question, measured: &Plan, folder: &str, plan_file: Option<&str>) -> Self {
        let plan = plan_for_one_replica(question, measured);
        let (folder, quote) =
            (folder.trim_end_matches(['/', '\\']), |text: &str| quoted(text).unwrap_or("RUN".into()));
        let slo = (plan.objectives() != measured.objectives())
            .then(|| format!("--slo {}", quote(&ChosenSlo::of(&plan).to_string())));
        let flags = changed_flags(&plan, measured).filter(|_| plan_file.is_none());
        let (out, needs_plan_file) = (quote(&format!("{folder}-check")), flags.is_none());
        let source = match flags {
            Some(flags) => {
                [quote(&format!("{folder}/plan.toml"))].into_iter().chain(flags).chain(slo.clone()).collect()
            }
            None => vec![quote(plan_file.unwrap_or(PLAN_FILE))],
        };
        let command = format!("loadline {} --plan {} --out {out}", plan.verb(), source.join(" "));
        let compare = ["loadline compare".into(), quote(folder), out]
            .into_iter()
            .chain(slo)
            .collect::<Vec<_>>()
            .join(" ");
        Self { plan, command, compare, needs_plan_file }
    }
}

/// The plan that sends one replica its share of the question's traffic, within the limits of the `measured` run.
fn plan_for_one_replica(question: &Question, measured: &Plan) -> Plan {
    let (replicas, kind) = (question.replicas.get(), &question.plan.kind);
    let share = |whole: f64| {
        if replicas == 1 { whole.to_string() } else { number(whole / f64::from(replicas)).replace(',', "") }
    };
    let mut file = question.plan.to_file();
    let (name, shares): (&str, Vec<String>) = match kind {
        RunKind::Rates { rates, .. } => ("rate", rates.0.iter().map(|rate| share(rate.get())).collect()),
        RunKind::Pattern { pattern, .. } => {
            let each = pattern.segments().iter();
            (
                "pattern",
                each.map(|segment| format!("{}:{}s", share(segment.rate), segment.length.as_secs_f64()))
                    .collect(),
            )
        }
        RunKind::Trace { .. } => {
            ("speed", kind.speeds().into_iter().map(|speed| share(speed * question.trace_scale)).collect())
        }
        // A sweep needs no even steps to answer for its objectives.
        _ => ("steps", Vec::from_iter((!question.plan.objectives().is_empty()).then(|| "0".into()))),
    };
    // A share that is too small for its setting leaves the whole load in place.
    let _ = setting(name).write(&mut file, &shares.iter().map(String::as_str).collect::<Vec<_>>());
    if question.balancer == Balancer::RoundRobin && kind.trace().is_none() {
        file.load.arrival = kind.arrival().of_every(replicas);
    }
    Plan { limits: measured.limits.clone(), cost: measured.cost, ..Plan::unchecked(file) }
}

/// The flags that turn the `measured` plan into `plan`, apart from its objectives. Returns `None` if no flags do.
fn changed_flags(plan: &Plan, measured: &Plan) -> Option<Vec<String>> {
    let (wanted, mut drafted) = (plan.to_file(), measured.to_file());
    let changed = SETTINGS.into_iter().filter_map(|(name, off)| {
        let [value, before] = [&wanted, &drafted].map(|file| setting(name).read(file));
        let is_used = wanted.mode().is_some_and(|mode| setting(name).is_used_in(mode))
            && !(name == "arrival" && wanted.load.trace.is_some());
        Some((name, value.clone().unwrap_or(off.into())))
            .filter(|(_, text)| value != before && is_used && !text.is_empty())
    });
    let changed: Vec<(&str, String)> = changed.collect();
    let value_of =
        |wanted: &str| changed.iter().find(|(name, _)| *name == wanted).map(|(_, text)| vec![text.as_str()]);
    settings::apply_flags(&mut drafted, value_of).ok()?;
    let traffic = |file: &PlanFile| -> Vec<Class> {
        let each = file.classes.iter().map(|class| {
            let prefixes = class.prefixes.filter(|_| class.prefix_length() > 0);
            Class { slo: None, prefix_tokens: Some(class.prefix_length()), prefixes, ..class.clone() }
        });
        each.collect()
    };
    let written = changed.iter().map(|(name, text)| match setting(name) {
        switch if switch.control == Control::Switch => Some(format!("--{name}")),
        other => flag(other, text),
    });
    written.collect::<Option<Vec<String>>>().filter(|_| traffic(&drafted) == traffic(&wanted))
}
