//! Reduces a run to what a comparison needs of it, so that many runs fit in memory.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::cache_use::CacheUse;
use super::estimates::{Entry, answers, batches, errors, latencies, replies, sized, throughput};
use super::member::{Member, curve_point, latency_objectives};
use super::noise::Estimate;
use super::quality;
use super::settings::{self, RunSettings};
use super::{CURVE_SHARES, Figure, Subject};
use crate::analysis::{StepReport, Throughput};
use crate::base::stats::ratio;
use crate::log::event::{Cause, Status};
use crate::log::record::ErrorKind;
use crate::log::step::StepKind;
use crate::log::warning::WarningText;
use crate::plan::slo::Slo;
use crate::plan::{By, Class, Cost};
use crate::report::label::{self, in_class};
use crate::report::ranking::SweepResult;
use crate::report::sizing::{Sizing, Supply};
use crate::report::snapshot::Snapshot;
use crate::report::{Conclusion, Report};
use crate::summary::{Recording, SampleOutcome, StepSummary, Summary, Typical, by_due};
use crate::verdict::Verdict;

/// The texts that describe a run in a comparison. `loadline_view` words them.
#[derive(Debug, Clone, Default)]
pub struct Caption {
    /// The name of the run's folder.
    pub name: String,
    /// The run's title.
    pub title: String,
    /// The workload, a line for each class.
    pub workload: Vec<String>,
    /// The objectives of each class, as `--slo` takes them.
    pub slo: Vec<String>,
    /// The run's warnings that bear on whether its figures are the server's.
    pub warnings: Vec<WarningText>,
}

/// Why a run cannot be gated.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fault {
    /// The run failed.
    Failed,
    /// The run was interrupted.
    Interrupted,
    /// An engine of a batch could not be measured.
    EngineNotMeasured,
    /// Requests failed on the generator's machine, so the load was lighter than the report says.
    ClientFailures,
    /// The generator was paused or fell behind in some step.
    GeneratorBehind,
    /// A limit ended the run.
    CutShort,
}

/// The latencies of one class in one step of a sweep. The sweep's curve is interpolated between these.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct CurveStep {
    level: f64,
    latencies: Vec<(Figure, Estimate)>,
}

/// The requests of one class at one load that a page can replay.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RecordedLoad {
    /// The name of the load.
    pub at: String,
    /// The name of the class.
    pub class: String,
    /// The rate, or the number of users.
    pub level: f64,
    /// The recordings of the median request and of a slow one.
    pub recordings: BTreeMap<Typical, Recording>,
}

/// Everything that a comparison needs of one run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// The run as the comparison shows it.
    pub member: Member,
    /// When the run began, counted from the Unix epoch.
    pub since_epoch: Duration,
    /// Why the run cannot be gated, if it cannot.
    pub fault: Option<Fault>,
    /// The name of each class, with the SLO that it is judged by in this comparison.
    pub classes: Vec<(String, Option<Slo>)>,
    /// The requests that a page can replay, by rising load.
    pub recorded: Vec<RecordedLoad>,
    /// The digest of each reply at temperature 0, by the digest of its prompt.
    pub(super) digests: BTreeMap<u64, u64>,
    pub(super) supply: Option<Supply>,
    /// What a ranking needs of the run, if it is a sweep.
    pub(super) result: Option<SweepResult>,
    pub(super) is_sweep: bool,
    is_batch: bool,
    pub(super) settings: RunSettings,
    pub(super) warnings: Vec<WarningText>,
    entries: Vec<Entry>,
    /// For a sweep, the points of each class's curve, by rising load.
    curve_steps: BTreeMap<String, Vec<CurveStep>>,
}

