//! The worksheet of a latency budget: each stage before the first token against its ceiling, in each step and across
//! the loads.

use std::collections::BTreeSet;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BudgetRow, Figures, Steps};
use crate::base::stats::{one_percentile, select};
use crate::base::text::Invalid;
use crate::base::units::{Margin, Share, Span, to_ms};
use crate::log::step::StepKind;
use crate::plan::budget::{Budget, Budgets, Ceilings};
use crate::plan::metric::Metric;
use crate::plan::slo::{DEFAULT_PERCENTILE, Objectives, Slo};
use crate::plan::stage::{self, DELAY, EXECUTION, QUEUE, RENDERING, Side, UNEXPLAINED};
use crate::summary::server_metrics::ServerFigures;
use crate::summary::{ClassSetup, Columns, Sample, Summary};
use crate::verdict::Judge;

/// The wait before sending has a row of its own from this length.
const MIN_DELAY_MS: f64 = 5.0;
/// The wait before sending must also be this share of TTFT to have a row.
const MIN_DELAY_SHARE: f64 = 0.05;
/// A stage's tail has widened when it is this many times as wide as at the lightest load.
const WIDENING_FACTOR: f64 = 2.0;
/// The tail must also have widened by this share of the stage's ceiling.
const WIDENING_SHARE_OF_CEILING: f64 = 0.1;
/// Fewer requests than this show no tail.
const MIN_REQUESTS_FOR_A_TAIL: u64 = 10;

/// How a stage that has a ceiling fares across all the judged steps.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StageStanding {
    /// The name of the class.
    pub class: String,
    /// The name of the stage.
    pub stage: String,
    /// The lowest load at which the stage is over its ceiling, in the unit of the steps.
    pub breaks_at: Option<f64>,
    /// The lowest load below `breaks_at` at which the stage's tail has widened.
    pub widens_at: Option<f64>,
}

/// The percentile at which a class's stages are observed: that of its TTFT objective, or else the default.
pub fn percentile_of(slo: Option<&Slo>) -> Share {
    slo.and_then(|slo| slo.limit_on(Metric::Ttft)).map_or(DEFAULT_PERCENTILE, |limit| limit.0)
}

/// The worksheet of one class in one step. It is empty if neither the budget nor the server names a stage.
fn rows(
    requests: &Columns,
    judge: Judge,
    server: ServerFigures,
    slo: Option<&Slo>,
    budget: &Budget,
) -> Vec<BudgetRow> {
    let (ceilings, quantile) = (budget.ceilings(), percentile_of(slo).fraction());
    let by_metrics = [(QUEUE, server.queue_ms), (EXECUTION, server.prefill_ms)];
    let mut stages: BTreeSet<&str> =
        requests.stages().filter(|name| stage::precedes_first_token(name)).collect();
    stages.extend(ceilings.iter().map(|(name, _)| name));
    stages.extend(by_metrics.iter().filter(|entry| entry.1.is_some()).map(|entry| entry.0));
    if stages.is_empty() {
        return Vec::new();
    }
    let of_samples = |time: &dyn Fn(Sample) -> Option<Duration>| {
        one_percentile(requests.of_successes(requests.iter().map(time)), quantile)
    };
    let delay = of_samples(&|sample| Some(judge.added_delay(&sample)));
    let is_felt = |delay: f64| {
        delay >= MIN_DELAY_MS && Some(delay / MIN_DELAY_SHARE) >= of_samples(&|sample| sample.latency.ttft)
    };
    stages.extend(
        [EXECUTION, UNEXPLAINED].into_iter().chain(delay.filter(|&delay| is_felt(delay)).map(|_| DELAY)),
    );

    let row = |name: &str| {
        let mut blank = BudgetRow::blank(name, budget);
        // A server may report a stage with the same name as one that loadline times itself.
        if [DELAY, RENDERING].contains(&name) && requests.stages().any(|reported| reported == name) {
            (blank.side, blank.covers) =
                (Side::Server, budget.of(name).and_then(|entry| entry.covers.clone()));
        }
        let observed_ms = match name {
            DELAY if blank.side == Side::Client => delay,
            UNEXPLAINED => {
                select(&mut requests.of_successes(requests.unexplained()).collect::<Vec<_>>(), quantile)
            }
            _ => one_percentile(requests.of_successes(requests.stage(name)), quantile),
        };
        let left = || ceilings.left_of(slo).ok().filter(|_| name == EXECUTION && !ceilings.is_empty());
        let ceiling_ms = blank.ceiling_ms.or_else(|| left().map(to_ms));
        BudgetRow {
            ceiling_ms,
            observed_ms,
            headroom_ms: ceiling_ms.zip(observed_ms).map(|(ceiling, observed)| ceiling - observed),
            metrics_mean_ms: by_metrics.iter().find(|entry| entry.0 == name).and_then(|entry| entry.1),
            ..blank
        }
    };
    let mut rows: Vec<BudgetRow> = stages.into_iter().map(row).collect();
    rows.sort_by_key(|row| stage::place(&row.stage));
    rows
}

