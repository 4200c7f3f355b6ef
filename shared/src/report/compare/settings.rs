//! What differs between runs' plans, labels and servers, and whether it changes the work that was asked.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use statrs::statistics::Statistics;

use super::Profile;
use crate::base::format::{number, percent};
use crate::base::stats::average;
use crate::base::text::excerpt;
use crate::plan::{Class, Plan, PlanFile, settings};
use crate::report::Report;
use crate::report::snapshot::Snapshot;
use crate::summary::{Sample, SampleOutcome};

/// Mean lengths are other work if they differ by more than this share, and by so many standard errors.
const LENGTH_TOLERANCE: f64 = 0.1;
const LENGTH_ERRORS: f64 = 4.0;
const LONGEST_VALUE: usize = 200;
/// The settings that say which files were sent. The files' contents decide, where both runs have their digests.
const FILE_KEYS: [&str; 4] = ["files", "data", "prompt-field", "trace"];
const CONTENTS_KEY: &str = "contents of the files";
/// A digest is shown by this many of its first characters.
const SHOWN_DIGEST: usize = 12;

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
    pub is_imported: bool,
    /// The digests of its files. It is empty if it has none, or was saved without them.
    contents: String,
}

impl Own {
    /// A run whose files have the contents of the `reference`'s takes its names for them too.
    fn value(&self, key: &str, reference: &Self) -> String {
        let are_both_known = !self.contents.is_empty() && !reference.contents.is_empty();
        if key == CONTENTS_KEY {
            return if are_both_known { &self.contents } else { &reference.contents }.clone();
        }
        let is_of_a_file = key.rsplit(": ").next().is_some_and(|name| FILE_KEYS.contains(&name));
        let source = if is_of_a_file && are_both_known && self.contents == reference.contents {
            reference
        } else {
            self
        };
        source.values.iter().find(|own| own.0 == key).map(|own| own.2.clone()).unwrap_or_default()
    }
}

/// A mean that was measured, with its standard error.
type Length = (f64, f64);

pub(super) fn of(run: &Snapshot, report: &Report) -> Own {
    let (plan, meta, workload_info) =
        (&normalised(&run.plan), &report.meta, &run.summary.setup.workload_info);
    // A tool's own prompts and its own clock are part of what it measures.
    let tool = meta.imported.as_ref().map_or("loadline", |source| &source.tool);
    let tool = tool
        .rsplit_once(' ')
        .filter(|(_, version)| version.starts_with(char::is_numeric))
        .map_or(tool, |(name, _)| name);
    let mut values = vec![
        ("measured by".into(), true, tool.into()),
        ("kind of run".into(), true, run.plan.verb().into()),
        ("files".into(), true, workload_info.files.join(" ")),
        (CONTENTS_KEY.into(), true, String::new()),
        ("server".into(), false, meta.server.clone().unwrap_or_default()),
        ("loadline".into(), false, meta.version.clone()),
    ];
    let cached = report.analysis().key_step().and_then(|step| report.steps[step].figures.cache_hit_rate);
    let cached = cached.filter(|_| meta.shares_prompts).map(percent);
    values.extend(cached.map(|share| ("prompt tokens cached".into(), false, share)));
    values.extend(meta.labels.iter().map(|(key, value)| (format!("label {key}"), false, value.0.clone())));
    values.extend(meta.engines.iter().map(|own| {
        (format!("engine {}", own.variant.label), false, own.state.description.clone().unwrap_or_default())
    }));
    let compared = || settings::fields().filter(|field| !["label", "class-name"].contains(&field.name));
    for (nth, class) in plan.classes.iter().enumerate() {
        let alone = PlanFile { classes: vec![class.clone()], ..plan.clone() };
        for field in compared().filter(|field| nth == 0 || field.group.is_per_class()) {
            let is_named = plan.classes.len() > 1 && field.group.is_per_class();
            let key = if is_named { format!("{}: {}", class.name, field.name) } else { field.name.into() };
            values.push((key, field.is_workload(plan), field.compared_value(&alone)));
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
    let digests = plan.classes.iter().filter_map(|class| workload_info.data_digests.get(&class.name));
    let digests =
        digests.chain(&workload_info.trace_digest).map(|digest| digest.get(..SHOWN_DIGEST).unwrap_or(digest));
    Own {
        values,
        lengths,
        is_imported: meta.imported.is_some(),
        contents: digests.collect::<Vec<_>>().join(" "),
    }
}

/// The plan without what makes no difference to the work.
fn normalised(plan: &Plan) -> PlanFile {
    let mut plan = plan.to_file();
    plan.drop_unused();
    let is_alone = plan.classes.len() == 1;
    for class in &mut plan.classes {
        // With a dataset, one turn cuts its conversations short.
        class.turns.take_if(|turns| class.data.is_none() && turns.longest() == 1);
        class.weight = if is_alone { Class::default().weight } else { class.weight };
        if let Some(extra_body) = &mut class.extra_body {
            extra_body.0.sort_keys();
            extra_body.0.values_mut().for_each(Value::sort_all_objects);
        }
    }
    plan
}

fn length(run: &Snapshot, of: fn(&Sample) -> Option<u32>) -> Option<Length> {
    let samples = run
        .summary
        .steps
        .iter()
        .flat_map(|step| step.samples())
        .filter(|sample| sample.outcome == SampleOutcome::Ok);
    let lengths: Vec<f64> = samples.filter_map(|sample| of(&sample)).map(f64::from).collect();
    (lengths.len() > 1)
        .then(|| (lengths.iter().mean(), (lengths.iter().variance() / lengths.len() as f64).sqrt()))
}

/// The base is shown by its latest run, or where its runs' workloads differ, by all of them.
pub(super) fn differences(base: &[Profile], runs: &[Profile]) -> Vec<Setting> {
    let shown: Vec<&Own> = base.last().into_iter().chain(runs).map(|profile| &profile.own).collect();
    let value = |own: &Own, key: &str| own.value(key, &runs[0].own);
    let (mut settings, mut seen) = (Vec::new(), BTreeSet::new());
    // An import's plan has only its mean lengths, which are compared below, as they were measured.
    let planned_lengths = ["input-tokens", "output-tokens"].map(String::from);
    seen.extend(planned_lengths.iter().filter(|_| shown.iter().any(|own| own.is_imported)));
    for (key, is_workload, _) in shown.iter().flat_map(|own| &own.values).filter(|own| seen.insert(&own.0)) {
        let mut values: Vec<String> = shown.iter().map(|own| value(own, key)).collect();
        let earlier = base.iter().map(|profile| (value(&profile.own, key), profile.member.name.as_str()));
        if let Some(mixed) = mixed_values(&earlier.collect::<Vec<_>>()).filter(|_| *is_workload) {
            values[0] = mixed;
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

/// The most common value of a history's runs, and each other value with its run's name. `None` if all agree.
fn mixed_values(values: &[(String, &str)]) -> Option<String> {
    let times = |value: &String| values.iter().filter(|(other, _)| other == value).count();
    let (usual, _) = values.iter().max_by_key(|(value, _)| times(value))?;
    let shown =
        |value: &str| if value.is_empty() { "not set".into() } else { excerpt(value, LONGEST_VALUE / 4) };
    let odd = values.iter().filter(|(value, _)| value != usual);
    let odd: Vec<String> = odd.map(|(value, name)| format!("{} in {name}", shown(value))).collect();
    (!odd.is_empty()).then(|| format!("{}, but {}", shown(usual), odd.join(", ")))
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
