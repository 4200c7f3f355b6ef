//! Turns the results of other benchmark tools into a run folder. There is one module for each tool.

mod aiperf;
mod guidellm;
mod imported;
mod json;
mod plausibility;
mod vllm;

use std::path::{Path, PathBuf};
use std::time::Duration;

use loadline_shared::FORMAT;
use loadline_shared::analysis::warning::import::ImportWarning;
use loadline_shared::base::stats::average;
use loadline_shared::base::text::{Invalid, List};
use loadline_shared::base::units::{Count, Time};
use loadline_shared::log::event::{Cause, Event};
use loadline_shared::log::import::Source;
use loadline_shared::log::record::Record;
use loadline_shared::log::step::StepKind;
use loadline_shared::log::warning::WarningText;
use loadline_shared::log::workload_info::WorkloadInfo;
use loadline_shared::plan::length::Length;
use loadline_shared::plan::settings::setting;
use loadline_shared::plan::{ChosenSlo, MAX_DATA_BYTES, MAX_STEPS, Plan, PlanFile, file_name};
use loadline_shared::report::Report;
use loadline_shared::report::snapshot::Snapshot;
use loadline_view::words;

use self::imported::{ImportedStep, Measured, altered};
use crate::error::Result;
use crate::os::text_file;
use crate::store::{self, Place, RunWriter};

const SUPPORTED_FILES: &str = "Name the JSON file of `vllm bench serve --save-result` or of GuideLLM, or AIPerf’s \
    profile_export.jsonl and profile_export_aiperf.json";

/// The contents of a run folder, before they are written.
struct Imported {
    plan: Plan,
    events: Vec<Event>,
    records: Vec<Record>,
}

/// Converts `files` into one run folder at `place`, judged by `slo`. Returns the folder and its report.
pub fn import(
    files: &[PathBuf],
    place: &Place,
    slo: &ChosenSlo,
    labels: &[String],
) -> Result<(PathBuf, Report)> {
    place.check_unused()?;
    let Imported { plan, events, records } = read(files)?;
    slo.check(&plan)?;
    let mut plan = slo.applied_to(&plan);
    let labels: Vec<&str> = labels.iter().map(String::as_str).collect();
    plan.edit(|file| setting("label").write(file, &labels))?;
    let mut writer = RunWriter::create(place, &plan, "import")?;
    writer.append(&events, &records);
    let (folder, saved) = writer.close();
    saved?;
    let (plan, summary) = store::read_run(&folder)?;
    let report = Report::new(&summary, &plan.objectives());
    store::write_reports(&folder, &report, &Snapshot::new(plan, summary))?;
    Ok((folder, report))
}

/// Reads the files of one tool as the steps of one run.
fn read(paths: &[PathBuf]) -> Result<Imported, Invalid> {
    let mut benchmarks = Vec::new();
    for path in paths {
        benchmarks.extend(read_file(path).map_err(|invalid| invalid.at(path.display()))?);
    }
    let mut benchmarks = aiperf::join_with_summaries(benchmarks)?;
    benchmarks.iter_mut().for_each(|benchmark| plausibility::remove_implausible(&mut benchmark.measured));
    benchmarks.sort_by_key(|benchmark| benchmark.began);
    check_alike(&benchmarks)?;
    let files = paths.iter().map(|path| file_name(&path.to_string_lossy()).into()).collect();
    let imported = assemble(benchmarks, files);
    let impossible = |_| altered("a figure or a time in the results is impossible");
    imported.events.iter().try_for_each(Event::check).map_err(impossible)?;
    Ok(imported)
}

/// Recognises the tool by the keys of the file's first object, and reads the file.
fn read_file(path: &Path) -> Result<Vec<ImportedStep>, Invalid> {
    if path.is_dir() {
        return Err(Invalid::new("it is a folder", SUPPORTED_FILES));
    }
    let text = json::without_python_numbers(text_file::read(path, MAX_DATA_BYTES >> 20, SUPPORTED_FILES)?);
    let keys = json::keys(&text, SUPPORTED_FILES)?;
    let has = |wanted: &[&str]| wanted.iter().all(|key| keys.contains_key(*key));
    let benchmarks = if has(&["benchmarks"]) {
        guidellm::read(&text)
    } else if has(&["completed", "duration"]) {
        vllm::read(&text)
    } else if has(&["metadata", "metrics"]) {
        aiperf::read_records(&text)
    } else if has(&["input_config"]) {
        aiperf::read_summary(&text)
    } else if has(&["meta", "steps"]) || has(&["due_ms"]) {
        Err(Invalid::new(
            "it is a loadline report, which needs no import",
            "Give its folder to `loadline report` or `loadline compare`",
        ))
    } else {
        Err(Invalid::new("it is not a result of vLLM, GuideLLM or AIPerf", SUPPORTED_FILES))
    }?;
    if benchmarks.is_empty() {
        Err(Invalid::new("it holds no benchmark", SUPPORTED_FILES))
    } else {
        Ok(benchmarks)
    }
}