/// The width of a stage's tail: p99 − p50.
fn tail(figures: &Figures, stage: &str) -> Option<f64> {
    figures
        .server_ms
        .get(stage)
        .filter(|spread| spread.n >= Some(MIN_REQUESTS_FOR_A_TAIL))
        .and_then(|spread| Some(spread.p99? - spread.p50))
}

/// Fills in the worksheet of each class in each step, and returns the standing of each stage that has a ceiling.
/// Classes are never pooled, so a step with several has no worksheet as a whole.
pub(crate) fn fill(
    steps: &mut Steps,
    summary: &Summary,
    objectives: &Objectives,
    budgets: &Budgets,
) -> Vec<StageStanding> {
    let (rising, no_budget) = (rising_loads(steps), Budget::default());
    let mut standings = Vec::new();
    let has_first_token = summary.setup.api.metrics().contains(&Metric::Ttft);
    for ClassSetup { name, .. } in summary.setup.classes.iter().filter(|_| has_first_token) {
        let (slo, budget) = (objectives.get(name), budgets.get(name).unwrap_or(&no_budget));
        for (step, measured) in steps.iter_mut().zip(&summary.steps) {
            let rows =
                rows(&measured.classes[name].requests, Judge::new(step.kind), step.server, slo, budget);
            step.classes.entry(name.clone()).and_modify(|figures| figures.budget = rows);
        }
        let rows = rising.first().into_iter().flat_map(|&lightest| &steps[lightest].classes[name].budget);
        let stages: Vec<String> =
            rows.filter(|row| row.ceiling_ms.is_some()).map(|row| row.stage.clone()).collect();
        standings.extend(stages.into_iter().map(|stage| follow_stage(steps, &rising, name, stage)));
    }
    for step in steps.iter_mut().filter(|step| step.classes.len() == 1) {
        step.figures.budget = step.classes.values().flat_map(|only| only.budget.clone()).collect();
    }
    standings
}

/// The indexes of the sound steps, by rising load. A segment of a pattern that follows a higher one is left out,
/// because it carries the backlog of that one.
fn rising_loads(steps: &Steps) -> Vec<usize> {
    let mut indexes = steps.indexes_where(|step| step.is_sound()).unwrap_or_default();
    let mut highest = 0.0;
    indexes.retain(|&index| {
        highest = steps[index].level().max(highest);
        steps[index].kind != StepKind::Pattern || steps[index].level() == highest
    });
    indexes.sort_by(|&a, &b| steps[a].level().total_cmp(&steps[b].level()));
    indexes
}

/// Follows one stage through the `rising` loads, and marks the rows in which its tail has widened.
fn follow_stage(steps: &mut Steps, rising: &[usize], class: &str, stage: String) -> StageStanding {
    let mut standing = StageStanding { class: class.into(), stage, breaks_at: None, widens_at: None };
    let mut lightest_tail = None;
    for &index in rising {
        let level = steps[index].level();
        let Some(figures) = steps[index].classes.get_mut(class) else { continue };
        let tail = tail(figures, &standing.stage);
        lightest_tail = lightest_tail.or(tail);
        let Some(row) = figures.budget.iter_mut().find(|row| row.stage == standing.stage) else { continue };
        let has_widened =
            tail.zip(lightest_tail).zip(row.ceiling_ms).is_some_and(|((tail, lightest), ceiling)| {
                tail >= lightest * WIDENING_FACTOR && tail - lightest >= ceiling * WIDENING_SHARE_OF_CEILING
            });
        row.widens = has_widened && !row.is_over();
        standing.breaks_at = standing.breaks_at.or(row.is_over().then_some(level));
        standing.widens_at =
            standing.widens_at.or((row.widens && standing.breaks_at.is_none()).then_some(level));
    }
    standing
}

impl Figures {
    /// Makes ceilings for the stages before execution, from their observed times plus a margin, rounded up to whole
    /// milliseconds.
    pub fn ceilings_with(&self, margin: Margin) -> Result<Ceilings, Invalid> {
        let reported = self.budget.iter().filter(|row| row.side == Side::Server && row.stage != EXECUTION);
        let ceilings = Ceilings::new(reported.filter_map(|row| {
            let ms = (row.observed_ms? * (1.0 + margin.get() / 100.0) - 1e-6).ceil().max(1.0);
            Some((&row.stage, Span(Duration::from_millis(ms as u64))))
        }))?;
        if ceilings.is_empty() {
            let cause = "the server reported no stage times in this step";
            return Err(Invalid::new(
                cause,
                "Have it send a Server-Timing header, or set the ceilings with --budget",
            ));
        }
        Ok(ceilings)
    }
}
