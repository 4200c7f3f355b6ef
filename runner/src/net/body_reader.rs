//! Reading a reply's body, and telling a listener of it.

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
use super::read_priority::SlowLane;
use super::socket::Arrival;
use crate::os::clock::RunClock;

/// What an exchange tells its listener as it goes.
#[derive(Debug, Clone, Copy)]
pub enum Milestone<'a> {
    /// There is a connection, and the request is about to be written. Opening it had to wait so long for this thread.
    Connected {
        held_up: Duration,
    },
    Head(&'a HeaderMap),
    /// Chunks with output were read. `is_first` if the first output or the first answer was among them.
    Output {
        chunks: u32,
        arrival: Arrival,
        is_first: bool,
    },
}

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

/// All that a chunk touches, in one place.
pub(super) struct Reading<L> {
    pub reply: Reply,
    pub listener: L,
    pub clock: RunClock,
}

/// It breaks off if the reply needs no more of the body, or has failed.
type Flow = ControlFlow<Result<(), Failure>>;

impl<L: Listener> Reading<L> {
    /// From its first output on, it is read by a task in `slow_lane`. That task does nothing else,
    /// which spares each chunk the way through the time-out and the rest of the request's.
    pub async fn to_its_end(
        this: &Rc<RefCell<Self>>,
        mut connection: Connection,
        slow_lane: Option<&SlowLane>,
    ) -> (Connection, Result<Flow, Broken>) {
        let paused = {
            let mut read = pin!(connection.read(|bytes, arrival| this.borrow_mut().take(bytes, arrival)));
            poll_fn(|cx| match (read.as_mut().poll(cx), slow_lane) {
                (Poll::Pending, Some(lane)) if this.borrow().reply.timing.chunks() > 0 => {
                    Poll::Ready(ControlFlow::Continue(lane))
                }
                (polled, _) => polled.map(ControlFlow::Break),
            })
            .await
        };
        let (lane, this) = match paused {
            ControlFlow::Continue(lane) => (lane, this.clone()),
            ControlFlow::Break(ended) => return (connection, ended),
        };
        let rest = async move {
            let ended = connection.read(|bytes, arrival| this.borrow_mut().take(bytes, arrival)).await;
            (connection, ended)
        };
        lane.run(rest).await
    }

    fn take(&mut self, bytes: &[u8], arrival: Arrival) -> Flow {
        let Self { reply, listener, clock } = self;
        let (before, firsts) = (reply.timing.chunks(), reply.timing.firsts());
        let fed = reply.feed(bytes, clock.time_of(arrival.at));
        if let chunks @ 1.. = reply.timing.chunks() - before {
            listener.reached(Milestone::Output { chunks, arrival, is_first: reply.timing.firsts() > firsts });
        }
        if fed.is_err() || reply.is_done() { Flow::Break(fed) } else { Flow::Continue(()) }
    }
}
