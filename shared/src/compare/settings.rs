//! What differs between runs' plans, labels and servers, and whether it changes the work that was asked.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use statrs::statistics::Statistics;

use super::Profile;
use crate::form::{FIELDS, Field, Group};
use crate::format::{number, percent};
use crate::plan::Plan;
use crate::report::Report;
use crate::snapshot::Snapshot;
use crate::stats::average;
use crate::summary::{Fate, Sample};
use crate::text::excerpt;

/// Mean lengths are other work if they differ by more than this share, and by so many standard errors.
const LENGTH_TOLERANCE: f64 = 0.1;
const LENGTH_ERRORS: f64 = 4.0;
const LONGEST_VALUE: usize = 200;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    /// A flag's name, `label KEY`, or something that was measured.
    pub key: String,
    pub is_workload: bool,
    /// The base's, and then each run's. It is empty where it was not set.
    pub values: Vec<String>,
}

/// Those of one run.
#[derive(Debug, Clone)]
pub(super) struct Own {
    /// Each with whether it is part of the workload.
    values: Vec<(String, bool, String)>,
    lengths: Vec<(&'static str, Option<Length>)>,
    is_imported: bool,
}

/// A mean that was measured, with its standard error.
type Length = (f64, f64);

fn is_workload(field: &Field, plan: &Plan) -> bool {
    match (field.group, field.name) {
        (_, "steps" | "effort" | "repeats") => false,
        (
            Group::Lengths
            | Group::Data
            | Group::Workload
            | Group::Conversations
            | Group::Requests
            | Group::Trace
            | Group::Load(_),
            _,
        ) => true,
        (_, "class-weight" | "api" | "no-stream" | "no-ignore-eos" | "arrival" | "by" | "retries") => true,
        (_, "requests") => plan.load.rates().any(f64::is_infinite),
        (_, "max-concurrency" | "max-rate") => !plan.load.is_sweep(),
        _ => false,
    }
}

pub(super) fn of(run: &Snapshot, report: &Report) -> Own {
    let (plan, meta) = (&run.plan, &report.meta);
    // A tool's own prompts and its own clock are part of what it measures.
    let tool = meta.imported.as_ref().map_or("loadline", |source| &source.tool);
    let tool = tool
        .rsplit_once(' ')
        .filter(|(_, version)| version.starts_with(char::is_numeric))
        .map_or(tool, |(name, _)| name);
    let mut values = vec![
        ("measured by".into(), true, tool.into()),
        ("kind of run".into(), true, plan.verb().into()),
        ("files".into(), true, run.summary.setup.briefing.files.join(" ")),
        ("server".into(), false, meta.server.clone().unwrap_or_default()),
        ("loadline".into(), false, meta.version.clone()),
    ];
    let cached = report.telling_step().and_then(|step| report.steps[step].figures.cache_hit_rate);
    let cached = cached.filter(|_| meta.shares_prompts).map(percent);
    values.extend(cached.map(|share| ("prompt tokens cached".into(), false, share)));
    values.extend(meta.labels.iter().map(|(key, value)| (format!("label {key}"), false, value.0.clone())));
    values.extend(meta.engines.iter().map(|own| {
        (format!("engine {}", own.variant.label), false, own.state.description.clone().unwrap_or_default())
    }));
    let counts = |field: &&Field| !["label", "class-name"].contains(&field.name);
    let default = Plan::default();
    for (nth, class) in plan.classes.iter().enumerate() {
        let alone = Plan { classes: vec![class.clone()], ..plan.clone() };
        for field in FIELDS.iter().filter(counts).filter(|field| nth == 0 || field.group.is_of_a_class()) {
            let is_named = plan.classes.len() > 1 && field.group.is_of_a_class();
            let key = if is_named { format!("{}: {}", class.name, field.name) } else { field.name.into() };
            let value = Some(field.text_in(&alone)).filter(|text| *text != field.text_in(&default));
            values.push((key, is_workload(field, plan), value.unwrap_or_default()));
        }
    }
    let given = |nth: usize| {
        let means = run.summary.steps.iter().filter_map(|step| step.given.as_ref()?.mean_lengths()[nth]);
        average(means).map(|mean| (mean, 0.0))
    };
    // A chat template lengthens a prompt that is the same work, so prompts count only where no plan gives their length.
    let lengths = vec![
        ("mean reply, tokens", length(run, |sample| sample.output_tokens).or(given(1))),
        (
            "mean prompt, tokens",
            length(run, |sample| sample.input_tokens).or(given(0)).filter(|_| meta.imported.is_some()),
        ),
    ];
    Own { values, lengths, is_imported: meta.imported.is_some() }
}

fn length(run: &Snapshot, of: fn(&Sample) -> Option<u32>) -> Option<Length> {
    let samples =
        run.summary.steps.iter().flat_map(|step| step.samples()).filter(|sample| sample.fate == Fate::Ok);
    let lengths: Vec<f64> = samples.filter_map(|sample| of(&sample)).map(f64::from).collect();
    (lengths.len() > 1)
        .then(|| (lengths.iter().mean(), (lengths.iter().variance() / lengths.len() as f64).sqrt()))
}

/// The base is shown by its latest run, or by an earlier one whose workload was not that.
pub(super) fn differences(base: &[Profile], runs: &[Profile]) -> Vec<Setting> {
    let shown: Vec<&Own> = base.last().into_iter().chain(runs).map(|profile| &profile.own).collect();
    let value = |own: &Own, key: &str| {
        own.values.iter().find(|own| own.0 == key).map(|own| own.2.clone()).unwrap_or_default()
    };
    let (mut settings, mut seen) = (Vec::new(), BTreeSet::new());
    // An import's plan has only its mean lengths, which are compared below, as they were measured.
    let planned_lengths = ["input-tokens", "output-tokens"].map(String::from);
    seen.extend(planned_lengths.iter().filter(|_| shown.iter().any(|own| own.is_imported)));
    for (key, is_workload, _) in shown.iter().flat_map(|own| &own.values).filter(|own| seen.insert(&own.0)) {
        let mut values: Vec<String> = shown.iter().map(|own| value(own, key)).collect();
        let mut earlier = base.iter().filter(|_| *is_workload).map(|profile| value(&profile.own, key));
        if let Some(other) = earlier.find(|other| *other != values[0]) {
            values[0] = format!("{} or {other}", values[0]);
        }
        if values.iter().any(|own| *own != values[0]) {
            let values = values.iter().map(|own| excerpt(own, LONGEST_VALUE)).collect();
            settings.push(Setting { key: key.clone(), is_workload: *is_workload, values });
        }
    }
    // If the plans already differ, so do the lengths, and that says nothing new.
    if settings.iter().all(|setting| !setting.is_workload) || shown.iter().any(|own| own.is_imported) {
        settings.extend((0..shown[0].lengths.len()).filter_map(|nth| other_length(&shown, nth)));
    }
    settings.sort_by_key(|setting| !setting.is_workload);
    settings
}

fn other_length(all: &[&Own], nth: usize) -> Option<Setting> {
    let (key, (base, base_error)) = (all[0].lengths[nth].0, all[0].lengths[nth].1?);
    let is_other = |(mean, error): Length| {
        (mean - base).abs() > (LENGTH_TOLERANCE * base).max(LENGTH_ERRORS * error.hypot(base_error))
    };
    let each = || all.iter().map(|own| own.lengths[nth].1);
    let values = each().map(|own| own.map(|(mean, _)| number(mean)).unwrap_or_default()).collect();
    each().flatten().any(is_other).then(|| Setting { key: key.into(), is_workload: true, values })
}
