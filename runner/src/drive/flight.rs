//! One request, from falling due to the record of its last attempt.

use std::cell::Cell;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use loadline_shared::event::Cause;
use loadline_shared::record::{Clock, ErrorKind, Failure, Record, TokenSource};
use loadline_shared::schedule::{Landing, Start};
use loadline_shared::timing::LateReads;
use loadline_shared::units::Time;
use tokio::sync::oneshot;

use super::worker::{Assignment, Local};
use super::{Context, Ended};
use crate::client::{Exchange, Label, Sign, is_metered};
use crate::prompt::Prepared;

/// It leaves exactly one record for each attempt, even if its task is aborted before it has ever run.
pub struct Flight {
    local: Rc<Local>,
    assignment: Arc<Assignment>,
    user: Option<u64>,
    label: Label,
    turn: Prepared,
    exchange: Exchange,
    lag: Lag,
    /// `None` once it has been sent to the conductor.
    record: Option<Record>,
}

/// The next turn of a conversation, which is still being made.
type Sequel = oneshot::Receiver<Option<Prepared>>;

/// What follows an attempt.
enum Next {
    Retry(Time),
    Land(Box<Landing<Prepared>>, Option<Sequel>),
}

/// The generator's own part in a request's latency.
#[derive(Debug, Default)]
struct Lag {
    to_send: Duration,
    /// When there was first a connection.
    connected: Option<Instant>,
    /// The stall of the thread before it read the first output, or the first answer.
    to_read: Option<Duration>,
    reads: LateReads,
}

impl Flight {
    pub fn new(local: Rc<Local>, assignment: Arc<Assignment>, start: Start<Prepared>) -> Self {
        let (Start { id, due, user, conversation: turn }, context) = (start, &local.context);
        let Prepared { conversation, .. } = &turn;
        let record =
            Record { id, due, ..conversation.record(&context.plan.classes[conversation.class].name) };
        let label = Label {
            traffic: assignment.number,
            class: conversation.class,
            conversation: conversation.index,
            request: id,
        };
        let exchange = exchange_for(context, &turn);
        Self { local, assignment, user, label, turn, exchange, lag: Lag::default(), record: Some(record) }
    }

    pub async fn fly(mut self) -> Option<Landing<Prepared>> {
        let mut due = self.record.as_ref()?.due;
        loop {
            match self.attempt(due).await? {
                Next::Retry(at) => due = at,
                Next::Land(mut landing, sequel) => {
                    if let Some(sequel) = sequel {
                        landing.next = sequel.await.ok().flatten();
                    }
                    return Some(*landing);
                }
            }
            self.local.context.clock.sleep_until(Some(due)).await;
        }
    }

    async fn attempt(&mut self, due: Time) -> Option<Next> {
        let (local, assignment) = (self.local.clone(), self.assignment.clone());
        let clock = local.context.clock;
        let woke = Instant::now();
        let late = clock.time_of(woke).saturating_sub(due);
        self.lag.to_send = late;
        let permit = match &assignment.cap {
            Some(cap) => Some(cap.acquire().await.ok()?),
            None => None,
        };
        let (lag, has_output) = (&mut self.lag, Cell::new(false));
        let tell = |sign: Sign<'_>| match sign {
            Sign::Connected => {
                // The thread may also have stalled while the request waited for a permit or a connection.
                lag.to_send = late + local.heartbeat.stall().min(woke.elapsed());
                if lag.connected.replace(Instant::now()).is_none() {
                    local.gauge.add_sent();
                }
            }
            Sign::Head(headers) => {
                if local.context.plan.is_unbounded() && is_metered(headers) {
                    local.context.gate.close(Cause::PaidApi);
                }
            }
            Sign::Output { chunks, arrival, is_first } => {
                has_output.set(true);
                local.gauge.add_tokens(chunks.into());
                let lateness = || lag_to_read(&local, lag.connected, arrival.at);
                lag.to_read = lag.to_read.max(is_first.then(lateness));
                lag.reads.note(chunks, clock.time_of(arrival.at), arrival.clock, lateness);
            }
        };
        let body = match assignment.retries.may_follow() {
            true => self.turn.body.clone(),
            false => std::mem::take(&mut self.turn.body),
        };
        let used = {
            let exchange =
                pin!(self.exchange.run(&local.context.server, &local.pool, body, self.label, tell));
            local.slow_lane.run(&has_output, exchange).await
        };
        let landed = self.land();
        drop(permit);
        if let Some(used) = used {
            tokio::task::spawn_local(async move { local.pool.give_back(used).await });
        }
        landed
    }

    fn land(&mut self) -> Option<Next> {
        let is_end_stamped = self.exchange.end().is_some_and(|end| end.clock == Clock::Kernel);
        let mut record = self.exchange.conclude(self.record.take()?);
        // A whole reply's first output is its end, and an end that has no stamp is timed as it is read.
        let at_end = (self.lag.to_read.is_none() || !is_end_stamped)
            .then(|| lag_to_read(&self.local, self.lag.connected, Instant::now()));
        record.lag = self.lag.to_send + self.lag.to_read.max(at_end).unwrap_or_default();
        self.lag.reads.mark(&mut record);
        if record.failed_with(ErrorKind::Timeout)
            && record.lag * 10 > self.local.context.plan.target.timeout.0
        {
            let message = "the time-out ran out while the generator itself was stalled";
            record.error = Some(Failure::new(ErrorKind::Client, message));
        }
        self.local.gauge.add_tokens(record.uncounted_tokens());
        let context = &self.local.context;
        if let Some(next) = self.assignment.retries.after(&mut record, &self.turn.conversation, &context.gate)
        {
            let at = record.ended + record.retry_in.unwrap_or_default();
            (self.record, self.exchange, self.lag) =
                (Some(next), exchange_for(context, &self.turn), Lag::default());
            let _ = self.local.records.send(Ended { record, uncounted: None });
            return Some(Next::Retry(at));
        }
        let (landing, transcript) =
            (Landing::new(self.user, &self.turn.conversation, &record), self.exchange.transcript());
        let carried = transcript.as_ref().filter(|_| landing.goes_on()).cloned();
        let sequel =
            carried.map(|reply| self.assignment.sequels.order(self.turn.clone(), reply, record.clone()));
        let uncounted =
            transcript.filter(|_| record.is_ok() && record.token_source != Some(TokenSource::Usage));
        // The conductor is gone only if the run is being abandoned.
        let _ = self.local.records.send(Ended { record, uncounted });
        Some(Next::Land(Box::new(landing), sequel))
    }
}

fn exchange_for(context: &Context, turn: &Prepared) -> Exchange {
    let mut exchange = Exchange::new(&context.server, context.clock);
    if turn.conversation.turns_left() > 0 || context.counter.is_some() {
        exchange.keep_text(&context.server);
    }
    exchange
}

/// A read that holds several packets has the last one's stamp, so its age alone would miss a stall.
fn lag_to_read(local: &Local, connected: Option<Instant>, arrived: Instant) -> Duration {
    connected.map_or(Duration::ZERO, |connected| {
        local.heartbeat.stall().max(arrived.elapsed()).min(connected.elapsed())
    })
}

impl Drop for Flight {
    fn drop(&mut self) {
        self.land();
    }
}
