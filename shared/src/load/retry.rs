//! Decides whether a failed request is retried, and schedules the retry. The request's task in the runner then waits
//! for `Record::retry_in`, and sends it again.

use std::time::Duration;

use rand::Rng;

use super::limiter::Limiter;
use super::step::Traffic;
use super::workload::Conversation;
use crate::base::draw::{Key, Purpose};
use crate::log::record::{ErrorKind, Failure, Record};
use crate::plan::Plan;

const DEFAULT_BACKOFF: Duration = Duration::from_millis(500);
/// The back-off doubles with each attempt, up to this many times.
const MAX_DOUBLINGS: u32 = 4;
/// A request is not retried if the server asks for a longer wait than this.
const MAX_WAIT: Duration = Duration::from_secs(120);

/// The retry policy for one stretch of traffic.
#[derive(Debug, Clone, Copy)]
pub struct Retries {
    max_retries: u32,
    backoff: Duration,
    /// The highest rate of first attempts. It is zero in a closed load.
    rate: f64,
    /// The key of the jitter's draws, or `None` without jitter.
    key: Option<Key>,
}

impl Retries {
    /// Only judged steps retry. The search for capacity must see each refusal, and pauses after one anyway.
    pub fn new(plan: &Plan, traffic: &Traffic) -> Self {
        let target = &plan.target;
        Self {
            max_retries: target.retries.filter(|_| traffic.step.kind.is_judged()).unwrap_or(0),
            backoff: target.backoff.map_or(DEFAULT_BACKOFF, |span| span.0),
            rate: plan
                .kind
                .segments()
                .iter()
                .map(|segment| segment.rate)
                .chain(traffic.step.load.rate())
                .fold(0.0, f64::max),
            key: target.retry_jitter.then(|| Key::new(plan.seed).with(traffic.number.into())),
        }
    }

    /// Schedules a retry of the attempt in `record`, if it gets one. The wait goes into `record.retry_in`, and the
    /// result is the next attempt's record as far as it is known. A retry counts against the limits like any request.
    pub fn schedule(
        &self,
        record: &mut Record,
        conversation: &Conversation,
        limiter: &Limiter,
    ) -> Option<Record> {
        let wait = self.backoff_after(record)?;
        let slot = limiter.pace_retry(record.ended, record.ended + MAX_WAIT, self.rate)?;
        limiter.admit(conversation.asked, conversation.turn).ok()?;
        record.retry_in = Some(wait.max(slot - record.ended));
        Some(Record {
            id: record.id,
            due: record.due,
            session: record.session,
            attempt: record.attempt + 1,
            ..conversation.record(&record.class)
        })
    }

    /// wait = max(Retry-After, backoff × 2^min(attempt, `MAX_DOUBLINGS`)) × (1 + jitter), with jitter from 0 to 1. So
    /// no retry comes before the server's `Retry-After`.
    fn backoff_after(&self, record: &Record) -> Option<Duration> {
        // A real client that has shown or played part of a reply cannot start it again, so neither does loadline.
        let may_retry = record.attempt < self.max_retries && !record.has_begun();
        let failure = record.error.as_ref().filter(|failure| may_retry && is_temporary(failure))?;
        let asked = Some(failure.retry_after.unwrap_or_default()).filter(|&asked| asked <= MAX_WAIT)?;
        let shortest = asked.max(self.backoff * (1 << record.attempt.min(MAX_DOUBLINGS)));
        let draw = |key: Key| {
            let key = key.with(record.turn.into()).with(record.attempt.into());
            key.rng(Purpose::Retry, record.conversation).random::<f64>()
        };
        Some(shortest.mul_f64(1.0 + self.key.map_or(0.0, draw)))
    }
}

/// Whether the failure may be temporary, so that the same request could succeed later.
fn is_temporary(failure: &Failure) -> bool {
    matches!(failure.kind, ErrorKind::Overload | ErrorKind::Connect | ErrorKind::Timeout)
        || matches!(failure.status, Some(408 | 409 | 500..))
}
