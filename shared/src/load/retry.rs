//! Whether a failed request is sent again, and when.

use std::time::Duration;

use rand::Rng;

use super::limiter::Limiter;
use super::step::Traffic;
use super::workload::Conversation;
use crate::base::draw::{Key, Purpose};
use crate::log::record::{ErrorKind, Failure, Record};
use crate::plan::Plan;

const USUAL_BACKOFF: Duration = Duration::from_millis(500);
/// The back-off stops growing at sixteen times its first length.
const MOST_DOUBLINGS: u32 = 4;
/// A server that asks for a longer wait is not tried again.
const LONGEST_WAIT: Duration = Duration::from_secs(120);

#[derive(Debug, Clone, Copy)]
pub struct Retries {
    most: u32,
    backoff: Duration,
    /// The highest rate of first attempts; zero for users.
    rate: f64,
    /// `None` without jitter.
    key: Option<Key>,
}

impl Retries {
    /// The search for capacity has none: it must see each refusal, and pauses after one anyway.
    pub fn new(plan: &Plan, traffic: &Traffic) -> Self {
        let target = &plan.target;
        Self {
            most: target.retries.filter(|_| traffic.step.kind.is_judged()).unwrap_or(0),
            backoff: target.backoff.map_or(USUAL_BACKOFF, |span| span.0),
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

    /// If the attempt that has `ended` gets another, notes the wait in it, and returns the next one's
    /// record as far as it is known. A retry counts against the limits like any request.
    pub fn after(
        &self,
        ended: &mut Record,
        conversation: &Conversation,
        limiter: &Limiter,
    ) -> Option<Record> {
        let wait = self.wait(ended)?;
        let slot = limiter.pace_retry(ended.ended, ended.ended + LONGEST_WAIT, self.rate)?;
        limiter.admit(conversation.asked, conversation.turn).ok()?;
        ended.retry_in = Some(wait.max(slot - ended.ended));
        let Record { id, due, attempt, .. } = *ended;
        Some(Record { id, due, attempt: attempt + 1, ..conversation.record(&ended.class) })
    }

    /// Jitter only lengthens it, so no retry comes before the server's `Retry-After`.
    fn wait(&self, ended: &Record) -> Option<Duration> {
        // A client that has shown part of a reply cannot start it anew.
        let may_retry = ended.attempt < self.most && ended.chunks == 0;
        let failure = ended.error.as_ref().filter(|failure| may_retry && is_passing(failure))?;
        let asked = Some(failure.retry_after.unwrap_or_default()).filter(|&asked| asked <= LONGEST_WAIT)?;
        let least = asked.max(self.backoff * (1 << ended.attempt.min(MOST_DOUBLINGS)));
        let draw = |key: Key| {
            let key = key.with(ended.turn.into()).with(ended.attempt.into());
            key.rng(Purpose::Retry, ended.conversation).random::<f64>()
        };
        Some(least.mul_f64(1.0 + self.key.map_or(0.0, draw)))
    }
}

/// Whether the same request may fare better later.
fn is_passing(failure: &Failure) -> bool {
    matches!(failure.kind, ErrorKind::Overload | ErrorKind::Connect | ErrorKind::Timeout)
        || matches!(failure.status, Some(408 | 409 | 500..))
}
