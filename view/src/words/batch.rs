//! A batch in words.

use loadline_shared::analysis::BatchRow;
use loadline_shared::base::format::{column_number, count, number};
use loadline_shared::base::text::excerpt;
use loadline_shared::plan::{BatchOptions, EngineTarget};
use loadline_shared::report::{EngineReport, Report};

use super::{Card, Headline, Tone, in_class};

pub const NOT_LATENCY: &str = "TPS is throughput, not latency: the output tokens of a whole batch over the time from its submission \
     to its last token, prefill included. It does not say how long one user waits.";

/// `vllm at a batch of 4`, with the class if there are several.
pub(crate) fn row_name(report: &Report, row: &BatchRow) -> String {
    in_class(
        format!("{} at a batch of {}", row.engine, number(row.batch_size as f64)),
        &row.class,
        report.steps.has_several_classes(),
    )
}

pub(crate) fn times(ratio: f64) -> String {
    format!("{}×", column_number(ratio))
}

/// The rows of each class and size.
pub(crate) fn groups(report: &Report) -> impl Iterator<Item = &[BatchRow]> {
    report.batch.chunks(report.meta.engines.len().max(1))
}

/// Those that were measured, the fastest first.
fn ranked(rows: &[BatchRow]) -> Vec<(f64, &BatchRow)> {
    let mut ranked: Vec<_> = rows.iter().filter_map(|row| Some((row.tps?, row))).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    ranked
}

/// The first class's largest batch at which the most engines were measured.
fn telling(report: &Report) -> Vec<(f64, &BatchRow)> {
    let class = report.batch.iter().find(|row| row.tps.is_some()).map(|row| &row.class);
    let own = groups(report).filter(|rows| Some(&rows[0].class) == class).map(ranked);
    own.max_by_key(|rows| (rows.len(), rows.first().map(|first| first.1.batch_size))).unwrap_or_default()
}

pub(super) fn headline(report: &Report) -> Headline {
    let ranked = telling(report);
    let Some(&(tps, best)) = ranked.first() else {
        return Headline { before: "No batch was measured.".into(), ..Headline::default() };
    };
    // Under a percent, the machine's own drift between two engines' turns may be all there is.
    let is_clear =
        |next: &BatchRow| best.range().zip(next.range()).is_some_and(|(best, next)| best.0 > next.1 * 1.01);
    let against = match ranked.get(1) {
        Some(&(other, next)) if best.repeats.min(next.repeats) < 2 => {
            format!(" and {} {}, with no repeat to tell that from chance", next.engine, number(other))
        }
        Some(&(other, next)) if is_clear(next) => {
            format!(", {} times as many as {}", number(tps / other), next.engine)
        }
        Some(&(other, next)) => {
            format!("; {} is too close to tell apart, with {}", next.engine, number(other))
        }
        None => String::new(),
    };
    let size = in_class(
        format!("At a batch of {}", number(best.batch_size as f64)),
        &best.class,
        report.steps.has_several_classes(),
    );
    let lacking = report.batch.iter().find(|row| row.tps.is_none());
    let lacking = lacking.map(|row| format!(" There is no figure for {}.", row_name(report, row)));
    Headline {
        before: format!("{size}, {} gives ", best.engine),
        stress: format!("{} tokens/s", number(tps)),
        tone: Tone::Pass,
        after: format!("{against}.{}", lacking.unwrap_or_default()),
    }
}

/// The highest throughput so far.
pub(super) fn card(report: &Report) -> Card {
    let best = ranked(&report.batch)
        .first()
        .map(|&(tps, row)| (format!("{} tokens/s", number(tps)), row_name(report, row)));
    let (figure, aside) = best.unwrap_or((super::DASH.into(), String::new()));
    Card { label: "Highest TPS".into(), figure, aside, detail: NOT_LATENCY.into() }
}

pub(super) fn method(batch: &BatchOptions) -> String {
    let sizes: Vec<String> = batch.sizes.iter().map(u64::to_string).collect();
    format!("batches of {}, each with a warm-up and {}", sizes.join(", "), count(batch.repeats, "repeat"))
}

/// What it is, and the settings that it ran with.
pub(super) fn engine(EngineReport { variant, state }: &EngineReport) -> String {
    let model = state.model.clone().filter(|_| matches!(variant.target, EngineTarget::Server(_)));
    let mut ran = variant.clone();
    ran.options.extend(state.settings.clone());
    let settings = Some(ran.typed_options().collect::<Vec<_>>().join(", ")).filter(|text| !text.is_empty());
    let parts = [Some(variant.target.to_string()), model, state.description.clone(), settings];
    format!(
        "{}: {}",
        variant.label,
        excerpt(&parts.into_iter().flatten().collect::<Vec<_>>().join("; "), 2000)
    )
}
