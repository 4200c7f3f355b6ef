//! The latency budget: where the time to the first token goes, stage by stage.

use loadline_shared::analysis::{BudgetRow, StepReport, percentile_of};
use loadline_shared::base::format::{DASH, number};
use loadline_shared::base::stats::Distribution;
use loadline_shared::base::units::to_ms;
use loadline_shared::plan::budget::Budget;
use loadline_shared::plan::metric::Metric;
use loadline_shared::plan::slo::Objective;
use loadline_shared::plan::stage::{self, EXECUTION, Side, UNEXPLAINED};
use loadline_shared::report::Report;

use super::{Entry, Head, Line, Sheet, Standing, THIS_BROWSER, title};
use crate::words::{capitalised, level_in};

/// The latency budget of one class in `step`. Each of `extra_stages` gets a row even if it has no time and no ceiling.
/// `rendering` is what a page has measured of its browser.
pub fn first_token(
    report: &Report,
    step: &StepReport,
    class: &str,
    extra_stages: &[String],
    rendering: Option<Distribution>,
) -> Sheet {
    let (figures, slo) = (&step.classes[class], report.meta.slo.get(class));
    let no_budget = Budget::default();
    let budget = report.meta.budget.get(class).unwrap_or(&no_budget);
    let percentile = percentile_of(slo).as_percent();
    let mut stages = figures.budget.clone();
    let missing = extra_stages.iter().filter(|name| figures.budget.iter().all(|row| row.stage != **name));
    stages.extend(missing.map(|name| BudgetRow::blank(name, budget)));
    for row in stages.iter_mut().filter(|row| row.side == Side::Browser) {
        row.observed_ms = row.observed_ms.or(rendering.and_then(|times| times.p99));
    }
    stages.sort_by(|a, b| (stage::place(&a.stage), &a.stage).cmp(&(stage::place(&b.stage), &b.stage)));

    let line = |row: BudgetRow, name: String, is_total: bool| {
        let ceiling = row
            .ceiling_ms
            .map_or(DASH.into(), |ms| if ms.fract() == 0.0 { number(ms) } else { ms.to_string() });
        let is_editable = !is_total && ![EXECUTION, UNEXPLAINED].contains(&row.stage.as_str());
        let within = if row.widens { Standing::Widening } else { Standing::Within };
        let [headroom, used] = Entry::against(row.observed_ms, row.ceiling_ms, within);
        let standing =
            report.stages.iter().find(|standing| standing.class == class && standing.stage == row.stage);
        let breaks_at =
            standing.and_then(|standing| standing.breaks_at).filter(|_| report.steps.judged().count() > 1);
        let is_timed = row.observed_ms.or(row.metrics_mean_ms).is_some();
        let timed_by = match row.side {
            _ if !is_timed => String::new(),
            Side::Browser => THIS_BROWSER.into(),
            side => capitalised(&side.to_string()),
        };
        let cells = vec![
            Entry::Aside(row.covers.unwrap_or_default()),
            Entry::Aside(timed_by),
            if is_editable { Entry::Ceiling(ceiling) } else { Entry::Figure(ceiling) },
            Entry::figure(row.observed_ms),
            Entry::figure(row.metrics_mean_ms),
            headroom,
            used,
            Entry::Figure(breaks_at.map(|level| level_in(report, level)).unwrap_or_default()),
            Entry::Words(row.owner.unwrap_or_default()),
            Entry::Aside(row.action.unwrap_or_default()),
        ];
        Line { name, is_total, cells }
    };
    let total = |metric: Metric, covers: &str| {
        let limit = slo.and_then(|slo| slo.limit_on(metric));
        let observed_ms = match limit {
            Some((percentile, limit)) => {
                figures.result_for(Objective::Latency { metric, percentile, limit })?.observed_ms
            }
            None => figures.latency.ttft.filter(|_| metric == Metric::Ttft)?.p99,
        };
        let row = BudgetRow::blank(&metric.to_string(), budget);
        let covers = row.covers.or(Some(covers.into()));
        let row = BudgetRow {
            side: Side::Client,
            covers,
            ceiling_ms: limit.map(|(_, limit)| to_ms(limit)),
            observed_ms,
            ..row
        };
        let name = match limit.map(|(judged_at, _)| judged_at.as_percent()) {
            Some(judged_at) if judged_at != percentile => format!("{} p{judged_at}", metric.short_name()),
            _ => metric.short_name().into(),
        };
        Some(line(row, name, true))
    };
    let totals =
        [total(Metric::Ttft, "Request to first token"), total(Metric::Tpot, "Each token after the first")];
    let has_server_times = stages.iter().any(|row| row.side == Side::Server && row.observed_ms.is_some());
    let note = match has_server_times {
        true => format!("Each stage has its own p{percentile}, so the stages do not add up to TTFT."),
        false if stages.iter().any(|row| row.metrics_mean_ms.is_some()) => {
            "The replies have no stage times. The means are from the server’s metrics, over all its clients.".into()
        }
        false => "The server reported no stage times. Have it send a Server-Timing header, or start vLLM with --enable-per-request-metrics.".into(),
    };
    let columns = vec![
        Head::words("Stage"),
        Head::words("Covers"),
        Head::words("Timed by"),
        Head::figures("Ceiling", "ms"),
        Head::figures("Observed", format!("p{percentile}, ms")),
        Head::figures("From metrics", "mean, ms"),
        Head::figures("Headroom", "ms"),
        Head::words("Ceiling used"),
        Head::figures("Over ceiling", "from load"),
        Head::words("Owner"),
        Head::words("Action if over"),
    ];
    let stage_line = |row: BudgetRow| {
        let name = row.stage.clone();
        line(row, name, false)
    };
    let rows = stages.into_iter().map(stage_line).chain(totals.into_iter().flatten()).collect();
    Sheet::new(title("Latency budget", report, step, class), note, columns, rows)
}
