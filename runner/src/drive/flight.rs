//! One request, from falling due to the record of its last attempt.

use std::rc::Rc;
use std::sync::Arc;

use loadline_shared::record::{Record, TokenSource};
use loadline_shared::schedule::{Landing, Start};
use loadline_shared::units::Time;
use tokio::sync::oneshot;

use super::Ended;
use super::listener::AttemptListener;
use super::worker::{Assignment, Local};
use crate::client::{Exchange, Label, SlowLane};
use crate::prompt::Prepared;

/// It leaves exactly one record for each attempt, even if its task is aborted before it has ever run.
pub struct Flight {
    local: Rc<Local>,
    slow_lane: Rc<SlowLane>,
    assignment: Arc<Assignment>,
    user: Option<u64>,
    label: Label,
    turn: Prepared,
    exchange: Exchange<AttemptListener>,
    /// `None` once it has been sent to the conductor.
    record: Option<Record>,
}

/// The next turn of a conversation, which is still being made.
type NextTurn = oneshot::Receiver<Option<Prepared>>;

/// What follows an attempt.
enum Next {
    Retry(Time),
    Land(Box<Landing<Prepared>>, Option<NextTurn>),
}

impl Flight {
    pub fn new(
        local: Rc<Local>,
        slow_lane: Rc<SlowLane>,
        assignment: Arc<Assignment>,
        start: Start<Prepared>,
    ) -> Self {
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
        let exchange = exchange_for(&local, &turn);
        Self { local, slow_lane, assignment, user, label, turn, exchange, record: Some(record) }
    }

    pub async fn fly(mut self) -> Option<Landing<Prepared>> {
        let mut due = self.record.as_ref()?.due;
        loop {
            match self.attempt(due).await? {
                Next::Retry(at) => due = at,
                Next::Land(mut landing, next_turn) => {
                    if let Some(next_turn) = next_turn {
                        landing.next = next_turn.await.ok().flatten();
                    }
                    return Some(*landing);
                }
            }
            self.local.context.clock.sleep_until(Some(due)).await;
        }
    }

    async fn attempt(&mut self, due: Time) -> Option<Next> {
        let (local, assignment) = (self.local.clone(), self.assignment.clone());
        self.exchange.listener().begin(due);
        let permit = match &assignment.cap {
            Some(cap) => Some(cap.acquire().await.ok()?),
            None => None,
        };
        let (body, slow_lane) = (self.turn.body.clone(), Some(&*self.slow_lane));
        let used = self.exchange.run(&local.context.server, &local.pool, body, self.label, slow_lane).await;
        let landed = self.land();
        drop(permit);
        if let Some(used) = used {
            tokio::task::spawn_local(async move { local.pool.give_back(used).await });
        }
        landed
    }

    fn land(&mut self) -> Option<Next> {
        let end = self.exchange.end();
        let mut record = self.exchange.conclude(self.record.take()?);
        self.exchange.listener().mark(&mut record, end);
        self.local.gauge.add_tokens(record.uncounted_tokens());
        let context = &self.local.context;
        context.gate.settle(&record);
        if let Some(next) = self.assignment.retries.after(&mut record, &self.turn.conversation, &context.gate)
        {
            let at = record.ended + record.retry_in.unwrap_or_default();
            (self.record, self.exchange) = (Some(next), exchange_for(&self.local, &self.turn));
            let _ = self.local.records.send(Ended { record, uncounted: None });
            return Some(Next::Retry(at));
        }
        let (landing, transcript) =
            (Landing::new(self.user, &self.turn.conversation, &record), self.exchange.transcript());
        let carried = transcript.as_ref().filter(|_| landing.goes_on()).cloned();
        let next_turn =
            carried.map(|reply| self.assignment.next_turns.order(self.turn.clone(), reply, record.clone()));
        let uncounted =
            transcript.filter(|_| record.is_ok() && record.token_source != Some(TokenSource::Usage));
        // The conductor is gone only if the run is being abandoned.
        let _ = self.local.records.send(Ended { record, uncounted });
        Some(Next::Land(Box::new(landing), next_turn))
    }
}

fn exchange_for(local: &Rc<Local>, turn: &Prepared) -> Exchange<AttemptListener> {
    let context = &local.context;
    let mut exchange = Exchange::new(&context.server, context.clock, AttemptListener::new(local.clone()));
    if turn.conversation.turns_left() > 0 || context.counter.is_some() {
        exchange.keep_text(&context.server);
    }
    exchange
}

impl Drop for Flight {
    fn drop(&mut self) {
        self.land();
    }
}
