//! The wording of whole sessions.

use loadline_shared::analysis::{Figures, SessionFigures};
use loadline_shared::base::format::{count, number, percent};
use loadline_shared::base::stats::Distribution;
use loadline_shared::report::Report;

use super::{Fact, token_money};

/// A time in the unit that suits its size: `850 ms`, `12.4 s` or `3.5 min`.
pub(crate) fn long_time(ms: f64) -> String {
    match ms {
        ..1e3 => format!("{} ms", number(ms)),
        ..18e4 => format!("{} s", number(ms / 1e3)),
        _ => format!("{} min", number(ms / 6e4)),
    }
}

/// The lines on the sessions of `figures`: how they ended and how long they took, and what one of them used.
pub fn sessions(report: &Report, figures: &Figures) -> Vec<Fact> {
    let Some(sessions) = figures.sessions else { return Vec::new() };
    let times = figures.latency.session.map(|times| {
        let tail = times.p90.map(|p90| format!(", p90 {}", long_time(p90))).unwrap_or_default();
        let share =
            sessions.server_share.map(|share| format!(", of which the server took {}", percent(share)));
        format!("median {}{tail}{}; ", long_time(times.p50), share.unwrap_or_default())
    });
    let each = usage(report, sessions).map(|text| ("Each session", text));
    [("Sessions", times.unwrap_or_default() + &outcomes(sessions))].into_iter().chain(each).collect()
}

fn outcomes(sessions: SessionFigures) -> String {
    let SessionFigures { started, finished, failed, beyond_context, abandoned, cut_short, .. } = sessions;
    let rate =
        sessions.per_second.filter(|_| finished > 0).map(|rate| format!(" ({} a second)", number(rate)));
    let others = [
        (failed - beyond_context, "failed"),
        (beyond_context, "outgrew the model’s context"),
        (abandoned, "abandoned"),
        (cut_short, "cut short by the end of the step"),
    ];
    let others = others
        .into_iter()
        .filter(|&(some, _)| some > 0)
        .map(|(some, how)| format!(", {} {how}", number(some as f64)));
    format!(
        "{} of {} finished{}{}",
        number(finished as f64),
        number(started as f64),
        rate.unwrap_or_default(),
        others.collect::<String>()
    )
}

fn usage(report: &Report, sessions: SessionFigures) -> Option<String> {
    let mean = |counts: Option<Distribution>| counts.map(|counts| number(counts.mean));
    let cost = sessions.cost_per_session.map(|cost| format!(", for {}", token_money(report, cost)));
    let compactions = (sessions.compactions > 0)
        .then(|| format!("; contexts were compacted {} in all", count(sessions.compactions, "time")));
    Some(format!(
        "on average {} requests, with {} input and {} output tokens{}{}",
        mean(sessions.turns)?,
        mean(sessions.input_tokens)?,
        mean(sessions.output_tokens)?,
        cost.unwrap_or_default(),
        compactions.unwrap_or_default(),
    ))
}
