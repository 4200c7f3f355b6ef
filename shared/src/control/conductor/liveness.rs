//! Tells a server that has died from one that is only overloaded.

use std::time::Duration;

use super::streak::FailureStreak;
use super::{Counters, TICK};
use crate::base::units::Time;
use crate::log::event::Cause;
use crate::log::record::{ErrorKind, Record};
use crate::summary::ServerFailure;

/// A run ends when the server has refused every connection, or failed every request, for this long.
const PATIENCE: Duration = Duration::from_secs(10);
/// The longer wait that applies when load can explain the failures. It lets a per-minute rate limit renew.
const PATIENCE_UNDER_LOAD: Duration = Duration::from_secs(90);
/// A run ends when the server has sent nothing for this long, unless slow replies explain that.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
/// The shorter limit on a silence that lasts until the end of a run, since the server has no time left to come back.
const LONGEST_FINAL_SILENCE: Duration = Duration::from_secs(2);
/// A silence is judged only after this many successes, which show how slow a reply can be.
const FEWEST_SUCCESSES: u64 = 10;
/// Fewer failures than this do not show that every request fails.
const FEWEST_FAILURES: u64 = 5;
/// A gap between two ticks counts as at most this much silence, since a longer gap is a pause of the generator.
const LONGEST_TICK: Duration = Duration::from_secs(1);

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
    hung_up: u64,
    /// The number of requests that the server has accepted.
    taken: u64,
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
    lull: Lull,
}

/// What has happened since the last token or success.
#[derive(Debug, Default)]
struct Lull {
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
    crowd: u64,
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
        flying: InFlight,
        ended: &[Record],
    ) -> Option<Cause> {
        self.observe(now, counters.tokens, flying, ended);
        self.streak.add(ended);
        if self.is_unreachable(now, counters.sent, ended) {
            Some(Cause::Unreachable)
        } else if self.fails_everything(now, flying) {
            Some(Cause::NothingSucceeds)
        } else {
            self.is_too_long(self.lull.silence, LONGEST_SILENCE).then_some(Cause::Silent)
        }
    }

    /// Whether the server had stopped serving by `at` and never came back. Call it at the end of a run.
    pub fn was_dead_by(&self, at: Time) -> bool {
        self.lull.since + TICK * 2 < at || self.streak.began_before(at)
    }

    /// Whether the server hung too shortly before the end of the run for [`check`](Self::check) to notice.
    pub fn ended_in_silence(&self) -> bool {
        self.is_too_long(self.lull.unanswered, LONGEST_FINAL_SILENCE)
    }

    fn observe(&mut self, now: Time, tokens: i64, flying: InFlight, ended: &[Record]) {
        let tick = now.saturating_sub(std::mem::replace(&mut self.last_tick, now)).min(LONGEST_TICK);
        let retries = ended.iter().filter_map(|record| Some(record.ended + record.retry_in?));
        self.last_retry = retries.fold(self.last_retry, Time::max);
        let lull = &mut self.lull;
        let is_waited_for = flying.is_load_on && flying.count > 1 && now > self.last_retry;
        lull.silence = if is_waited_for && ended.is_empty() { lull.silence + tick } else { Duration::ZERO };
        lull.unanswered += if is_waited_for { tick } else { Duration::ZERO };
        if ended
            .iter()
            .filter_map(ServerFailure::of)
            .any(|server_failure| server_failure != ServerFailure::TimedOut)
        {
            lull.unanswered = Duration::ZERO;
        }
        for server_failure in ended.iter().filter_map(ServerFailure::of) {
            lull.first_failure.get_or_insert(now);
            lull.failures += 1;
            match server_failure {
                ServerFailure::TimedOut => lull.timeouts += 1,
                ServerFailure::Unavailable => lull.unavailable += 1,
                ServerFailure::Refused => lull.limited += 1,
                ServerFailure::Broken => {}
            }
        }
        lull.was_empty |= lull.first_failure.is_some() && flying.count == 0;
        if lull.silence <= LONGEST_TICK + self.slowest_reply * 2 {
            lull.crowd = flying.count;
        }
        for success in ended.iter().filter(|record| record.is_ok()) {
            self.slowest_reply = self.slowest_reply.max(success.e2el.unwrap_or_default());
            self.streams += u64::from(success.tpot.is_some_and(|tpot| !tpot.is_zero()));
        }
        if tokens > std::mem::replace(&mut self.tokens, tokens) || ended.iter().any(Record::is_ok) {
            (self.lull, self.refused_since) = (Lull { since: now, ..Lull::default() }, None);
        }
    }

    /// Whether every request has failed for a long time. A proxy in front of a dead server does that, with 502 or 503.
    fn fails_everything(&self, now: Time, flying: InFlight) -> bool {
        let Lull { first_failure, failures, timeouts, unavailable, limited, was_empty, .. } = self.lull;
        // An overloaded server that answers 503 always has some requests in flight, while a dead one has none.
        let from_load = timeouts + limited + if was_empty { 0 } else { unavailable };
        let patience = if from_load * 2 > failures { PATIENCE_UNDER_LOAD } else { PATIENCE };
        // While many requests are in flight and none has timed out, they may still succeed.
        failures >= FEWEST_FAILURES
            && (failures >= flying.count * 4 || timeouts > 0)
            && first_failure.is_some_and(|first| now >= first + patience.max(self.slowest_reply * 2))
    }

    /// Whether a `silence` is at least `floor`, and longer than slow replies can explain.
    fn is_too_long(&self, silence: Duration, floor: Duration) -> bool {
        let successes = self.streak.successes();
        // A server that does not stream may work on all requests together, and send nothing until they all end.
        let replies = if self.streams * 2 > successes { 10 } else { self.lull.crowd.max(10) };
        successes >= FEWEST_SUCCESSES && silence >= floor.max(self.slowest_reply.mul_f64(replies as f64))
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
        self.hung_up += refusals().filter(|record| record.sent.is_some()).count() as u64;
        let taken = sent.saturating_sub(self.hung_up);
        if taken > self.taken {
            (self.taken, self.refused_since) = (taken, None);
        }
        refusals().next().is_some()
            && ((sent == 0 && !self.was_reached) || now >= *self.refused_since.get_or_insert(now) + PATIENCE)
    }
}