/// Refuses results that cannot be the steps of one run.
fn check_alike(benchmarks: &[ImportedStep]) -> Result<(), Invalid> {
    let has = |kind: StepKind| benchmarks.iter().any(|benchmark| benchmark.kind == kind);
    let differ = |is_unlike: fn(&ImportedStep, &ImportedStep) -> bool| {
        benchmarks.iter().any(|benchmark| is_unlike(benchmark, &benchmarks[0]))
    };
    let faults = [
        (differ(|a, b| a.tool != b.tool), "the results are of different tools"),
        (differ(|a, b| a.model != b.model), "the results are of different models"),
        (
            differ(|a, b| a.api != b.api || a.target != b.target),
            "the results are of different APIs or servers",
        ),
        (
            has(StepKind::Rate) && has(StepKind::Concurrency),
            "some results are at a rate, and some at a concurrency",
        ),
        (benchmarks.len() > MAX_STEPS as usize, "there are more than 1,000 results"),
    ];
    faults.into_iter().find(|&(is_present, _)| is_present).map_or(Ok(()), |(_, cause)| {
        Err(Invalid::new(cause, "Import them one by one, and set them side by side with `loadline compare`"))
    })
}

/// Makes the plan, the events and the records of a run that has one step for each benchmark.
fn assemble(benchmarks: Vec<ImportedStep>, files: Vec<String>) -> Imported {
    let (plan, since_epoch) = (plan(&benchmarks), benchmarks[0].began);
    let (plan, withheld) = plan.without_secrets();
    let tool =
        format!("{} {}", benchmarks[0].tool.name(), benchmarks[0].version.as_deref().unwrap_or_default());
    let source = Source {
        tool: tool.trim_end().into(),
        files,
        has_delays: benchmarks.iter().all(|benchmark| benchmark.has_delays),
    };
    let start = Event::Start {
        format: FORMAT,
        version: env!("CARGO_PKG_VERSION").into(),
        since_epoch,
        server: None,
        withheld: withheld.into_iter().map(|secret| secret.what).collect(),
        workload: Box::new(WorkloadInfo { warnings: warnings_of(&benchmarks), ..WorkloadInfo::default() }),
    };
    let was_cancelled = benchmarks.iter().any(|benchmark| benchmark.was_cancelled);
    let (mut events, mut records, mut end) = (vec![start, Event::Imported(source)], Vec::new(), Time::ZERO);
    for (benchmark, step) in benchmarks.into_iter().zip(0..) {
        // Benchmarks that overlap in time are moved apart, or the tokens of one would count in the window of another.
        let at =
            (benchmark.began - since_epoch).max(if step == 0 { end } else { end + Duration::from_millis(1) });
        let (from, until) = benchmark.window();
        let ImportedStep { kind, rate, concurrency, .. } = benchmark;
        events.push(Event::Step { step, at, kind, rate, concurrency, refines: false, round: None });
        events.push(Event::StepEnd { step, from: at + from, until: at + until, cause: Cause::Done });
        end = at + until;
        match benchmark.measured {
            Measured::Figures(figures, _) => events.push(Event::Given { step, figures }),
            Measured::Requests(requests) => {
                for record in requests {
                    let (id, class) = (records.len() as u64, plan.classes[0].name.clone());
                    let due = at + record.due;
                    let sent = record.sent.map(|sent| at + sent);
                    let ended = at + record.ended;
                    end = end.max(ended);
                    records.push(Record { id, conversation: id, step, class, due, sent, ended, ..record });
                }
            }
        }
    }
    let cause = if was_cancelled { Cause::Interrupted } else { Cause::Done };
    events.push(Event::End { at: end, cause, records: Some(records.len() as u64) });
    Imported { plan, events, records }
}

/// The plan that is closest to what the tool did: the same loads, at the mean lengths.
fn plan(benchmarks: &[ImportedStep]) -> Plan {
    let (mut plan, first) = (PlanFile::default(), &benchmarks[0]);
    (plan.target.url, plan.target.model, plan.target.api) =
        (first.target.clone(), first.model.clone(), first.api);
    plan.target.stream = benchmarks.iter().any(ImportedStep::is_streamed);
    let of = |kind: StepKind| benchmarks.iter().filter(move |benchmark| benchmark.kind == kind);
    let rates = of(StepKind::Rate)
        .filter_map(|benchmark| benchmark.rate.unwrap_or(f64::INFINITY).to_string().parse().ok());
    let users = of(StepKind::Concurrency).filter_map(|benchmark| Count::new(benchmark.concurrency?));
    plan.load.rate = Some(List(rates.collect())).filter(|list| !list.0.is_empty());
    plan.load.concurrency = Some(List(users.collect())).filter(|list| !list.0.is_empty());
    plan.load.arrival = benchmarks.iter().find_map(|benchmark| benchmark.arrival).unwrap_or_default();
    plan.limits.max_concurrency = first.max_concurrency.and_then(Count::new);
    let mean =
        |index: usize| average(benchmarks.iter().filter_map(|benchmark| benchmark.mean_lengths()[index]));
    let length = |mean: Option<f64>| Some(Length::Fixed((mean?.round() as u32).clamp(1, Length::MAX)));
    (plan.classes[0].input_tokens, plan.classes[0].output_tokens) = (length(mean(0)), length(mean(1)));
    Plan::unchecked(plan)
}

/// The warnings about what the files lack and what was converted, without repeats.
fn warnings_of(benchmarks: &[ImportedStep]) -> Vec<WarningText> {
    let mut warnings = vec![ImportWarning::Imported(benchmarks[0].tool)];
    for &warning in benchmarks.iter().flat_map(|benchmark| &benchmark.warnings) {
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }
    warnings.into_iter().map(words::warning::import::text).collect()
}
