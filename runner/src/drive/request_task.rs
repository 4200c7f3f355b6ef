//! One request, from falling due to the record of its last attempt.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use loadline_shared::base::units::Time;
use loadline_shared::load::schedule::{Landing, Start};
use loadline_shared::log::record::{Record, TokenSource};
use tokio::sync::oneshot;

use super::listener::AttemptListener;
use super::state::{Assignment, Ended, Local};
use super::waiting::{Admission, Request};
use crate::input::prompt::RenderedRequest;
use crate::net::{Exchange, LowPriorityQueue, RequestLabel};

/// It leaves exactly one record for each attempt, even if its task is aborted before it has ever run.
pub struct Flight {
    local: Rc<Local>,
    low_priority: Rc<LowPriorityQueue>,
    assignment: Arc<Assignment>,
    user: Option<u64>,
    label: RequestLabel,
    turn: Request,
    /// How long the present attempt was held up by the rendering of its body.
    waited_for_body: Duration,
    exchange: Exchange<AttemptListener>,
    /// `None` once it has been sent to the conductor.
    record: Option<Record>,
}

/// The next turn of a conversation, which is still being made.
type NextTurn = oneshot::Receiver<Option<RenderedRequest>>;

/// What follows an attempt.
enum Next {
    Retry(Time),
    /// With the conversation's next turn and the time at which it is due, if it goes on.
    Land(Box<Landing<Request>>, Option<(NextTurn, Time)>),
}

impl Flight {
    pub fn new(
        local: Rc<Local>,
        low_priority: Rc<LowPriorityQueue>,
        assignment: Arc<Assignment>,
        start: Start<Request>,
    ) -> Self {
        let (Start { id, due, user, conversation: turn }, context) = (start, &local.context);
        let conversation = turn.as_ref();
        let record =
            Record { id, due, ..conversation.record(&context.plan.classes[conversation.class].name) };
        let label = RequestLabel {
            traffic: assignment.number,
            class: conversation.class,
            conversation: conversation.index,
            request: id,
        };
        let exchange = exchange_for(&local, &turn);
        Self {
            local,
            low_priority,
            assignment,
            user,
            label,
            turn,
            waited_for_body: Duration::ZERO,
            exchange,
            record: Some(record),
        }
    }

    /// Boxed, or the future would have room for the flight twice, in each of many waiting requests.
    pub async fn fly(mut self: Box<Self>) -> Option<Landing<Request>> {
        let (mut due, clock) = (self.record.as_ref()?.due, self.local.context.clock);
        loop {
            let next = self.attempt(due).await?;
            match next {
                Next::Retry(at) => due = at,
                Next::Land(mut landing, next_turn) => {
                    // The flight still has the last turn's body, which must not wait with the next turn.
                    let assignment = self.assignment.clone();
                    drop(self);
                    if let Some((next_turn, due)) = next_turn
                        && let Ok(Some(next)) = next_turn.await
                    {
                        let next = landing.next.insert(Request::Ready(next));
                        assignment.waiting.hold(next, due, clock).await;
                    }
                    return Some(*landing);
                }
            }
            self.assignment.waiting.hold(&mut self.turn, due, clock).await;
            clock.sleep_until(Some(due)).await;
        }
    }

    async fn attempt(&mut self, due: Time) -> Option<Next> {
        let (local, assignment) = (self.local.clone(), self.assignment.clone());
        self.exchange.listener().begin(due);
        let Admission { permit, waited_for_body } = assignment.waiting.admit(&mut self.turn).await?;
        self.waited_for_body = waited_for_body;
        let (body, low_priority) = (self.turn.ready()?.body.clone(), Some(&*self.low_priority));
        let _stream = local.streams.clone();
        // Boxed, or every waiting request would carry room for a whole exchange.
        let used =
            Box::pin(self.exchange.run(&local.context.server, &local.pool, body, self.label, low_priority))
                .await;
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
        record.lag += std::mem::take(&mut self.waited_for_body);
        self.local.gauge.add_tokens(record.uncounted_tokens());
        let context = &self.local.context;
        context.gate.settle(&record);
        if let Some(next) = self.assignment.retries.after(&mut record, self.turn.as_ref(), &context.gate) {
            let at = record.ended + record.retry_in.unwrap_or_default();
            (self.record, self.exchange) = (Some(next), exchange_for(&self.local, &self.turn));
            let _ = self.local.records.send(Ended { record, uncounted: None });
            return Some(Next::Retry(at));
        }
        let (landing, transcript) =
            (Landing::new(self.user, self.turn.as_ref(), &record), self.exchange.transcript());
        let carried = transcript.as_ref().filter(|_| landing.goes_on()).cloned();
        let next_turn = carried.zip(self.turn.ready()).map(|(reply, last)| {
            let due = record.ended + last.conversation.part().think;
            (self.assignment.waiting.renderer.next_turn(last.clone(), reply, record.clone()), due)
        });
        let uncounted =
            transcript.filter(|_| record.is_ok() && record.token_source != Some(TokenSource::Usage));
        // The conductor is gone only if the run is being abandoned.
        let _ = self.local.records.send(Ended { record, uncounted });
        Some(Next::Land(Box::new(landing), next_turn))
    }
}

fn exchange_for(local: &Rc<Local>, turn: &Request) -> Exchange<AttemptListener> {
    let context = &local.context;
    let mut exchange = Exchange::new(&context.server, context.clock, AttemptListener::new(local.clone()));
    if turn.as_ref().turns_left() > 0 || context.counter.is_some() {
        exchange.keep_text(&context.server);
    }
    exchange
}

impl Drop for Flight {
    fn drop(&mut self) {
        self.land();
    }
}
