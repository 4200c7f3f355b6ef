//! Why the tokens after the first are late.

use std::time::Duration;

use super::strain::{Reply, Strain, mean, ms};
use super::{Culprit, Finding};
use crate::base::stats::average;
use crate::base::units::to_ms;
use crate::plan::slo::Metric;

/// Below this many times its unloaded TPOT, a pass has not slowed.
const SLOWED: f64 = 1.1;
/// Tokens that arrive this many times slower than the server made them were held up on the way.
const HELD_UP: f64 = 1.5;
/// A pause is this many usual gaps long.
const PAUSE: f64 = 3.0;
/// Pauses are put down to prefill if they last from half of one to this many.
const MOST_PREFILLS: f64 = 6.0;

fn tpot(replies: &[&Reply<'_>]) -> f64 {
    average(replies.iter().filter_map(|own| own.row.sample().tpot.map(to_ms))).unwrap_or(0.0)
}

pub fn explain(strain: &Strain<'_>, slow: &[&Reply<'_>], limit: Option<(Metric, Duration)>) -> Finding {
    let (tpot, idle) = (tpot(slow), strain.idle_tpot.unwrap_or(0.0));
    let seen = format!(
        "TPOT averages {}{}, against {} {}",
        ms(tpot),
        strain.whose(slow),
        ms(idle),
        strain.baseline()
    );
    let is_slow_anyway = limit.is_some_and(|(metric, limit)| match metric {
        Metric::Tpot | Metric::Itl | Metric::Stall => idle > to_ms(limit),
        _ => {
            mean(slow, |own| own.row.sample().get(metric).map_or(0.0, to_ms))
                - strain.added_in_decode(slow)
                - strain.added_before_decode(slow)
                > to_ms(limit)
        }
    });
    let is_of_gaps = matches!(limit, Some((Metric::Itl | Metric::Stall, _)));
    let cadences =
        strain.figures.server_tpot_ms.zip(strain.figures.tpot_ms).map(|(made, came)| (made.mean, came.mean));
    if let Some(finding) = strain.buffering().filter(|_| is_of_gaps) {
        finding
    } else if let Some((made, came)) = cadences.filter(|(made, came)| *came >= made * HELD_UP) {
        Finding::new(
            Culprit::Buffering,
            format!("the server made a token every {}, and one arrived every {}", ms(made), ms(came)),
        )
    } else if let Some(why) = interrupted_by_prefill(strain, slow) {
        strain.or_kv_pressure(Finding::new(Culprit::Prefill, format!("{seen}; {why}")))
    } else if let Some((stall, gap)) = pauses(strain, slow) {
        strain.or_kv_pressure(Finding::undecided(
            format!("streams pause for {}{}, while the usual gap stays at {}", ms(stall), strain.whose(slow), ms(gap)),
            "The engine’s metrics, through --metrics-url, would show preemptions; a run from beside it would rule out the network.",
        ))
    } else if is_slow_anyway {
        let evidence = if strain.is_anchored {
            format!("{seen}: decode is too slow for the limit at any load")
        } else {
            seen
        };
        Finding { title: "Decode speed".into(), ..Finding::new(Culprit::Decode, evidence) }
    } else {
        let first = format!("; the first token is {} later", ms(strain.added_before_decode(slow).max(0.0)));
        strain.or_kv_pressure(Finding::new(
            Culprit::Decode,
            format!("{seen}, which adds {} to a reply{first}", ms(strain.added_in_decode(slow))),
        ))
    }
}

/// The replies' longest gap and the usual one, if the time goes in pauses and not in slower passes.
fn pauses(strain: &Strain<'_>, replies: &[&Reply<'_>]) -> Option<(f64, f64)> {
    let (gaps, idle) = (strain.figures.itl_ms?, strain.idle_tpot?);
    let stall = mean(replies, |own| own.row.sample().stall.map_or(0.0, to_ms));
    // A chunk may hold several tokens.
    let usual_tpot = gaps.p50 * strain.figures.tpot_ms?.mean / gaps.mean;
    let is_as_fast = usual_tpot <= (idle * SLOWED).max(idle + (tpot(replies) - idle) / 3.0);
    (is_as_fast && stall >= gaps.p50 * PAUSE).then_some((stall, gaps.p50))
}

/// Says so if streams pause for about as long as the prefill of some class takes.
pub fn interrupted_by_prefill(strain: &Strain<'_>, replies: &[&Reply<'_>]) -> Option<String> {
    let (stall, gap) = pauses(strain, replies)?;
    let own = mean(&strain.all(), |own| own.idle);
    let of_classes = strain
        .summary
        .course
        .firsts
        .values()
        .filter(|_| strain.report.is_mixed())
        .filter_map(|first| first.ttft.map(to_ms));
    let prefill = [own].into_iter().chain(of_classes).find(|&prefill| {
        prefill >= gap * PAUSE && (prefill / 2.0..prefill * MOST_PREFILLS).contains(&stall)
    })?;
    // A stream that is alone pauses for no other's prompt.
    let alone = strain
        .lighter
        .and_then(|lighter| lighter.classes[strain.class].stall_ms)
        .filter(|_| strain.report.meta.sweep);
    alone.is_none_or(|alone| alone.mean < stall / 2.0).then(|| {
        format!(
            "the usual gap stays at {}, but streams pause for {}, and a prompt takes {} to prefill",
            ms(gap),
            ms(stall),
            ms(prefill)
        )
    })
}
