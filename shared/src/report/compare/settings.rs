//! The settings that differ between runs, and whether each difference changes the work asked of the server.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use statrs::statistics::Statistics;

use crate::base::format::{number, percent};
use crate::base::stats::average;
use crate::base::text::excerpt;
use crate::plan::settings;
use crate::plan::{Class, Cost, Plan, PlanFile, Turns};
use crate::report::Report;
use crate::report::snapshot::Snapshot;
use crate::summary::{Sample, SampleOutcome};

/// Two mean lengths are different work if |difference| > max(`LENGTH_TOLERANCE` × the base's mean,
/// `LENGTH_STANDARD_ERRORS` × the standard error of the difference).
const LENGTH_TOLERANCE: f64 = 0.1;
const LENGTH_STANDARD_ERRORS: f64 = 4.0;
const MAX_VALUE_CHARS: usize = 200;
/// The limit on each value where one cell lists several.
const MAX_LISTED_VALUE_CHARS: usize = 50;
/// The settings that say which files were sent. If both runs have digests of their files, the digests decide.
const FILE_KEYS: [&str; 4] = ["files", "data", "prompt-field", "trace"];
const CONTENTS_KEY: &str = "contents of the files";
const REPLY_LENGTH_KEY: &str = "mean reply, tokens";
const SHOWN_DIGEST_CHARS: usize = 12;

/// A setting whose value is not the same in all runs of a comparison.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    /// A flag's name, `label KEY`, or the name of something that was measured.
    pub key: String,
    /// Whether the setting changes the work asked of the server.
    pub is_workload: bool,
    /// The base's value, and then each run's. A value is empty where the setting was not set.
    pub values: Vec<String>,
}

impl Setting {
    /// Whether the runs asked for different work. Replies of another length may instead be a sign of a broken model.
    pub(super) fn is_planned_workload(&self) -> bool {
        self.is_workload && self.key != REPLY_LENGTH_KEY
    }
}

/// All settings of one run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct RunSettings {
    entries: Vec<Entry>,
    reply_length: Option<MeanLength>,
    prompt_length: Option<MeanLength>,
    pub is_imported: bool,
    /// The digests of the run's files. It is empty if the run has no files, or was saved without digests.
    digests: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Entry {
    key: String,
    is_workload: bool,
    value: String,
}

impl Entry {
    fn workload(key: &str, value: String) -> Self {
        Self { key: key.into(), is_workload: true, value }
    }

    fn other(key: &str, value: String) -> Self {
        Self { key: key.into(), is_workload: false, value }
    }
}

/// A measured mean length, in tokens.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct MeanLength {
    mean: f64,
    standard_error: f64,
}

impl RunSettings {
    pub fn new(run: &Snapshot, report: &Report) -> Self {
        let (meta, workload_info) = (&report.meta, &run.summary.setup.workload_info);
        // The tool counts as workload, since its prompts and its clock are part of what it measures.
        let tool = meta.imported.as_ref().map_or("loadline", |source| without_version(&source.tool));
        let mut entries = vec![
            Entry::workload("measured by", tool.into()),
            Entry::workload("kind of run", run.plan.verb().into()),
            Entry::workload("files", workload_info.files.join(" ")),
            Entry::workload(CONTENTS_KEY, String::new()),
            Entry::other("server", meta.server.clone().unwrap_or_default()),
            Entry::other("loadline", meta.version.clone()),
        ];
        let cached = report.analysis().key_step().and_then(|step| report.steps[step].figures.cache_hit_rate);
        if let Some(share) = cached.filter(|_| meta.shares_prompts) {
            entries.push(Entry::other("prompt tokens cached", percent(share)));
        }
        for (key, value) in &meta.labels {
            entries.push(Entry::other(&format!("label {key}"), value.0.clone()));
        }
        for engine in &meta.engines {
            let description = engine.state.description.clone().unwrap_or_default();
            entries.push(Entry::other(&format!("engine {}", engine.variant.label), description));
        }
        entries.extend(plan_entries(&normalised(&run.plan)));

        // An import without requests has only the means that its tool reported.
        let [reported_prompt, reported_reply] = [0, 1].map(|side| {
            let means = run.summary.steps.iter().filter_map(|step| step.given.as_ref()?.mean_lengths()[side]);
            average(means).map(|mean| MeanLength { mean, standard_error: 0.0 })
        });
        let data_digests =
            run.plan.classes.iter().filter_map(|class| workload_info.data_digests.get(&class.name));
        let digests: Vec<&str> = data_digests
            .chain(&workload_info.trace_digest)
            .map(|digest| digest.get(..SHOWN_DIGEST_CHARS).unwrap_or(digest))
            .collect();
        let is_imported = meta.imported.is_some();
        Self {
            entries,
            // The length of an answer is the model's own choice, and so is part of what is compared.
            reply_length: mean_length(run, |sample| {
                sample.output_tokens.filter(|_| !sample.kind.has_answer())
            })
            .or(reported_reply),
            // A chat template makes the same prompt longer, so measured prompts count only where no plan gives
            // their length.
            prompt_length: mean_length(run, |sample| sample.input_tokens)
                .or(reported_prompt)
                .filter(|_| is_imported),
            is_imported,
            digests: digests.join(" "),
        }
    }

