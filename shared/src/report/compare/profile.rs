//! All that a comparison needs of one run, so that many fit in memory.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::noise::{BLOCKS, Estimate};
use super::settings::{self, RunSettings};
use super::{CURVE_SHARES, Figure, Statistic, Subject};
use crate::analysis::{Figures, StepReport};
use crate::base::stats::{Distribution, ratio};
use crate::log::event::{Cause, Status};
use crate::log::record::ErrorKind;
use crate::log::step::StepKind;
use crate::log::warning::WarningText;
use crate::plan::slo::Objective;
use crate::plan::{By, Cost, Text};
use crate::report::label::{self, in_class};
use crate::report::sizing::Sizing;
use crate::report::snapshot::Snapshot;
use crate::report::{Conclusion, Report};
use crate::summary::{Row, Sample, SampleOutcome, StepSummary, Summary, by_due, samples};
use crate::verdict::Verdict;
use crate::verdict::confidence::clumping;

/// A block needs so many requests to say anything.
const FEWEST_IN_A_BLOCK: usize = 2;
const LATENCIES: [Subject; 3] = [Subject::Ttft, Subject::Tpot, Subject::E2el];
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

/// A run as a comparison shows it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    pub title: String,
    pub started_at: String,
    pub labels: BTreeMap<String, Text>,
    /// What its loads are in.
    pub by: By,
    /// In words, a line for each class.
    pub workload: Vec<String>,
    /// The objectives under which it was judged here.
    pub slo: Vec<String>,
    /// Those of them that limit a latency.
    pub objectives: Vec<ClassObjective>,
    /// The listed loads, in words, by their verdicts. A sweep lists none.
    pub meets_slo_at: Vec<String>,
    pub misses_slo_at: Vec<String>,
    pub no_verdict_at: Vec<String>,
    pub capacity_rps: Option<f64>,
    pub cost: Cost,
    /// The rate that its sizing counts on from each replica.
    pub replica_rps: Option<f64>,
    pub sizing: Option<Sizing>,
    /// The same by the SLO load itself. Two sweeps' sizings may differ only by the widths of their intervals.
    pub likely_sizing: Option<Sizing>,
    pub curve: Vec<CurvePoint>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ClassObjective {
    pub class: String,
    pub objective: Objective,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CurvePoint {
    pub load: f64,
    pub output_tps: Option<f64>,
    pub ttft_p99_ms: Option<f64>,
    pub tpot_p99_ms: Option<f64>,
    pub e2el_p99_ms: Option<f64>,
    /// For each of the run's `objectives`, the latency at its percentile, as it is judged.
    pub objectives_ms: Vec<Option<f64>>,
}

#[derive(Debug, Clone)]
pub(super) struct Entry {
    pub at: String,
    pub figure: Figure,
    pub unit: &'static str,
    pub estimate: Estimate,
    /// Whether it is firm enough to be gated without being asked for.
    pub is_steady: bool,
}

/// One class in one step of a sweep.
#[derive(Debug, Clone)]
struct Knot {
    level: f64,
    latencies: Vec<(Figure, Estimate)>,
}

#[derive(Debug, Clone)]
pub struct Profile {
    pub member: Member,
    pub since_epoch: Duration,
    /// Why the run cannot be gated, if it cannot.
    pub fault: Option<Fault>,
    pub(super) is_sweep: bool,
    is_batch: bool,
    pub(super) settings: RunSettings,
    pub(super) warnings: Vec<WarningText>,
    entries: Vec<Entry>,
    /// Of a sweep: for each class, by rising load.
    knots: BTreeMap<String, Vec<Knot>>,
}

impl Profile {
    /// `report` is the report of `run` under the objectives of the comparison.
    pub fn new(caption: Caption, run: &Snapshot, report: &Report) -> Self {
        let (Caption { name, title, workload, slo, warnings }, setup) = (caption, &run.summary.setup);
        // A step that was cut short lacks its slowest requests. Another tool may know no other kind.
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
            meets_slo_at: loads_with(Some(Verdict::Pass)),
            misses_slo_at: loads_with(Some(Verdict::Fail)),
            no_verdict_at: loads_with(None),
            title,
            started_at: report.meta.started_at.clone(),
            labels: setup.labels.clone(),
            by: if has_users { By::Concurrency } else { By::Rate },
            workload,
            slo,
            cost: report.meta.cost,
            replica_rps: report.supply().map(|supply| supply.least_rps).filter(|&rps| rps > 0.0),
            sizing: report.sizing,
            likely_sizing: report
                .sizing
                .and(report.supply())
                .map(|supply| Sizing::new(report.meta.cost, supply.without_margin())),
            capacity_rps: report.capacity.map(|capacity| capacity.rps),
            curve: steps.iter().filter_map(|(step, _)| point(step, &objectives)).collect(),
            objectives,
            name,
        };

        let mut profile = Self {
            since_epoch: setup.since_epoch,
            fault: fault(report, &run.summary),
            is_sweep: report.meta.sweep,
            is_batch: report.is_batch(),
            settings: RunSettings::new(run, report),
            warnings,
            entries: [answers(report, member.by), batches(report)].concat(),
            knots: BTreeMap::new(),
            member,
        };
        match profile.is_sweep {
            true => profile.add_curve(&steps),
            false => profile.add_steps(&steps, report.steps.has_several_classes()),
        }
        profile
    }

    /// The key of the first setting in which its workload is not the other's.
    pub fn workload_difference(&self, other: &Self) -> Option<String> {
        let settings = settings::differences(&[(&self.member.name, &self.settings)], &[&other.settings]);
        settings.into_iter().find(|setting| setting.is_workload).map(|setting| setting.key)
    }

    pub fn is_sweep(&self) -> bool {
        self.is_sweep
    }

    pub fn is_batch(&self) -> bool {
        self.is_batch
    }

    pub(super) fn is_imported(&self) -> bool {
        self.settings.is_imported
    }

    pub(super) fn top_level(&self) -> Option<f64> {
        self.member.curve.last().map(|point| point.load)
    }

    fn add_steps(&mut self, steps: &[(&StepReport, &StepSummary)], is_mixed: bool) {
        let mut seen: BTreeMap<String, u32> = BTreeMap::new();
        for (step, measured) in steps {
            let load = label::load(step);
            let load = match *seen.entry(load.clone()).and_modify(|times| *times += 1).or_insert(1) {
                1 => load,
                nth => format!("{load} ({nth})"),
            };
            for (class, figures) in &step.classes {
                let (at, rows) = (
                    in_class(load.clone(), class, is_mixed),
                    by_due(measured.classes[class].requests.rows()),
                );
                let entry = |figure: Figure, unit: &'static str, estimate: Estimate| Entry {
                    at: at.clone(),
                    figure,
                    unit,
                    estimate,
                    is_steady: true,
                };
                // At a rate, throughput is what was offered, until latency has long since shown the trouble.
                let throughput = throughput(figures, &rows).filter(|_| step.figures.offered_rps.is_none());
                self.entries.extend(throughput.map(|own| entry(Subject::Throughput.into(), "tokens/s", own)));
                self.entries.extend(
                    latencies(figures, &rows).into_iter().map(|(figure, own)| entry(figure, "ms", own)),
                );
                // An import may have counts and no rows.
                let own_faults =
                    rows.iter().filter(|row| row.outcome() == SampleOutcome::ClientFault).count() as u64;
                let failed = figures.requests.error.saturating_sub(own_faults);
                let errors = errors(failed, figures.requests.ok.saturating_add(failed), &rows);
                self.entries.extend(errors.map(|own| entry(Subject::Errors.into(), "%", own)));
            }
        }
    }

    fn add_curve(&mut self, steps: &[(&StepReport, &StepSummary)]) {
        for (step, measured) in steps {
            for (class, figures) in &step.classes {
                let mut latencies = latencies(figures, &by_due(measured.classes[class].requests.rows()));
                let is_limited = |figure: Figure| {
                    self.member.objectives.iter().any(|own| figure.is_limited_by(own.objective))
                };
                latencies.retain(|&(figure, _)| figure.is_usual() || is_limited(figure));
                self.knots.entry(class.clone()).or_default().push(Knot { level: step.level(), latencies });
            }
        }
        // Near its capacity a server is meant to refuse requests.
        let light = self.top_level().unwrap_or(0.0) * CURVE_SHARES[CURVE_SHARES.len() - 1];
        let rows =
            by_due(steps.iter().filter(|(step, _)| step.level() <= light).flat_map(|(_, own)| own.rows()));
        let ended = |outcomes: &[SampleOutcome]| {
            rows.iter().filter(|row| outcomes.contains(&row.outcome())).count() as u64
        };
        let errors = errors(
            ended(&[SampleOutcome::Failed]),
            ended(&[SampleOutcome::Failed, SampleOutcome::Ok]),
            &rows,
        );
        let entry = |estimate: Estimate| Entry {
            at: String::new(),
            figure: Subject::Errors.into(),
            unit: "%",
            estimate,
            is_steady: true,
        };
        self.entries.extend(errors.map(entry));
    }

    /// With those of a sweep's curve at each of `levels` that it has steps on both sides of.
    pub(super) fn figures(&self, levels: &[f64]) -> Vec<Entry> {
        let mut entries = self.entries.clone();
        for (&level, (class, knots)) in
            levels.iter().flat_map(|level| self.knots.iter().map(move |class| (level, class)))
        {
            let Some([from, to]) =
                knots.array_windows().find(|[from, to]| from.level <= level && level <= to.level)
            else {
                continue;
            };
            let share = ratio(level - from.level, to.level - from.level).unwrap_or(0.0);
            let at = in_class(label::load_by(self.member.by, level), class, self.knots.len() > 1);
            entries.extend(from.latencies.iter().filter_map(|&(figure, lighter)| {
                let &(_, heavier) = to.latencies.iter().find(|own| own.0 == figure)?;
                Some(Entry {
                    at: at.clone(),
                    figure,
                    unit: "ms",
                    estimate: lighter.towards(heavier, share)?,
                    is_steady: figure.is_central() && figure.is_usual(),
                })
            }));
        }
        entries
    }
}

