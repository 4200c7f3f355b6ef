//! Other tools' results, as run folders: a file a tool.

mod aiperf;
mod guidellm;
mod imported;
mod json;
mod plausibility;
mod vllm;

use std::path::{Path, PathBuf};
use std::time::Duration;

use loadline_shared::FORMAT;
use loadline_shared::base::stats::average;
use loadline_shared::base::text::{Invalid, List};
use loadline_shared::base::units::{Count, Time};
use loadline_shared::log::briefing::Briefing;
use loadline_shared::log::event::{Cause, Event};
use loadline_shared::log::import::Source;
use loadline_shared::log::record::Record;
use loadline_shared::log::step::StepKind;
use loadline_shared::log::warning::Warning;
use loadline_shared::plan::length::Length;
use loadline_shared::plan::settings::setting;
use loadline_shared::plan::{ChosenSlo, MAX_DATA_BYTES, MAX_STEPS, Plan, PlanFile, file_name};
use loadline_shared::report::Report;
use loadline_shared::report::snapshot::Snapshot;

use self::imported::{Foreign, Measured};
use crate::error;
use crate::os::text_file;
use crate::store::{self, Place, RunWriter};

const WANTED: &str = "Name the JSON file of `vllm bench serve --save-result` or of GuideLLM, or AIPerf’s \
    profile_export.jsonl and profile_export_aiperf.json";

/// The contents of a run folder.
pub struct Imported {
    pub plan: Plan,
    pub events: Vec<Event>,
    pub records: Vec<Record>,
}

/// Converts `files` into one run folder at `place`, judged by `slo`. Returns the folder and its report.
pub fn import(
    files: &[PathBuf],
    place: &Place,
    slo: &ChosenSlo,
    labels: &[String],
) -> error::Result<(PathBuf, Report)> {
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

/// Several files of one tool become the steps of one run.
fn read(paths: &[PathBuf]) -> Result<Imported, Invalid> {
    let mut all = Vec::new();
    for path in paths {
        all.extend(read_file(path).map_err(|invalid| invalid.at(path.display()))?);
    }
    let mut all = aiperf::paired(all)?;
    all.iter_mut().for_each(|own| plausibility::keep_credible(&mut own.measured));
    all.sort_by_key(|own| own.began);
    check_alike(&all)?;
    let files = paths.iter().map(|path| file_name(&path.to_string_lossy()).into()).collect();
    let imported = assemble(all, files);
    let impossible =
        |_| Invalid::new("a figure or a time in the results is impossible", "Use the file as it was written");
    imported.events.iter().try_for_each(Event::check).map_err(impossible)?;
    Ok(imported)
}

fn read_file(path: &Path) -> Result<Vec<Foreign>, Invalid> {
    if path.is_dir() {
        return Err(Invalid::new("it is a folder", WANTED));
    }
    let text = json::without_python_numbers(text_file::read(path, MAX_DATA_BYTES >> 20, WANTED)?);
    let keys = json::keys(&text, WANTED)?;
    let has = |wanted: &[&str]| wanted.iter().all(|key| keys.contains_key(*key));
    let found = if has(&["benchmarks"]) {
        guidellm::read(&text)
    } else if has(&["completed", "duration"]) {
        vllm::read(&text)
    } else if has(&["metadata", "metrics"]) {
        aiperf::read_records(&text)
    } else if has(&["input_config"]) {
        aiperf::read_summary(&text)
    } else if has(&["meta", "steps"]) || has(&["due_ms"]) {
        Err(Invalid::new(
            "it is loadline’s own",
            "Give its folder to `loadline report` or `loadline compare`",
        ))
    } else {
        Err(Invalid::new("it is not a result of vLLM, GuideLLM or AIPerf", WANTED))
    }?;
    if found.is_empty() { Err(Invalid::new("it holds no benchmark", WANTED)) } else { Ok(found) }
}

fn check_alike(all: &[Foreign]) -> Result<(), Invalid> {
    let has = |kind: StepKind| all.iter().any(|own| own.kind == kind);
    let differ = |is_unlike: fn(&Foreign, &Foreign) -> bool| all.iter().any(|own| is_unlike(own, &all[0]));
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
        (all.len() > MAX_STEPS as usize, "there are more than 1,000 results"),
    ];
    faults.into_iter().find(|fault| fault.0).map_or(Ok(()), |(_, cause)| {
        Err(Invalid::new(cause, "Import them one by one, and set them side by side with `loadline compare`"))
    })
}