    /// Replaces the values of the sizing settings.
    pub fn set_cost(&mut self, cost: Cost) {
        let plan = PlanFile { cost, ..PlanFile::default() };
        for setting in settings::fields().filter(|setting| setting.group.is_of_cost()) {
            if let Some(entry) = self.entries.iter_mut().find(|entry| entry.key == setting.name) {
                entry.value = setting.compared_value(&plan);
            }
        }
    }

    /// The value of a setting. If the run's files have the same contents as those of `reference`, they are given
    /// the same names too, so that a renamed file is no difference.
    fn value(&self, key: &str, reference: &Self) -> String {
        let have_digests = !self.digests.is_empty() && !reference.digests.is_empty();
        if key == CONTENTS_KEY {
            return if have_digests { &self.digests } else { &reference.digests }.clone();
        }
        let names_a_file = key.rsplit(": ").next().is_some_and(|name| FILE_KEYS.contains(&name));
        let run =
            if names_a_file && have_digests && self.digests == reference.digests { reference } else { self };
        run.entries.iter().find(|entry| entry.key == key).map(|entry| entry.value.clone()).unwrap_or_default()
    }
}

fn without_version(tool: &str) -> &str {
    match tool.rsplit_once(' ') {
        Some((name, version)) if version.starts_with(char::is_numeric) => name,
        _ => tool,
    }
}

/// The plan without what makes no difference to the work.
fn normalised(plan: &Plan) -> PlanFile {
    let mut plan = plan.to_file();
    plan.drop_unused();
    let has_one_class = plan.classes.len() == 1;
    for class in &mut plan.classes {
        // One turn is the default for synthetic prompts. For a dataset, it cuts the conversations short.
        class.turns.take_if(|turns| class.data.is_none() && *turns == Turns::ONE);
        if has_one_class {
            class.weight = Class::default().weight;
        }
        if let Some(extra_body) = &mut class.extra_body {
            extra_body.0.sort_keys();
            extra_body.0.values_mut().for_each(Value::sort_all_objects);
        }
    }
    plan
}

/// An entry for each setting of the table. If there are several classes, a class's keys begin with its name.
fn plan_entries(plan: &PlanFile) -> Vec<Entry> {
    let compared = settings::fields().filter(|setting| !["label", "class-name"].contains(&setting.name));
    let mut entries = Vec::new();
    for (nth, class) in plan.classes.iter().enumerate() {
        let class_alone = PlanFile { classes: vec![class.clone()], ..plan.clone() };
        for setting in compared.clone().filter(|setting| nth == 0 || setting.group.is_per_class()) {
            let names_class = plan.classes.len() > 1 && setting.group.is_per_class();
            entries.push(Entry {
                key: if names_class {
                    format!("{}: {}", class.name, setting.name)
                } else {
                    setting.name.into()
                },
                is_workload: setting.is_workload(plan),
                value: setting.compared_value(&class_alone),
            });
        }
    }
    entries
}