fn fault(report: &Report, summary: &Summary) -> Option<Fault> {
    let has_lost_an_engine = report.is_batch() && report.conclusion() == Conclusion::CouldNotMeasure;
    match report.status {
        Status::Failed => Some(Fault::Failed),
        Status::Interrupted => Some(Fault::Interrupted),
        Status::Complete if has_lost_an_engine => Some(Fault::EngineNotMeasured),
        // Its load was then lighter than it says. A sweep makes up for that by itself.
        Status::Complete if !report.meta.sweep && summary.failures.contains_key(&ErrorKind::Client) => {
            Some(Fault::ClientFailures)
        }
        Status::Complete if !report.meta.sweep && report.steps.iter().any(is_spoiled) => {
            Some(Fault::GeneratorBehind)
        }
        // A sweep that a limit ends has its answer so far, with a wider interval.
        Status::Complete => {
            (!report.meta.sweep && summary.ended.is_some_and(Cause::is_limit)).then_some(Fault::CutShort)
        }
    }
}

/// Whether a judged step's figures may be the generator's doing, and not the server's.
fn is_spoiled(step: &StepReport) -> bool {
    step.is_judged() && (!step.is_sound() || step.figures.verdict == Some(Verdict::Invalid))
}

fn latency_objectives(report: &Report) -> Vec<ClassObjective> {
    let each = report.meta.slo.iter().flat_map(|(class, slo)| {
        slo.objectives().iter().map(|&objective| ClassObjective { class: class.clone(), objective })
    });
    each.filter(|own| own.objective.metric().is_some()).collect()
}

