//! Reads the body of a reply, and reports the progress to a [`Listener`].

use std::cell::RefCell;
use std::future::poll_fn;
use std::ops::ControlFlow;
use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use http::HeaderMap;
use loadline_shared::log::record::Failure;
use loadline_wire::Reply;

use super::connection::Connection;
use super::protocol::Broken;
use super::read_priority::LowPriorityQueue;
use super::socket::Arrival;
use crate::os::clock::RunClock;

/// A point in an exchange that its [`Listener`] is told of.
#[derive(Debug, Clone, Copy)]
pub enum Milestone<'a> {
    /// The connection is open, and the request is about to be written. `handshake_wait` is how long the TLS handshake waited
    /// for this thread.
    Connected { handshake_wait: Duration },
    /// The status line and the headers of the reply have arrived.
    Head(&'a HeaderMap),
    /// Chunks with output, or the first audio, were read. `is_first` is true if they include the first output, or the
    /// first token of the answer after any reasoning.
    Output { chunks: u32, arrival: Arrival, is_first: bool },
}

/// Follows one exchange. It is called for every read, so it must be cheap.
pub trait Listener: 'static {
    fn reached(&mut self, milestone: Milestone<'_>);
}

/// Collects the headers of the reply.
impl Listener for HeaderMap {
    fn reached(&mut self, milestone: Milestone<'_>) {
        if let Milestone::Head(headers) = milestone {
            self.extend(headers.clone());
        }
    }
}

/// All the state that a chunk touches, kept together to save cache misses.
pub(super) struct BodyReader<L> {
    pub reply: Reply,
    pub listener: L,
    pub clock: RunClock,
}

/// Whether to read on. `Break` means that the reply is complete or has failed.
type Flow = ControlFlow<Result<(), Failure>>;

impl<L: Listener> BodyReader<L> {
    /// Reads the body to its end, and returns the connection.
    ///
    /// After the first token, a task in `low_priority` reads the rest. That task does nothing else, so a chunk does not
    /// have to poll the time-out and the other futures of the request.
    pub async fn read_to_end(
        this: &Rc<RefCell<Self>>,
        mut connection: Connection,
        low_priority: Option<&LowPriorityQueue>,
    ) -> (Connection, Result<Flow, Broken>) {
        let first_part = {
            let mut read = pin!(connection.read(|bytes, arrival| this.borrow_mut().feed(bytes, arrival)));
            poll_fn(|cx| match (read.as_mut().poll(cx), low_priority) {
                (Poll::Pending, Some(queue)) if this.borrow().reply.timing.has_begun() => {
                    Poll::Ready(ControlFlow::Continue(queue))
                }
                (polled, _) => polled.map(ControlFlow::Break),
            })
            .await
        };
        let (queue, this) = match first_part {
            ControlFlow::Continue(queue) => (queue, this.clone()),
            ControlFlow::Break(ended) => return (connection, ended),
        };
        let read_rest = async move {
            let ended = connection.read(|bytes, arrival| this.borrow_mut().feed(bytes, arrival)).await;
            (connection, ended)
        };
        queue.run(read_rest).await
    }

    /// Feeds the bytes of one read to the reply's decoder.
    fn feed(&mut self, bytes: &[u8], arrival: Arrival) -> Flow {
        let Self { reply, listener, clock } = self;
        let (chunks_before, milestones) = (reply.timing.chunks(), reply.timing.milestones());
        let fed = reply.feed(bytes, clock.time_of(arrival.at));
        let (chunks, is_first) =
            (reply.timing.chunks() - chunks_before, reply.timing.milestones() > milestones);
        if chunks > 0 || is_first {
            listener.reached(Milestone::Output { chunks, arrival, is_first });
        }
        if fed.is_err() || reply.is_done() { Flow::Break(fed) } else { Flow::Continue(()) }
    }
}
