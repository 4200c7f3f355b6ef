//! One request, from its due time to the record of its last attempt. `Retries::schedule` in `shared` decides whether
//! and when to retry, and this task waits and sends the request again.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use loadline_shared::base::units::Time;
use loadline_shared::load::schedule::{Completion, Start};
use loadline_shared::load::workload::{Part, Quantity};
use loadline_shared::log::record::{Failure, Record};
use tokio::sync::oneshot;

use super::listener::AttemptListener;
use super::state::{EndedAttempt, ThreadState, TrafficState};
use super::waiting::{Admission, Request};
use crate::input::prompt::RenderedRequest;
use crate::net::{Exchange, LowPriorityQueue, RequestLabel};

/// The state of one request. It sends exactly one record for each attempt, even if its task is aborted before it first
/// runs.
pub struct RequestTask {
    thread_state: Rc<ThreadState>,
    low_priority: Rc<LowPriorityQueue>,
    traffic_state: Arc<TrafficState>,
    user: Option<u64>,
    label: RequestLabel,
    /// The index of the replica that the request is sent to.
    replica: usize,
    request: Request,
    /// How long the current attempt waited for its body to be rendered.
    waited_for_body: Duration,
    exchange: Exchange<AttemptListener>,
    /// The record of the current attempt. It is `None` once the last record has been sent to the conductor.
    record: Option<Record>,
}

/// The next turn of a conversation, which is still being rendered.
type NextTurn = oneshot::Receiver<Option<RenderedRequest>>;

/// What follows an attempt.
enum Next {
    /// The request is tried again at this time.
    Retry(Time),
    /// The request is over. If its conversation goes on, this also holds the next turn and the end of this one.
    Done(Box<Completion<Request>>, Option<(NextTurn, Time)>),
}

impl RequestTask {
    pub fn new(
        thread_state: Rc<ThreadState>,
        low_priority: Rc<LowPriorityQueue>,
        traffic_state: Arc<TrafficState>,
        start: Start<Request>,
    ) -> Self {
        let record = start.record(&thread_state.context.plan.classes[start.conversation.as_ref().class].name);
        let Start { id, user, conversation: request, .. } = start;
        let conversation = request.as_ref();
        let label = RequestLabel {
            traffic: traffic_state.number,
            class: conversation.class,
            conversation: conversation.index,
            request: id,
        };
        let replica = conversation.replica(thread_state.context.servers.len());
        let exchange = new_exchange(&thread_state, replica);
        Self {
            replica,
            thread_state,
            low_priority,
            traffic_state,
            user,
            label,
            request,
            waited_for_body: Duration::ZERO,
            exchange,
            record: Some(record),
        }
    }

    /// Makes attempts until one succeeds or no retry is left. `self` is boxed, or the future of every waiting request
    /// would hold two copies of it.
    pub async fn run(mut self: Box<Self>) -> Option<Completion<Request>> {
        let (mut due, clock) = (self.record.as_ref()?.due, self.thread_state.context.clock);
        loop {
            let next = self.attempt(due).await?;
            match next {
                Next::Retry(at) => due = at,
                Next::Done(mut completion, next_turn) => {
                    // Dropping `self` frees the last turn's body, which must not stay in memory while the user thinks.
                    let traffic_state = self.traffic_state.clone();
                    drop(self);
                    if let Some((next_turn, ended)) = next_turn
                        && let Ok(Some(next)) = next_turn.await
                    {
                        let due = ended + next.conversation.wait;
                        let next = completion.next.insert(Request::Ready(next));
                        traffic_state.waiting.hold(next, due, clock).await;
                    }
                    return Some(*completion);
                }
            }
            self.traffic_state.waiting.hold(&mut self.request, due, clock).await;
            clock.sleep_until(Some(due)).await;
        }
    }

    /// Waits for admission, and makes one attempt. Returns `None` if the step was stopped first.
    async fn attempt(&mut self, due: Time) -> Option<Next> {
        let (thread_state, traffic_state) = (self.thread_state.clone(), self.traffic_state.clone());
        self.exchange.listener().begin(due);
        let Admission { permit, waited_for_body } = traffic_state.waiting.admit(&mut self.request).await?;
        self.waited_for_body = waited_for_body;
        let (request, context) = (self.request.ready()?, &thread_state.context);
        if let Some(fault) = &request.fault {
            self.exchange.fail(Failure::clone(fault));
            return self.finish_attempt();
        }
        let (replica, server) = (self.replica, &context.servers[self.replica]);
        if request.conversation.needs_reply()
            || request.expectation.is_some()
            || context.reply_tokenizer.is_some()
        {
            self.exchange.keep_text(server);
        }
        let (body, low_priority) = (request.body.clone(), Some(&*self.low_priority));
        let Part { leaving, quantity, .. } = request.conversation.part();
        self.exchange.expect_items(quantity.and_then(Quantity::items));
        let _stream = thread_state.streams.clone();
        // The future is boxed, or every waiting request would reserve memory for a whole exchange.
        let used = Box::pin(self.exchange.run(
            server,
            &thread_state.pools[replica],
            body,
            self.label,
            leaving,
            low_priority,
        ))
        .await;
        let next = self.finish_attempt();
        drop(permit);
        if let Some(used) = used {
            tokio::task::spawn_local(async move { thread_state.pools[replica].give_back(used).await });
        }
        next
    }

    /// Completes and sends the attempt's record, and asks the retry policy what comes next. Returns `None` if the
    /// record was already sent.
    fn finish_attempt(&mut self) -> Option<Next> {
        let end = self.exchange.end();
        let mut record = self.exchange.conclude(self.record.take()?);
        self.exchange.listener().mark(&mut record, end);
        record.lag += std::mem::take(&mut self.waited_for_body);
        self.thread_state.counters.add_tokens(record.uncounted_tokens());
        let context = &self.thread_state.context;
        record.replica.clone_from(&context.servers[self.replica].replica);
        context.limiter.settle(&record);
        if let Some(next) =
            self.traffic_state.retries.schedule(&mut record, self.request.as_ref(), &context.limiter)
        {
            let at = record.ended + record.retry_in.unwrap_or_default();
            (self.record, self.exchange) = (Some(next), new_exchange(&self.thread_state, self.replica));
            let _ =
                self.thread_state.records.send(EndedAttempt { record, transcript: None, expectation: None });
            return Some(Next::Retry(at));
        }
        let completion = Completion::new(self.user, self.request.as_ref(), &record);
        let transcript = self.exchange.transcript();
        let next_turn = self.request.ready().filter(|_| completion.goes_on()).map(|last| {
            let reply = transcript.as_ref().filter(|_| last.conversation.needs_reply()).cloned();
            (self.traffic_state.waiting.renderer.next_turn(last.clone(), reply, record.clone()), record.ended)
        });
        let expectation = self.request.ready().and_then(|request| request.expectation.clone());
        let is_read = expectation.is_some() || (context.reply_tokenizer.is_some() && !record.has_usage());
        let transcript = transcript.filter(|_| record.is_ok() && is_read);
        // Sending fails only if the run is being abandoned.
        let _ = self.thread_state.records.send(EndedAttempt { record, transcript, expectation });
        Some(Next::Done(Box::new(completion), next_turn))
    }
}

fn new_exchange(thread_state: &Rc<ThreadState>, replica: usize) -> Exchange<AttemptListener> {
    let context = &thread_state.context;
    Exchange::new(&context.servers[replica], context.clock, AttemptListener::new(thread_state.clone()))
}

impl Drop for RequestTask {
    /// Records a request that was cancelled.
    fn drop(&mut self) {
        self.finish_attempt();
    }
}
