//! The wording of whole sessions, of cache misses between their turns, and of users who hang up.

use loadline_shared::analysis::{
    Abandonment, AbandonmentSource, CacheLoss, CacheLossCause, Figures, SessionFigures, StepReport,
};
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

/// How many later turns missed the cache, and what that points to, as a clause.
pub(crate) fn cache_loss(loss: CacheLoss) -> String {
    let CacheLoss { missed_after_short_pauses: after_short, missed_after_long_pauses: after_long, .. } = loss;
    let cause = match loss.cause {
        CacheLossCause::Eviction if after_long >= after_short * 2.0 => format!(
            "{} after a pause of {} or more, against {} after the shortest pauses, so the cache evicts sessions while they wait",
            percent(after_long),
            long_time(loss.long_pause_ms),
            percent(after_short)
        ),
        CacheLossCause::Eviction => "the KV cache was full, so it evicts sessions".into(),
        CacheLossCause::Scattering => format!(
            "{} of those found an older turn, so a router sends the turns of a session to different replicas",
            percent(loss.older_turn_share)
        ),
        CacheLossCause::NoCache => {
            "none found any earlier turn, so prefix caching is off or the cache is far too small".into()
        }
        CacheLossCause::Undecided => {
            "either the cache evicts sessions, or a router sends their turns to different replicas".into()
        }
    };
    format!(
        "{} of later turns did not find their last prompt in the cache; {cause}",
        percent(loss.missed_share)
    )
}

/// A line on the users who hung up in `step`, and on whether the server went on with their requests.
pub fn abandonment(step: &StepReport) -> Option<Fact> {
    let requests = step.figures.requests;
    let source = |source: AbandonmentSource| match source {
        AbandonmentSource::Metrics => "its metrics",
        AbandonmentSource::Throughput => "its throughput",
    };
    let finding = match step.abandonment {
        Some(Abandonment { server_stops: true, source: by }) => format!("by {}, the server stops working on them", source(by)),
        Some(Abandonment { server_stops: false, source: by }) => {
            format!("by {}, the server goes on working on them, which wastes capacity", source(by))
        }
        None => "to tell whether the server stops working on them, run a longer step with its metrics, or at a load that fills it".into(),
    };
    let counts = format!(
        "users hung up on {} of {}",
        number(requests.abandoned as f64),
        count(requests.total(), "request")
    );
    (requests.abandoned > 0).then(|| ("Abandoned", format!("{counts}; {finding}")))
}
