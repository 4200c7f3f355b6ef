//! Warnings that the server's metrics, stage times or headers are missing or inconsistent.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::analysis::{Analysis, Steps};
use crate::base::text::Invalid;
use crate::plan::stage;
use crate::summary::Summary;

/// Stages overlap if the sum of their means > `OVERLAP_FACTOR` × mean TTFT + `OVERLAP_MARGIN_MS`.
const OVERLAP_FACTOR: f64 = 1.05;
const OVERLAP_MARGIN_MS: f64 = 1.0;
/// A budget may set time aside for these stages, but hardly any server can time them.
const UNTIMEABLE_STAGES: [&str; 3] = ["network", "delivery", "rendering"];

/// A warning about what the server reports. A `host` of `None` stands for the target's own metrics.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the comment of each variant describes its fields")]
pub enum ServerWarning {
    /// A source of metrics had not answered when the run ended.
    MetricsUnanswered { host: String },
    /// Scrapes of a source of metrics failed. `reason` is that of the first failure.
    MetricsFailed { host: Option<String>, failed: u64, succeeded: u64, reason: String },
    /// The counters of a source of metrics kept falling, as they do behind a load balancer.
    MetricsErratic { host: Option<String> },
    /// The ceilings of a class leave nothing of its TTFT objective, which was changed after the run.
    BudgetSpent { class: String, problem: Invalid },
    /// No reply gave a time for these stages, which have ceilings.
    StagesNotTimed { stages: Vec<String> },
    /// The means of the server's stages add up to more than the mean TTFT.
    StagesOverlap { stages_ms: f64, ttft_ms: f64 },
    /// No reply had a header that was to be recorded.
    HeaderNotSeen { name: String },
}

pub(super) fn find(summary: &Summary, analysis: Analysis<'_>) -> impl Iterator<Item = ServerWarning> {
    let spent_budgets = analysis.budgets.iter().filter_map(move |(class, budget)| {
        let problem = budget.ceilings().check(analysis.objectives.get(class)).err()?;
        Some(ServerWarning::BudgetSpent { class: class.clone(), problem })
    });
    let unseen_headers = summary.setup.recorded_headers.iter().filter_map(move |name| {
        let mut splits = analysis.steps.iter().flat_map(|step| &step.figures.by_header[name]).peekable();
        let is_unseen = splits.peek().is_some() && splits.all(|split| split.value.is_none());
        is_unseen.then(|| ServerWarning::HeaderNotSeen { name: name.clone() })
    });
    let about_stages = untimed_stages(analysis).into_iter().chain(overlapping_stages(analysis.steps));
    about_metrics(summary).into_iter().chain(spent_budgets).chain(about_stages).chain(unseen_headers)
}

fn about_metrics(summary: &Summary) -> Vec<ServerWarning> {
    let hosts = &summary.setup.metrics_hosts;
    let mut warnings = Vec::new();
    for (index, host) in hosts.iter().enumerate() {
        if summary.ended.is_some() && summary.metrics.sources().all(|(answered, _)| answered != index) {
            warnings.push(ServerWarning::MetricsUnanswered { host: host.clone() });
        }
    }
    // A target need not have metrics, so its failures matter only if some scrape succeeded.
    let are_expected = !hosts.is_empty() || summary.metrics.sources().any(|(_, source)| source.scrapes > 0);
    for (index, source) in summary.metrics.sources() {
        let host = summary.setup.metrics_host(index).map(Into::into);
        if let Some(reason) = source.first_failure.clone().filter(|_| are_expected) {
            let (failed, succeeded) = (source.failures, source.scrapes);
            warnings.push(ServerWarning::MetricsFailed { host: host.clone(), failed, succeeded, reason });
        }
        if source.is_erratic() {
            warnings.push(ServerWarning::MetricsErratic { host });
        }
    }
    warnings
}

fn untimed_stages(analysis: Analysis<'_>) -> Option<ServerWarning> {
    let is_timed = |class: &str, stage: &str| {
        let mut rows = analysis.steps.iter().flat_map(|step| &step.classes[class].budget);
        rows.any(|row| row.stage == stage && row.observed_ms.is_some())
    };
    let untimed = analysis.stages.iter().filter(|standing| {
        !UNTIMEABLE_STAGES.contains(&standing.stage.as_str()) && !is_timed(&standing.class, &standing.stage)
    });
    let stages: BTreeSet<String> = untimed.map(|standing| standing.stage.clone()).collect();
    let has_replies = analysis.steps.iter().any(|step| step.figures.requests.ok > 0);
    (has_replies && !stages.is_empty())
        .then(|| ServerWarning::StagesNotTimed { stages: stages.into_iter().collect() })
}

fn overlapping_stages(steps: &Steps) -> Option<ServerWarning> {
    steps.sound().find_map(|step| {
        let ttft = step.figures.latency.ttft?;
        let stages = step.figures.server_ms.iter().filter(|(name, _)| stage::precedes_first_token(name));
        let total_ms: f64 = stages.filter_map(|(_, times)| Some(times.mean * times.n? as f64)).sum();
        let stages_ms = total_ms / ttft.n? as f64;
        let overlaps = stages_ms > ttft.mean * OVERLAP_FACTOR + OVERLAP_MARGIN_MS;
        overlaps.then_some(ServerWarning::StagesOverlap { stages_ms, ttft_ms: ttft.mean })
    })
}
