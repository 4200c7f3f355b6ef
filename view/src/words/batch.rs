//! The wording of an offline batch benchmark.

use loadline_shared::analysis::BatchRow;
use loadline_shared::base::format::{column_number, count, number};
use loadline_shared::base::text::excerpt;
use loadline_shared::plan::{BatchOptions, EngineTarget};
use loadline_shared::report::{EngineReport, Report};

use super::{Card, Headline, Tone, with_class};

/// An engine is clearly faster if its slowest repeat beats the other's fastest by this ratio. A smaller gap may be
/// only the machine's drift between the two engines' runs.
const MIN_CLEAR_RATIO: f64 = 1.01;
/// The length at which an engine's description is cut.
const MAX_ENGINE_CHARS: usize = 2000;

/// The note that goes with every TPS figure, which readers tend to mistake for one user's speed.
pub const NOT_LATENCY: &str = "TPS is throughput, not latency: the output tokens of a whole batch, divided by the time from sending it \
     to its last token. It does not say how long one user waits.";

/// Names a row: `vllm at a batch of 4`, with the class if there are several.
pub(crate) fn row_name(report: &Report, row: &BatchRow) -> String {
    with_class(report, format!("{} at a batch of {}", row.engine, number(row.batch_size as f64)), &row.class)
}

/// Writes a ratio with a multiplication sign.
pub(crate) fn times(ratio: f64) -> String {
    format!("{}×", column_number(ratio))
}

/// The rows that were measured, each with its TPS, the fastest first.
fn ranked(rows: &[BatchRow]) -> Vec<(f64, &BatchRow)> {
    let mut ranked: Vec<_> = rows.iter().filter_map(|row| Some((row.tps?, row))).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    ranked
}

/// The ranked rows that the headline compares. They are of the first measured class, at the batch size that the most
/// engines completed; the largest size wins a tie.
fn headline_rows(report: &Report) -> Vec<(f64, &BatchRow)> {
    let class = report.batch.iter().find(|row| row.tps.is_some()).map(|row| &row.class);
    let sizes = report.batch.chunks(report.meta.engines.len().max(1));
    let rankings = sizes.filter(|rows| Some(&rows[0].class) == class).map(ranked);
    rankings.max_by_key(|rows| (rows.len(), rows.first().map(|(_, row)| row.batch_size))).unwrap_or_default()
}

/// Names the fastest engine, and says whether its lead over the second is clear.
pub(super) fn headline(report: &Report) -> Headline {
    let ranked = headline_rows(report);
    let Some(&(tps, best)) = ranked.first() else {
        return Headline { before: "No batch was measured.".into(), ..Headline::default() };
    };
    let is_clear = |next: &BatchRow| {
        best.range()
            .zip(next.range())
            .is_some_and(|((slowest, _), (_, fastest))| slowest > fastest * MIN_CLEAR_RATIO)
    };
    let against = match ranked.get(1) {
        Some(&(other, next)) if best.repeats.min(next.repeats) < 2 => {
            format!(
                " and {} gives {}. Without repeats, the difference may be chance",
                next.engine,
                number(other)
            )
        }
        Some(&(other, next)) if is_clear(next) => {
            format!(", {} times as many as {}", number(tps / other), next.engine)
        }
        Some(&(other, next)) => {
            format!("; {} gives {}, which is too close to tell apart", next.engine, number(other))
        }
        None => String::new(),
    };
    let size = with_class(report, format!("At a batch of {}", number(best.batch_size as f64)), &best.class);
    let lacking = report.batch.iter().find(|row| row.tps.is_none());
    let lacking = lacking.map(|row| format!(" There is no figure for {}.", row_name(report, row)));
    Headline {
        before: format!("{size}, {} gives ", best.engine),
        stress: format!("{} tokens/s", number(tps)),
        tone: Tone::Pass,
        after: format!("{against}.{}", lacking.unwrap_or_default()),
    }
}

/// The card for the highest throughput so far.
pub(super) fn card(report: &Report) -> Card {
    let best = ranked(&report.batch)
        .first()
        .map(|&(tps, row)| (format!("{} tokens/s", number(tps)), row_name(report, row)));
    let (figure, aside) = best.unwrap_or((super::DASH.into(), String::new()));
    Card::new("Highest TPS", figure, aside, NOT_LATENCY)
}

/// The batch sizes and the number of repeats, as a phrase.
pub(super) fn method(batch: &BatchOptions) -> String {
    let sizes: Vec<String> = batch.sizes.iter().map(u64::to_string).collect();
    format!("batches of {}, each with a warm-up and {}", sizes.join(", "), count(batch.repeats, "repeat"))
}

/// Describes an engine and the settings that it ran with.
pub(super) fn engine(EngineReport { variant, state }: &EngineReport) -> String {
    let model = state.model.clone().filter(|_| matches!(variant.target, EngineTarget::Server(_)));
    let mut effective = variant.clone();
    effective.options.extend(state.settings.clone());
    let settings =
        Some(effective.typed_options().collect::<Vec<_>>().join(", ")).filter(|text| !text.is_empty());
    let parts = [Some(variant.target.to_string()), model, state.description.clone(), settings];
    let description = parts.into_iter().flatten().collect::<Vec<_>>().join("; ");
    format!("{}: {}", variant.label, excerpt(&description, MAX_ENGINE_CHARS))
}