impl Profile {
    /// `report` is the report of `run` under the objectives of the comparison.
    pub fn new(caption: Caption, run: &Snapshot, report: &Report) -> Self {
        let (Caption { name, title, workload, slo, warnings }, setup) = (caption, &run.summary.setup);
        // A step that was cut short lacks its slowest requests, and is left out. Another tool may cut every step
        // short, so an import's steps stay.
        let is_fair = |step: &StepReport| {
            step.is_judged()
                && !is_spoiled(step)
                && !step.server_died
                && (step.whole || setup.imported.is_some())
        };
        let steps = report.steps.by_load().into_iter().filter(|(_, step)| is_fair(step));
        let steps: Vec<(&StepReport, &StepSummary)> =
            steps.map(|(index, step)| (step, &run.summary.steps[index])).collect();
        let has_users = steps.iter().any(|(step, _)| step.kind == StepKind::Concurrency);
        let objectives = latency_objectives(report);
        let loads_with = |verdict: Option<Verdict>| {
            let is_judged_by_load = !report.meta.sweep && !report.meta.slo.is_empty();
            let listed = report.steps.iter().filter(|step| is_judged_by_load && step.is_judged());
            listed.filter(|step| step.figures.verdict == verdict).map(label::load).collect()
        };
        let member = Member {
            api: report.meta.api,
            meets_slo_at: loads_with(Some(Verdict::Pass)),
            misses_slo_at: loads_with(Some(Verdict::Fail)),
            no_verdict_at: loads_with(None),
            title,
            started_at: report.meta.started_at.clone(),
            labels: setup.labels.clone(),
            by: if has_users { By::Concurrency } else { By::Rate },
            workload,
            slo,
            cost: Cost::default(),
            replica_rps: report
                .supply()
                .map(|supply| supply.per_replica(supply.least_rps))
                .filter(|&rps| rps > 0.0),
            sizing: None,
            likely_sizing: None,
            capacity_rps: report.capacity.map(|capacity| capacity.rps),
            curve: steps.iter().filter_map(|(step, _)| curve_point(step, &objectives)).collect(),
            predicted: Vec::new(),
            agreement: None,
            cache: steps.last().and_then(|(step, _)| CacheUse::of(step)),
            objectives,
            name,
        };

        let with_slo = |class: &Class| (class.name.clone(), report.meta.slo.get(&class.name).cloned());
        let mut profile = Self {
            classes: run.plan.classes.iter().map(with_slo).collect(),
            recorded: steps.iter().flat_map(|&(step, measured)| recorded_loads(step, measured)).collect(),
            digests: run.summary.checks.digests.clone(),
            supply: report.supply(),
            result: report.meta.sweep.then(|| SweepResult::of(report)),
            since_epoch: setup.since_epoch,
            fault: fault(report, &run.summary),
            is_sweep: report.meta.sweep,
            is_batch: report.is_batch(),
            settings: RunSettings::new(run, report),
            warnings,
            entries: [answers(report, member.by), batches(report)].concat(),
            curve_steps: BTreeMap::new(),
            member,
        };
        match profile.is_sweep {
            true => profile.add_curve(&steps),
            false => profile.add_steps(&steps, report.steps.has_several_classes()),
        }
        profile.add_replies_of_whole_run(&run.summary, report, &steps);
        profile.with_cost(report.meta.cost)
    }

    /// The same run, sized for another cost.
    pub(super) fn with_cost(mut self, cost: Cost) -> Self {
        let supply = self.supply.filter(|_| !cost.is_empty());
        self.member.cost = cost;
        self.member.sizing = supply.map(|supply| Sizing::new(cost, supply));
        self.member.likely_sizing = supply.map(|supply| Sizing::new(cost, supply.without_margin()));
        if self.is_sweep {
            self.settings.set_cost(cost);
        }
        self.entries.retain(|entry| !matches!(entry.figure.subject, Subject::Cost | Subject::PerGpu));
        let slo_load = self.entries.iter().position(|entry| entry.figure.subject == Subject::SloLoad);
        if let Some((index, sizing)) = slo_load.zip(self.member.sizing) {
            let figures = sized(self.entries[index].estimate, sizing);
            self.entries.splice(index + 1..index + 1, figures);
        }
        self
    }

    /// The key of the first setting in which this run's workload differs from the other's.
    pub fn workload_difference(&self, other: &Self) -> Option<String> {
        let settings = settings::differences(&[(&self.member.name, &self.settings)], &[&other.settings]);
        settings.into_iter().find(|setting| setting.is_workload).map(|setting| setting.key)
    }