/// The mean of `tokens` over the requests that succeeded. It needs at least two.
fn mean_length(run: &Snapshot, tokens: fn(&Sample) -> Option<u32>) -> Option<MeanLength> {
    let samples = run.summary.steps.iter().flat_map(|step| step.samples());
    let succeeded = samples.filter(|sample| sample.outcome == SampleOutcome::Ok);
    let lengths: Vec<f64> = succeeded.filter_map(|sample| tokens(&sample)).map(f64::from).collect();
    (lengths.len() > 1).then(|| MeanLength {
        mean: lengths.iter().mean(),
        standard_error: (lengths.iter().variance() / lengths.len() as f64).sqrt(),
    })
}

/// The settings that differ, with those of the workload first. The base is represented by its latest run, except
/// that a workload setting on which the base's runs disagree lists all their values. Each run of the base
/// comes with its name.
pub(super) fn differences(base: &[(&str, &RunSettings)], runs: &[&RunSettings]) -> Vec<Setting> {
    let columns: Vec<&RunSettings> =
        base.last().map(|(_, run)| run).into_iter().chain(runs).copied().collect();
    let has_import = columns.iter().any(|run| run.is_imported);
    // An import's plan has only mean lengths, so the measured lengths are compared instead of the planned ones.
    let mut done_keys =
        if has_import { BTreeSet::from(["input-tokens", "output-tokens"]) } else { BTreeSet::new() };
    let mut settings = Vec::new();
    for Entry { key, is_workload, .. } in columns.iter().flat_map(|run| &run.entries) {
        if !done_keys.insert(key) {
            continue;
        }
        let value_in = |run: &RunSettings| run.value(key, runs[0]);
        let mut values: Vec<String> = columns.iter().map(|run| value_in(run)).collect();
        let history: Vec<(String, &str)> = base.iter().map(|&(name, run)| (value_in(run), name)).collect();
        if let Some(mixed) = mixed_values(&history).filter(|_| *is_workload) {
            values[0] = mixed;
        }
        if values.iter().any(|value| *value != values[0]) {
            let values = values.iter().map(|value| excerpt(value, MAX_VALUE_CHARS)).collect();
            settings.push(Setting { key: key.clone(), is_workload: *is_workload, values });
        }
    }
    // If the planned workloads already differ, different lengths are expected and say nothing new.
    if has_import || settings.iter().all(|setting| !setting.is_workload) {
        settings.extend(length_difference(REPLY_LENGTH_KEY, &columns, |run| run.reply_length));
        settings.extend(length_difference("mean prompt, tokens", &columns, |run| run.prompt_length));
    }
    settings.sort_by_key(|setting| !setting.is_workload);
    settings
}

/// The most common value in a history, followed by each other value with its run's name. Returns `None` if all agree.
fn mixed_values(values: &[(String, &str)]) -> Option<String> {
    let occurrences = |value: &String| values.iter().filter(|(other, _)| other == value).count();
    let (most_common, _) = values.iter().max_by_key(|(value, _)| occurrences(value))?;
    let shown = |value: &str| {
        if value.is_empty() { "not set".into() } else { excerpt(value, MAX_LISTED_VALUE_CHARS) }
    };
    let others = values.iter().filter(|(value, _)| value != most_common);
    let others: Vec<String> = others.map(|(value, name)| format!("{} in {name}", shown(value))).collect();
    (!others.is_empty()).then(|| format!("{}, but {}", shown(most_common), others.join(", ")))
}

/// A row for a mean length, if that of any run is far from that of the base, which is the first column.
fn length_difference(
    key: &str,
    columns: &[&RunSettings],
    length: fn(&RunSettings) -> Option<MeanLength>,
) -> Option<Setting> {
    let lengths: Vec<Option<MeanLength>> = columns.iter().map(|run| length(run)).collect();
    let base = lengths[0]?;
    let differs = |other: &MeanLength| {
        let noise = LENGTH_STANDARD_ERRORS * other.standard_error.hypot(base.standard_error);
        (other.mean - base.mean).abs() > (LENGTH_TOLERANCE * base.mean).max(noise)
    };
    let values = lengths.iter().map(|length| length.map(|length| number(length.mean)).unwrap_or_default());
    lengths.iter().flatten().any(differs).then(|| Setting {
        key: key.into(),
        is_workload: true,
        values: values.collect(),
    })
}