fn assemble(all: Vec<Foreign>, files: Vec<String>) -> Imported {
    let (plan, since_epoch) = (plan(&all), all[0].began);
    let (plan, withheld) = plan.without_secrets();
    let tool = format!("{} {}", all[0].tool.name(), all[0].version.as_deref().unwrap_or_default());
    let source =
        Source { tool: tool.trim_end().into(), files, has_delays: all.iter().all(|own| own.has_delays) };
    let start = Event::Start {
        format: FORMAT,
        version: env!("CARGO_PKG_VERSION").into(),
        since_epoch,
        server: None,
        withheld: withheld.into_iter().map(|secret| secret.what).collect(),
        workload: Box::new(Briefing { warnings: lacks(&all), ..Briefing::default() }),
    };
    let was_cancelled = all.iter().any(|own| own.was_cancelled);
    let (mut events, mut records, mut end) = (vec![start, Event::Imported(source)], Vec::new(), Time::ZERO);
    for (own, step) in all.into_iter().zip(0..) {
        // Results that overlap in time are laid end to end, or one's tokens would count in the other's window.
        let at = (own.began - since_epoch).max(if step == 0 { end } else { end + Duration::from_millis(1) });
        let (from, until) = own.window();
        let Foreign { kind, rate, concurrency, .. } = own;
        events.push(Event::Step { step, at, kind, rate, concurrency, refines: false, round: None });
        events.push(Event::StepEnd { step, from: at + from, until: at + until, cause: Cause::Done });
        end = at + until;
        match own.measured {
            Measured::Figures(figures, _) => events.push(Event::Given { step, figures }),
            Measured::Requests(requests) => {
                for record in requests {
                    let (id, class) = (records.len() as u64, plan.classes[0].name.clone());
                    let (due, sent, ended) =
                        (at + record.due, record.sent.map(|sent| at + sent), at + record.ended);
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

/// As near as a plan comes to what the tool did: its loads, at the mean lengths.
fn plan(all: &[Foreign]) -> Plan {
    let (mut plan, first) = (PlanFile::default(), &all[0]);
    (plan.target.url, plan.target.model, plan.target.api) =
        (first.target.clone(), first.model.clone(), first.api);
    plan.target.stream = all.iter().any(Foreign::is_streamed);
    let of = |kind: StepKind| all.iter().filter(move |own| own.kind == kind);
    let rates =
        of(StepKind::Rate).filter_map(|own| own.rate.unwrap_or(f64::INFINITY).to_string().parse().ok());
    let users = of(StepKind::Concurrency).filter_map(|own| Count::new(own.concurrency?));
    plan.load.rate = Some(List(rates.collect())).filter(|list| !list.0.is_empty());
    plan.load.concurrency = Some(List(users.collect())).filter(|list| !list.0.is_empty());
    plan.load.arrival = all.iter().find_map(|own| own.arrival).unwrap_or_default();
    plan.limits.max_concurrency = first.cap.and_then(Count::new);
    let mean = |pick: usize| average(all.iter().filter_map(|own| own.mean_lengths()[pick]));
    let length = |mean: Option<f64>| Some(Length::Fixed((mean?.round() as u32).clamp(1, Length::MAX)));
    (plan.classes[0].input_tokens, plan.classes[0].output_tokens) = (length(mean(0)), length(mean(1)));
    Plan::unchecked(plan)
}

/// What the files lack, and what was converted.
fn lacks(all: &[Foreign]) -> Vec<Warning> {
    let seen = format!("This run was measured by {}, and not by loadline.", all[0].tool.name());
    let unknown = "What its file lacks is null: the generator’s own lag, stage times, server metrics, the timeline and any capacity.";
    let mut warnings = vec![Warning::new("imported", &seen, unknown)];
    for warning in all.iter().flat_map(|own| &own.warnings) {
        if !warnings.contains(warning) {
            warnings.push(warning.clone());
        }
    }
    warnings
}