    /// Whether the run is a sweep.
    pub fn is_sweep(&self) -> bool {
        self.is_sweep
    }

    /// Whether the run is a batch.
    pub fn is_batch(&self) -> bool {
        self.is_batch
    }

    pub(super) fn is_imported(&self) -> bool {
        self.settings.is_imported
    }

    pub(super) fn top_level(&self) -> Option<f64> {
        self.member.curve.last().map(|point| point.load)
    }

    /// Whether a latency may be gated without being named. Sessions are few and differ widely, so their time is gated
    /// only if it has an objective.
    fn is_gated_by_default(&self, figure: Figure) -> bool {
        figure.subject != Subject::Session
            || self.member.objectives.iter().any(|limit| limit.objective.is_on_sessions())
    }

    fn add_steps(&mut self, steps: &[(&StepReport, &StepSummary)], has_several_classes: bool) {
        let mut seen: BTreeMap<String, u32> = BTreeMap::new();
        for (step, measured) in steps {
            let load = label::load(step);
            let load = match *seen.entry(load.clone()).and_modify(|times| *times += 1).or_insert(1) {
                1 => load,
                nth => format!("{load} ({nth})"),
            };
            for (class, figures) in &step.classes {
                let (at, rows) = (
                    in_class(load.clone(), class, has_several_classes),
                    by_due(measured.classes[class].requests.rows()),
                );
                let entry =
                    |figure: Figure, unit: &str, estimate: Estimate| Entry::new(&at, figure, unit, estimate);
                // At a rate, throughput equals what was offered until long after latency has shown a problem, so it is
                // not compared.
                let throughput = throughput(figures, &rows).filter(|_| step.figures.offered_rps.is_none());
                self.entries.extend(throughput.map(|estimate| {
                    entry(Subject::Throughput.into(), Throughput::unit(self.member.api), estimate)
                }));
                for (figure, estimate) in latencies(figures, &rows, &measured.classes[class].sessions) {
                    self.entries.push(Entry {
                        is_gated_by_default: self.is_gated_by_default(figure),
                        ..entry(figure, "ms", estimate)
                    });
                }
                // An import may have counts and no rows, so the failures come from the counts.
                let with = |outcome| rows.iter().filter(|row| row.outcome() == outcome).count() as u64;
                let failed = figures.requests.error.saturating_sub(with(SampleOutcome::ClientFault))
                    + with(SampleOutcome::OutOfPatience);
                let errors = errors(failed, figures.requests.ok.saturating_add(failed), &rows);
                self.entries.extend(errors.map(|estimate| entry(Subject::Errors.into(), "%", estimate)));
                self.entries.extend(replies(&at, &rows));
            }
        }
    }

    /// Adds the leaks, and for a sweep or a batch the other figures on the text of the replies.
    fn add_replies_of_whole_run(
        &mut self,
        summary: &Summary,
        report: &Report,
        steps: &[(&StepReport, &StepSummary)],
    ) {
        // Two sweeps try different loads above their SLO loads, so only the lighter steps compare fairly.
        let light = report.analysis().slo_level().unwrap_or(f64::INFINITY).min(self.light_level());
        let light = steps.iter().filter(|(step, _)| step.level() <= light).map(|&(_, measured)| measured);
        let others =
            summary.steps.iter().filter(|step| matches!(step.kind, StepKind::Sync | StepKind::Batch));
        if self.is_sweep || self.is_batch {
            self.entries.extend(replies("", &by_due(light.chain(others).flat_map(StepSummary::rows))));
        }
        if let Some(found) = report.quality.as_ref().filter(|_| summary.setup.has_canaries) {
            self.entries.push(Entry::new("", Subject::Leaked, "%", quality::leaks(found.counts)));
        }
    }

    /// The highest load of a sweep that is well below its capacity.
    fn light_level(&self) -> f64 {
        self.top_level().unwrap_or(0.0) * CURVE_SHARES[CURVE_SHARES.len() - 1]
    }

