//! The figures of the sessions that began in a step's window.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::stats::{Distribution, ratio};
use crate::base::units::to_ms;
use crate::log::tokens::Tokens;
use crate::summary::{SampleOutcome, Session};

/// If more than this share of the sessions were cut short, the others are no fair sample, since they are the shorter ones.
const MAX_CUT_SHORT: f64 = 0.25;

/// The sessions that began in a step's window, however late they ended. If over a quarter were cut short, only the counts
/// are given.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SessionFigures {
    /// The number of sessions that began.
    pub started: u64,
    /// The sessions that reached their last reply.
    pub finished: u64,
    /// The sessions that had a failed turn.
    pub failed: u64,
    /// The part of `failed` in which the server refused a turn that did not fit the model's context window.
    pub beyond_context: u64,
    /// The sessions whose users ran out of patience.
    pub abandoned: u64,
    /// The sessions that still had turns to send when loadline stopped the load.
    pub cut_short: u64,
    /// `finished / started`.
    pub finished_share: f64,
    /// The finished sessions for each second of the window.
    pub per_second: Option<f64>,
    /// The number of times that a summary replaced a session's history.
    pub compactions: u64,
    /// The time in which a finished session had at least one request at the server.
    pub server_ms: Option<Distribution>,
    /// The server's share of the time of the finished sessions. The rest is tools and think time.
    pub server_share: Option<f64>,
    /// The requests of each finished session.
    pub turns: Option<Distribution>,
    /// The prompt tokens of each finished session, over all its requests.
    pub input_tokens: Option<Distribution>,
    /// The output tokens of each finished session, over all its requests.
    pub output_tokens: Option<Distribution>,
    /// The tokens of all the sessions that were not cut short.
    pub tokens: Tokens,
    /// The cost of `tokens` at the prices of `--price`, divided by the finished sessions.
    pub cost_per_session: Option<f64>,
}

fn is_cut_short(session: &Session) -> bool {
    matches!(session.outcome, None | Some(SampleOutcome::Cancelled))
}

fn count_cut_short(sessions: &[Session]) -> u64 {
    sessions.iter().filter(|session| is_cut_short(session)).count() as u64
}

/// The finished sessions, or none if they are no fair sample of all.
fn fair_sample(sessions: &[Session]) -> Vec<&Session> {
    let is_fair = count_cut_short(sessions) as f64 <= sessions.len() as f64 * MAX_CUT_SHORT;
    sessions.iter().filter(|session| is_fair && session.outcome == Some(SampleOutcome::Ok)).collect()
}

/// The times that `session_ms` is made of, in the order of `sessions`. A session that was cut short counts with its
/// time so far if that is above the median, because leaving the longest sessions out would flatter the server.
pub(crate) fn session_times(sessions: &[Session]) -> Vec<Duration> {
    let Some(times) = Distribution::of(fair_sample(sessions).into_iter().map(Session::time)) else {
        return Vec::new();
    };
    let counts = |session: &&Session| match is_cut_short(session) {
        true => to_ms(session.time()) > times.p50,
        false => session.outcome == Some(SampleOutcome::Ok),
    };
    sessions.iter().filter(counts).map(Session::time).collect()
}

impl SessionFigures {
    /// The figures of the `sessions` that began within `seconds`. Returns `None` if there are none.
    pub(super) fn new(sessions: &[Session], seconds: f64) -> Option<Self> {
        let with = |outcomes: &[SampleOutcome]| {
            sessions
                .iter()
                .filter(|session| session.outcome.is_some_and(|outcome| outcomes.contains(&outcome)))
                .count() as u64
        };
        let sample = fair_sample(sessions);
        let finished = || sample.iter().copied();
        let finished_count = with(&[SampleOutcome::Ok]);
        let total = |time: fn(&Session) -> Duration| finished().map(time).sum::<Duration>().as_secs_f64();
        let counts = |count: fn(&Session) -> u64| {
            Distribution::of_counts(finished().map(|session| count(session).try_into().unwrap_or(u32::MAX)))
        };
        Some(Self {
            started: sessions.len() as u64,
            finished: finished_count,
            failed: with(&[SampleOutcome::Failed, SampleOutcome::ClientFault]),
            beyond_context: sessions.iter().filter(|session| session.is_beyond_context).count() as u64,
            abandoned: with(&[SampleOutcome::HungUp, SampleOutcome::OutOfPatience]),
            cut_short: count_cut_short(sessions),
            finished_share: ratio(finished_count as f64, sessions.len() as f64)?,
            per_second: ratio(finished_count as f64, seconds)
                .filter(|_| sample.len() as u64 == finished_count),
            compactions: sessions.iter().map(|session| u64::from(session.compactions)).sum(),
            server_ms: Distribution::of(finished().map(|session| session.at_server)),
            server_share: ratio(total(|session| session.at_server), total(Session::time)),
            turns: counts(|session| session.turns.into()),
            input_tokens: counts(|session| session.tokens.input),
            output_tokens: counts(|session| session.tokens.output),
            tokens: sessions
                .iter()
                .filter(|session| !is_cut_short(session))
                .map(|session| session.tokens)
                .sum(),
            cost_per_session: None,
        })
    }
}