/// A segment inherits the backlog of those before it, so it is no point of a curve.
fn point(step: &StepReport, objectives: &[ClassObjective]) -> Option<CurvePoint> {
    let Figures { output_tps, latency, .. } = step.figures;
    let [ttft_p99_ms, tpot_p99_ms, e2el_p99_ms] =
        [latency.ttft, latency.tpot, latency.e2el].map(|times| times?.p99);
    let load = Some(step.level()).filter(|load| load.is_finite() && step.kind != StepKind::Pattern)?;
    let observed = |wanted: &ClassObjective| {
        let mut found = step.classes.get(&wanted.class)?.objectives.iter();
        found.find(|own| own.objective == wanted.objective)?.observed_ms
    };
    let objectives_ms = objectives.iter().map(observed).collect();
    Some(CurvePoint { load, output_tps, ttft_p99_ms, tpot_p99_ms, e2el_p99_ms, objectives_ms })
}

/// The same figure of each block; nothing if there are too few for that.
fn in_blocks<T, F>(values: &[T], of: impl Fn(&[T]) -> Option<F>) -> Vec<F> {
    let block = |nth: usize| of(&values[nth * values.len() / BLOCKS..(nth + 1) * values.len() / BLOCKS]);
    let blocks = (values.len() >= BLOCKS * FEWEST_IN_A_BLOCK).then(|| (0..BLOCKS).map(block).collect());
    blocks.flatten().unwrap_or_default()
}