    fn add_curve(&mut self, steps: &[(&StepReport, &StepSummary)]) {
        for (step, measured) in steps {
            for (class, figures) in &step.classes {
                let of_class = &measured.classes[class];
                let mut latencies = latencies(figures, &by_due(of_class.requests.rows()), &of_class.sessions);
                let is_limited = |figure: Figure| {
                    self.member.objectives.iter().any(|limit| figure.is_limited_by(limit.objective))
                };
                latencies.retain(|&(figure, _)| figure.is_usual() || is_limited(figure));
                self.curve_steps
                    .entry(class.clone())
                    .or_default()
                    .push(CurveStep { level: step.level(), latencies });
            }
        }
        // Near its capacity a server is meant to refuse requests, so only the errors at lighter loads count.
        let light = self.light_level();
        let rows = by_due(
            steps.iter().filter(|(step, _)| step.level() <= light).flat_map(|(_, measured)| measured.rows()),
        );
        let failed = rows.iter().filter(|row| row.outcome().is_unserved()).count() as u64;
        let succeeded = rows.iter().filter(|row| row.outcome() == SampleOutcome::Ok).count() as u64;
        let errors = errors(failed, failed + succeeded, &rows);
        self.entries.extend(errors.map(|estimate| Entry::new("", Subject::Errors, "%", estimate)));
    }

    /// All the run's figures. A sweep's curve is interpolated at each of `levels` that lies between two of its steps.
    pub(super) fn figures(&self, levels: &[f64]) -> Vec<Entry> {
        let mut entries = self.entries.clone();
        for (&level, (class, curve_steps)) in
            levels.iter().flat_map(|level| self.curve_steps.iter().map(move |class| (level, class)))
        {
            let Some([from, to]) =
                curve_steps.array_windows().find(|[from, to]| from.level <= level && level <= to.level)
            else {
                continue;
            };
            let share = ratio(level - from.level, to.level - from.level).unwrap_or(0.0);
            let at = in_class(label::load_by(self.member.by, level), class, self.curve_steps.len() > 1);
            entries.extend(from.latencies.iter().filter_map(|&(figure, lighter)| {
                let &(_, heavier) = to.latencies.iter().find(|point| point.0 == figure)?;
                Some(Entry {
                    is_gated_by_default: figure.is_central()
                        && figure.is_usual()
                        && self.is_gated_by_default(figure),
                    ..Entry::new(&at, figure, "ms", lighter.towards(heavier, share)?)
                })
            }));
        }
        entries
    }
}

fn recorded_loads(step: &StepReport, measured: &StepSummary) -> Vec<RecordedLoad> {
    let each = measured.classes.iter().map(|(name, class)| RecordedLoad {
        at: in_class(label::load(step), name, measured.classes.len() > 1),
        class: name.clone(),
        level: step.level(),
        recordings: Typical::ALL
            .iter()
            .filter_map(|&typical| Some((typical, class.recording(typical)?.clone())))
            .collect(),
    });
    each.filter(|load| !load.recordings.is_empty()).collect()
}

fn fault(report: &Report, summary: &Summary) -> Option<Fault> {
    let has_lost_an_engine = report.is_batch() && report.conclusion() == Conclusion::CouldNotMeasure;
    match report.status {
        Status::Failed => Some(Fault::Failed),
        Status::Interrupted => Some(Fault::Interrupted),
        Status::Complete if has_lost_an_engine => Some(Fault::EngineNotMeasured),
        // The load was then lighter than the report says. A sweep makes up for that by itself.
        Status::Complete if !report.meta.sweep && summary.failures.contains_key(&ErrorKind::Client) => {
            Some(Fault::ClientFailures)
        }
        Status::Complete if !report.meta.sweep && report.steps.iter().any(is_spoiled) => {
            Some(Fault::GeneratorBehind)
        }
        // A sweep that a limit ends still has its results, with wider intervals.
        Status::Complete => {
            (!report.meta.sweep && summary.ended.is_some_and(Cause::is_limit)).then_some(Fault::CutShort)
        }
    }
}

/// Whether a judged step's figures may be due to the generator, and not to the server.
fn is_spoiled(step: &StepReport) -> bool {
    step.is_judged() && (!step.is_sound() || step.figures.verdict == Some(Verdict::Invalid))
}
