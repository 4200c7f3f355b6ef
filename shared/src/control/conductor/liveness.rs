//! Tells a server that has died from one that is only overloaded.

use std::time::Duration;

use super::streak::FailureStreak;
use super::{Counters, TICK};
use crate::base::units::Time;
use crate::log::event::Cause;
use crate::log::record::{ErrorKind, Record};
use crate::summary::ServerFailure;

/// A run ends when the server has refused every connection, or failed every request, for this long.
const MAX_FAILING: Duration = Duration::from_secs(10);
/// The longer wait that applies when load can explain the failures. It lets a per-minute rate limit renew.
const MAX_FAILING_UNDER_LOAD: Duration = Duration::from_secs(90);
/// A run ends when the server has sent nothing for this long, unless slow replies explain that.
const MAX_SILENCE: Duration = Duration::from_secs(30);
/// The shorter limit on a silence that lasts until the end of a run, since the server has no time left to come back.
const MAX_FINAL_SILENCE: Duration = Duration::from_secs(2);
/// A silence is judged only after this many successes, which show how slow a reply can be.
const MIN_SUCCESSES: u64 = 10;
/// Fewer failures than this do not show that every request fails.
const MIN_FAILURES: u64 = 5;
/// Without a time-out, the failures must outnumber the requests in flight by this factor.
const FAILURES_PER_IN_FLIGHT: u64 = 4;
/// A silence must last at least this many times the slowest reply.
const MIN_SILENT_REPLIES: u64 = 10;
/// A gap between two ticks counts as at most this much silence, since a longer gap is a pause of the generator.
const MAX_TICK_GAP: Duration = Duration::from_secs(1);

/// The requests in flight at a tick.
#[derive(Debug, Clone, Copy)]
pub struct InFlight {
    pub count: u64,
    /// Whether more requests are being sent. If not, those in flight are the last of a step, and even a healthy server
    /// may have lost them.
    pub is_load_on: bool,
}

#[derive(Debug, Default)]
pub struct Liveness {
    /// The number of requests that were written and got no reply at all.
    unanswered_writes: u64,
    /// The number of requests that the server has accepted.
    accepted: u64,
    /// When a connection first failed after the last accepted request.
    refused_since: Option<Time>,
    slowest_reply: Duration,
    was_reached: bool,
    /// The number of successes whose tokens were streamed.
    streams: u64,
    tokens: i64,
    last_tick: Time,
    /// When the last scheduled retry falls due. Until then, a request in flight may only be waiting for its retry.
    last_retry: Time,
    pub streak: FailureStreak,
    since_output: SinceLastOutput,
}

/// What has happened since the last token or success.
#[derive(Debug, Default)]
struct SinceLastOutput {
    since: Time,
    first_failure: Option<Time>,
    failures: u64,
    /// How many of the failures were time-outs.
    timeouts: u64,
    /// How many of the failures had status 503.
    unavailable: u64,
    /// How many of the failures were other refusals of load, such as status 429.
    limited: u64,
    /// Whether there was a moment after the first failure with nothing in flight.
    was_empty: bool,
    /// How long several requests have been in flight without any of them ending.
    silence: Duration,
    /// Like `silence`, except that time-outs and cancellations do not reset it.
    unanswered: Duration,
    /// How many requests were in flight when the silence began.
    in_flight_at_start: u64,
}

impl Liveness {
    /// `trial` is the latency of the trial request, if one was sent.
    pub fn new(trial: Option<Duration>) -> Self {
        Self { slowest_reply: trial.unwrap_or_default(), was_reached: trial.is_some(), ..Self::default() }
    }

    /// Takes in a tick, and returns why the run must end if the server is dead.
    pub fn check(
        &mut self,
        now: Time,
        counters: &Counters,
        in_flight: InFlight,
        ended: &[Record],
    ) -> Option<Cause> {
        self.observe(now, counters.tokens, in_flight, ended);
        self.streak.add(ended);
        if self.is_unreachable(now, counters.sent, ended) {
            Some(Cause::Unreachable)
        } else if self.fails_everything(now, in_flight) {
            Some(Cause::NothingSucceeds)
        } else {
            self.is_too_long(self.since_output.silence, MAX_SILENCE).then_some(Cause::Silent)
        }
    }

    /// Whether the server had stopped serving by `at` and never came back. Call it at the end of a run.
    pub fn was_dead_by(&self, at: Time) -> bool {
        self.since_output.since + TICK * 2 < at || self.streak.began_before(at)
    }

    /// Whether the server hung too shortly before the end of the run for [`check`](Self::check) to notice.
    pub fn ended_in_silence(&self) -> bool {
        self.is_too_long(self.since_output.unanswered, MAX_FINAL_SILENCE)
    }

