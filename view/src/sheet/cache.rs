//! The sheets of TTFT and cache hits, by turn and by the pause before a turn.

use loadline_shared::analysis::{Slice, StepReport};
use loadline_shared::base::format::{DASH, number, percent};
use loadline_shared::report::Report;

use super::{Entry, Head, Line, Sheet, title};
use crate::words::long_time;

/// The two sheets of one class in `step`. They have no rows if the class has no conversations.
pub fn cache(report: &Report, step: &StepReport, class: &str) -> [Sheet; 2] {
    let figures = &step.classes[class];
    let sheet = |(what, column): (&str, &str), note: &str, slices: &[Slice], name: fn(u32) -> String| {
        let line = |slice: &Slice| {
            let (low, high, ttft) = (name(slice.low), name(slice.high), slice.latencies.ttft_ms);
            let share = |share: Option<f64>| Entry::Figure(share.map_or(DASH.into(), percent));
            let cells = vec![
                Entry::Figure(number(slice.requests as f64)),
                Entry::figure(ttft.map(|ttft| ttft.p50)),
                Entry::figure(ttft.and_then(|ttft| ttft.p99)),
                share(slice.latencies.cache_hit_rate),
                share(slice.latencies.best_cache_hit_rate),
            ];
            Line { name: if low == high { low } else { format!("{low} to {high}") }, is_total: false, cells }
        };
        let columns = vec![
            Head::words(column),
            Head::figures("Requests", "succeeded"),
            Head::figures("TTFT", "p50, ms"),
            Head::figures("TTFT", "p99, ms"),
            Head::figures("Cached", "of prompts"),
            Head::figures("Perfect cache", "of prompts"),
        ];
        Sheet::new(title(what, report, step, class), note, columns, slices.iter().map(line).collect())
    };
    let by_turn = "If the cache falls short at every turn, a router may be sending a session’s turns to different replicas.";
    let by_pause = "A pause runs from the end of a reply to the next request. If the cache falls short only after long pauses, \
                    it evicts sessions while they wait.";
    [
        sheet(("By turn", "Turn"), by_turn, &figures.by_turn, |turn| number(f64::from(turn) + 1.0)),
        sheet(("By pause", "Pause"), by_pause, &figures.by_pause_ms, |ms| long_time(ms.into())),
    ]
}
