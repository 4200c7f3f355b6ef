//! Telling a server that has died from one that is only overloaded.

use std::time::Duration;

use super::streak::FailureStreak;
use super::{Counters, TICK};
use crate::base::units::Time;
use crate::log::event::Cause;
use crate::log::record::{ErrorKind, Record};
use crate::summary::ServerFailure;

/// How long a server may refuse every connection, or fail every request.
const PATIENCE: Duration = Duration::from_secs(10);
/// For failures that load can cause. A limit of so much a minute has been renewed by then.
const PATIENCE_UNDER_LOAD: Duration = Duration::from_secs(90);
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
/// A run that ends in a silence gives the server no time to come back, so a shorter one counts then.
const LONGEST_FINAL_SILENCE: Duration = Duration::from_secs(2);
/// A silence is judged only after this many successes, which show how slow a reply can be.
const FEWEST_SUCCESSES: u64 = 10;
const FEWEST_FAILURES: u64 = 5;
/// A longer time between two ticks is a pause of the generator's own.
const LONGEST_TICK: Duration = Duration::from_secs(1);

/// The requests in flight.
#[derive(Debug, Clone, Copy)]
pub struct InFlight {
    pub count: u64,
    /// If not, they are only the last of a step, which a healthy server may have lost.
    pub is_load_on: bool,
}

#[derive(Debug, Default)]
pub struct Liveness {
    /// Requests that were written and got no reply at all.
    hung_up: u64,
    /// The requests that the server has taken, and when a connection first failed after the last of them.
    taken: u64,
    refused_since: Option<Time>,
    slowest_reply: Duration,
    was_reached: bool,
    streams: u64,
    tokens: i64,
    last_tick: Time,
    /// Until then, some request in flight is only waiting to be retried.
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
    /// How many of them were time-outs, 503s, and other refusals of load.
    timeouts: u64,
    unavailable: u64,
    limited: u64,
    /// Nothing was in flight at some time after the first failure.
    was_empty: bool,
    /// For how long several requests have been in flight while not even a failure came.
    silence: Duration,
    /// The same, but time-outs and cancellations do not end it.
    unanswered: Duration,
    /// How many were in flight as the silence began.
    crowd: u64,
}

impl Liveness {
    /// `trial` is the latency of the trial request, if one was sent.
    pub fn new(trial: Option<Duration>) -> Self {
        Self { slowest_reply: trial.unwrap_or_default(), was_reached: trial.is_some(), ..Self::default() }
    }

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

    /// At the end of a run: whether the server had stopped serving by `at`, for good.
    pub fn was_dead_by(&self, at: Time) -> bool {
        self.lull.since + TICK * 2 < at || self.streak.began_before(at)
    }

    /// At the end of a run: whether the server had hung, too late for [`check`](Self::check) to say so.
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

    /// A proxy in front of a dead server answers each request, with a 502 or a 503.
    fn fails_everything(&self, now: Time, flying: InFlight) -> bool {
        let Lull { first_failure, failures, timeouts, unavailable, limited, was_empty, .. } = self.lull;
        // A server that sheds with 503 goes on serving some, which a dead one does not.
        let from_load = timeouts + limited + if was_empty { 0 } else { unavailable };
        let patience = if from_load * 2 > failures { PATIENCE_UNDER_LOAD } else { PATIENCE };
        // While a fair share of the requests is in flight, and none has timed out, those may yet succeed.
        failures >= FEWEST_FAILURES
            && (failures >= flying.count * 4 || timeouts > 0)
            && first_failure.is_some_and(|first| now >= first + patience.max(self.slowest_reply * 2))
    }

    /// Whether a `silence` is at least `floor`, and longer than slow replies explain.
    fn is_too_long(&self, silence: Duration, floor: Duration) -> bool {
        let successes = self.streak.successes();
        // Replies that come whole may all be worked on at once, and all end together.
        let replies = if self.streams * 2 > successes { 10 } else { self.lull.crowd.max(10) };
        successes >= FEWEST_SUCCESSES && silence >= floor.max(self.slowest_reply.mul_f64(replies as f64))
    }

    /// A server that has taken requests before may be restarting; one that never did is not there.
    fn is_unreachable(&mut self, now: Time, sent: u64, ended: &[Record]) -> bool {
        let is_refusal = |record: &&Record| {
            record.failed_with(ErrorKind::Connect)
                || (record.failed_with(ErrorKind::Timeout) && record.sent.is_none())
        };
        let refusals = || ended.iter().filter(is_refusal);
        // A tunnel or a proxy in front of a dead server takes the request, and then hangs up.
        self.hung_up += refusals().filter(|record| record.sent.is_some()).count() as u64;
        let taken = sent.saturating_sub(self.hung_up);
        if taken > self.taken {
            (self.taken, self.refused_since) = (taken, None);
        }
        refusals().next().is_some()
            && ((sent == 0 && !self.was_reached) || now >= *self.refused_since.get_or_insert(now) + PATIENCE)
    }
}