fn served(rows: &[Row<'_>]) -> impl Iterator<Item = Sample> {
    samples(rows).filter(|sample| sample.outcome == SampleOutcome::Ok)
}

fn latencies(figures: &Figures, rows: &[Row<'_>]) -> Vec<(Figure, Estimate)> {
    let mut found = Vec::new();
    for (subject, metric) in LATENCIES.into_iter().filter_map(|subject| Some((subject, subject.metric()?))) {
        let values: Vec<Duration> = served(rows).filter_map(|sample| sample.latency[metric]).collect();
        let blocks = in_blocks(&values, |block| Distribution::of(block.iter().copied()));
        found.extend(Statistic::ALL.iter().filter_map(|&statistic| {
            let value = statistic.of(figures.latency[metric]?).filter(|&ms| ms > 0.0)?;
            let parts: Vec<f64> = blocks.iter().filter_map(|&block| statistic.of(block)).collect();
            Some((Figure { subject, statistic: Some(statistic) }, Estimate::of_parts(value, value, &parts)))
        }));
    }
    found
}

/// With a fixed number in flight, throughput goes as each request's own speed. Blocks of that are
/// not thrown by replies that end in waves.
fn throughput(figures: &Figures, rows: &[Row<'_>]) -> Option<Estimate> {
    let speed = |rows: &[Row<'_>]| {
        let tokens = served(rows).filter_map(|sample| sample.output_tokens).map(f64::from).sum();
        ratio(tokens, samples(rows).map(|sample| sample.age.as_secs_f64()).sum())
    };
    let value = figures.output_tps.filter(|&tps| tps > 0.0)?;
    Some(Estimate::of_parts(value, speed(rows).unwrap_or(value), &in_blocks(rows, speed)))
}

fn errors(failed: u64, total: u64, rows: &[Row<'_>]) -> Option<Estimate> {
    let series: Vec<bool> = samples(rows).map(|sample| sample.outcome == SampleOutcome::Failed).collect();
    (total > 0).then(|| Estimate::Errors {
        failed: failed as f64,
        total: total as f64,
        clumping: clumping(&series),
    })
}

/// A sweep's capacity, its SLO load, and what follows from that.
fn answers(report: &Report, by: By) -> Vec<Entry> {
    let entry = |subject: Subject, unit: &'static str, estimate: Estimate| {
        let is_steady = matches!(subject, Subject::Capacity | Subject::SloLoad);
        Entry { at: String::new(), figure: subject.into(), unit, estimate, is_steady }
    };
    let capacity = report.capacity.filter(|own| own.rps > 0.0);
    let mut entries = Vec::from_iter(
        capacity.map(|own| entry(Subject::Capacity, "req/s", Estimate::within(own.rps, own.low, own.high))),
    );
    let unit = if by == By::Rate { "req/s" } else { "users" };
    let Some(found) = &report.slo_load else {
        // That no load passes is an answer too, and the worst.
        let none = Estimate::Level { value: 0.0, below: 0.0, above: 0.0, freedom: 1 };
        let is_missed = report.meta.sweep && report.conclusion() == Conclusion::MissedObjectives;
        entries.extend(is_missed.then(|| entry(Subject::SloLoad, unit, none)));
        return entries;
    };
    let (load, sizing) = (found.load, report.sizing);
    let (low, high) = (Some(load.low / load.value), load.high.map(|high| high / load.value));
    let alike =
        |value: f64| Estimate::within(value, low.map(|low| value * low), high.map(|high| value * high));
    let inverse = |value: f64| {
        Estimate::within(value, high.map(|high| value / high), low.and_then(|low| ratio(value, low)))
    };
    let cost = sizing.and_then(|own| own.cost_per_million_output_tokens).filter(|&cost| cost > 0.0);
    entries.push(entry(Subject::SloLoad, unit, alike(load.value)));
    entries.extend(cost.map(|cost| entry(Subject::Cost, "a million output tokens", inverse(cost))));
    entries.extend(
        sizing
            .and_then(|own| own.output_tps_per_gpu)
            .map(|tps| entry(Subject::PerGpu, "tokens/s", alike(tps))),
    );
    entries
}

fn batches(report: &Report) -> Vec<Entry> {
    let each = report.batch.iter().flat_map(|row| {
        // An engine that is alone is compared with the other run's, whatever their names.
        let engine =
            Some(format!(" on {}", row.engine)).filter(|_| report.meta.engines.len() > 1).unwrap_or_default();
        let at = in_class(
            format!("a batch of {}{engine}", row.batch_size),
            &row.class,
            report.steps.has_several_classes(),
        );
        let entry = |subject: Subject, unit: &'static str, estimate: Estimate| Entry {
            at: at.clone(),
            figure: subject.into(),
            unit,
            estimate,
            is_steady: true,
        };
        let tps = row
            .tps
            .map(|tps| entry(Subject::Throughput, "tokens/s", Estimate::of_parts(tps, tps, &row.each_tps)));
        [tps, errors(row.errors, row.requests, &[]).map(|own| entry(Subject::Errors, "%", own))]
    });
    each.flatten().collect()
}