    fn observe(&mut self, now: Time, tokens: i64, in_flight: InFlight, ended: &[Record]) {
        let tick = now.saturating_sub(std::mem::replace(&mut self.last_tick, now)).min(MAX_TICK_GAP);
        let retries = ended.iter().filter_map(|record| Some(record.ended + record.retry_in?));
        self.last_retry = retries.fold(self.last_retry, Time::max);
        let since_output = &mut self.since_output;
        let is_waited_for = in_flight.is_load_on && in_flight.count > 1 && now > self.last_retry;
        since_output.silence =
            if is_waited_for && ended.is_empty() { since_output.silence + tick } else { Duration::ZERO };
        since_output.unanswered += if is_waited_for { tick } else { Duration::ZERO };
        if ended
            .iter()
            .filter_map(ServerFailure::of)
            .any(|server_failure| server_failure != ServerFailure::TimedOut)
        {
            since_output.unanswered = Duration::ZERO;
        }
        for server_failure in ended.iter().filter_map(ServerFailure::of) {
            since_output.first_failure.get_or_insert(now);
            since_output.failures += 1;
            match server_failure {
                ServerFailure::TimedOut => since_output.timeouts += 1,
                ServerFailure::Unavailable => since_output.unavailable += 1,
                ServerFailure::Refused => since_output.limited += 1,
                ServerFailure::Broken => {}
            }
        }
        since_output.was_empty |= since_output.first_failure.is_some() && in_flight.count == 0;
        if since_output.silence <= MAX_TICK_GAP + self.slowest_reply * 2 {
            since_output.in_flight_at_start = in_flight.count;
        }
        for success in ended.iter().filter(|record| record.is_ok()) {
            self.slowest_reply = self.slowest_reply.max(success.e2el.unwrap_or_default());
            self.streams += u64::from(success.tpot.is_some_and(|tpot| !tpot.is_zero()));
        }
        if tokens > std::mem::replace(&mut self.tokens, tokens) || ended.iter().any(Record::is_ok) {
            (self.since_output, self.refused_since) =
                (SinceLastOutput { since: now, ..SinceLastOutput::default() }, None);
        }
    }

    /// Whether every request has failed for a long time. A proxy in front of a dead server does that, with 502 or 503.
    fn fails_everything(&self, now: Time, in_flight: InFlight) -> bool {
        let SinceLastOutput { first_failure, failures, timeouts, unavailable, limited, was_empty, .. } =
            self.since_output;
        // An overloaded server that answers 503 always has some requests in flight, while a dead one has none.
        let from_load = timeouts + limited + if was_empty { 0 } else { unavailable };
        let patience = if from_load * 2 > failures { MAX_FAILING_UNDER_LOAD } else { MAX_FAILING };
        // While many requests are in flight and none has timed out, they may still succeed.
        failures >= MIN_FAILURES
            && (failures >= in_flight.count * FAILURES_PER_IN_FLIGHT || timeouts > 0)
            && first_failure.is_some_and(|first| now >= first + patience.max(self.slowest_reply * 2))
    }

    /// Whether a `silence` is at least `floor`, and longer than slow replies can explain.
    fn is_too_long(&self, silence: Duration, floor: Duration) -> bool {
        let successes = self.streak.successes();
        // A server that does not stream may work on all requests together, and send nothing until they all end.
        let mostly_streams = self.streams * 2 > successes;
        let served_together = if mostly_streams { 0 } else { self.since_output.in_flight_at_start };
        let replies = served_together.max(MIN_SILENT_REPLIES);
        successes >= MIN_SUCCESSES && silence >= floor.max(self.slowest_reply.mul_f64(replies as f64))
    }

    /// Whether the server refuses connections. One that has accepted requests before may be restarting and is given
    /// time; one that never has is not.
    fn is_unreachable(&mut self, now: Time, sent: u64, ended: &[Record]) -> bool {
        let is_refusal = |record: &&Record| {
            record.failed_with(ErrorKind::Connect)
                || (record.failed_with(ErrorKind::Timeout) && record.sent.is_none())
        };
        let refusals = || ended.iter().filter(is_refusal);
        // A tunnel or a proxy in front of a dead server accepts the request, and then closes the connection.
        self.unanswered_writes += refusals().filter(|record| record.sent.is_some()).count() as u64;
        let accepted = sent.saturating_sub(self.unanswered_writes);
        if accepted > self.accepted {
            (self.accepted, self.refused_since) = (accepted, None);
        }
        refusals().next().is_some()
            && ((sent == 0 && !self.was_reached)
                || now >= *self.refused_since.get_or_insert(now) + MAX_FAILING)
    }
}
