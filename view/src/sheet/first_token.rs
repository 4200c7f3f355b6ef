//! The first-token worksheet.

use loadline_shared::analysis::{BudgetRow, StepReport, percentile_of};
use loadline_shared::base::format::{DASH, number};
use loadline_shared::base::units::to_ms;
use loadline_shared::plan::budget::Budget;
use loadline_shared::plan::metric::Metric;
use loadline_shared::plan::slo::Objective;
use loadline_shared::plan::stage::{self, EXECUTION, Side, UNEXPLAINED};
use loadline_shared::report::Report;

use super::{Entry, Head, Line, Sheet, Standing, title};
use crate::words::{capitalised, level_in};

/// The stages in `also` have rows even if they have neither a time nor a ceiling.
pub fn first_token(report: &Report, step: &StepReport, class: &str, also: &[String]) -> Sheet {
    let (figures, slo, none) = (&step.classes[class], report.meta.slo.get(class), Budget::default());
    let (budget, percentile) =
        (report.meta.budget.get(class).unwrap_or(&none), percentile_of(slo).as_percent());
    let mut stages = figures.budget.clone();
    let lacking = also.iter().filter(|name| figures.budget.iter().all(|row| row.stage != **name));
    stages.extend(lacking.map(|name| BudgetRow::blank(name, budget)));
    stages.sort_by(|a, b| (stage::place(&a.stage), &a.stage).cmp(&(stage::place(&b.stage), &b.stage)));

    let line = |row: BudgetRow, name: String, is_total: bool| {
        let ceiling = row
            .ceiling_ms
            .map_or(DASH.into(), |ms| if ms.fract() == 0.0 { number(ms) } else { ms.to_string() });
        let is_its_own = !is_total && ![EXECUTION, UNEXPLAINED].contains(&row.stage.as_str());
        let within = if row.widens { Standing::Widening } else { Standing::Within };
        let [headroom, used] = Entry::against(row.observed_ms, row.ceiling_ms, within);
        let standing = report.stages.iter().find(|own| own.class == class && own.stage == row.stage);
        let breaks_at = standing.and_then(|own| own.breaks_at).filter(|_| report.steps.judged().count() > 1);
        let cells = vec![
            Entry::Aside(row.covers.unwrap_or_default()),
            Entry::Aside(
                row.observed_ms
                    .or(row.metrics_mean_ms)
                    .map(|_| capitalised(&row.side.to_string()))
                    .unwrap_or_default(),
            ),
            if is_its_own { Entry::Ceiling(ceiling) } else { Entry::Figure(ceiling) },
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
    let whole = |metric: Metric, covers: &str| {
        let limit = slo.and_then(|slo| slo.limit_on(metric));
        let observed_ms = match limit {
            Some((percentile, limit)) => {
                figures.against(Objective::Latency { metric, percentile, limit })?.observed_ms
            }
            None => figures.latency.ttft.filter(|_| metric == Metric::Ttft)?.p99,
        };
        let row = BudgetRow::blank(&metric.to_string(), budget);
        let covers = row.covers.or(Some(covers.into()));
        let row = BudgetRow {
            side: Side::Client,
            covers,
            ceiling_ms: limit.map(|own| to_ms(own.1)),
            observed_ms,
            ..row
        };
        let other = limit
            .map(|own| own.0.as_percent())
            .filter(|&own| own != percentile)
            .map(|own| format!(" p{own}"));
        Some(line(row, metric.short_name().to_owned() + &other.unwrap_or_default(), true))
    };
    let wholes =
        [whole(Metric::Ttft, "Request to first token"), whole(Metric::Tpot, "Each token after the first")];
    let is_told = stages.iter().any(|row| row.side == Side::Server && row.observed_ms.is_some());
    let note = match is_told {
        true => format!("Each p{percentile} is taken on its own, so the stages do not add up to TTFT."),
        false if stages.iter().any(|row| row.metrics_mean_ms.is_some()) => {
            "The replies have no stage times. The means are from the server’s metrics, over all its clients.".into()
        }
        false => "The server gave no stage times. A Server-Timing header would, as would vLLM’s --enable-per-request-metrics.".into(),
    };
    let columns = vec![
        Head::words("Stage"),
        Head::words("Covers"),
        Head::words("Timed by"),
        Head::figures("Ceiling", "ms"),
        Head::figures("Observed", format!("p{percentile}, ms")),
        Head::figures("By metrics", "mean, ms"),
        Head::figures("Headroom", "ms"),
        Head::words("Ceiling used"),
        Head::figures("First over", "at"),
        Head::words("Owner"),
        Head::words("If it runs out"),
    ];
    let rows =
        stages.into_iter().map(|row| (row.stage.clone(), row)).map(|(name, row)| line(row, name, false));
    Sheet::new(
        title("Latency budget", report, step, class),
        note,
        columns,
        rows.chain(wholes.into_iter().flatten()).collect(),
    )
}
