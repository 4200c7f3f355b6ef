//! Requests that wait: for `max_concurrency`, for a retry, or while their user thinks. Together they keep
//! a fixed amount of bodies. The others give theirs up, and have them rendered again shortly before use.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use loadline_shared::base::units::Time;
use loadline_shared::load::workload::Conversation;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::render_thread::RenderThread;
use crate::input::prompt::{Draft, RenderedRequest};
use crate::os::clock::RunClock;

/// The most memory that waiting requests keep in bodies.
const MOST_KEPT_BYTES: usize = 16 << 20;
/// How long before a request is due its body is rendered again.
const RENDER_AHEAD: Duration = Duration::from_millis(250);
/// The front of the queue for `max_concurrency` holds this many requests, or the cap if that is more,
/// since all the requests in flight may end at once.
const SHORTEST_FRONT: usize = 16;

/// A request, with or without its body.
#[derive(Debug, Clone)]
pub enum Request {
    Draft(Draft),
    Ready(RenderedRequest),
}

impl AsRef<Conversation> for Request {
    fn as_ref(&self) -> &Conversation {
        match self {
            Self::Draft(draft) => &draft.conversation,
            Self::Ready(prepared) => &prepared.conversation,
        }
    }
}

impl Request {
    /// About the memory that it takes.
    pub fn size(&self) -> usize {
        size_of::<Self>()
            + size_of_val(&*self.as_ref().parts)
            + self.ready().map_or(0, RenderedRequest::text_size)
    }

    pub fn ready(&self) -> Option<&RenderedRequest> {
        match self {
            Self::Draft(_) => None,
            Self::Ready(prepared) => Some(prepared),
        }
    }

    /// Orders the body at once, if it is missing. The future gives the request with its body.
    fn order_body(&self, renderer: &RenderThread) -> Option<impl Future<Output = Self> + use<>> {
        let Self::Draft(draft) = self else { return None };
        let rendered = renderer.render(draft.clone());
        Some(async { Self::Ready(rendered.await.expect("the render thread outlives the requests")) })
    }
}

/// An amount that is added to a counter until this is dropped.
struct Counted<'a> {
    counter: &'a AtomicUsize,
    amount: usize,
}

impl<'a> Counted<'a> {
    fn new(counter: &'a AtomicUsize, amount: usize) -> Self {
        counter.fetch_add(amount, Relaxed);
        Self { counter, amount }
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.counter.fetch_sub(self.amount, Relaxed);
    }
}

/// The queue for `max_concurrency`. A request waits first for a place at the front, where it has
/// its body, and then for a permit.
struct Cap {
    size: usize,
    front: Semaphore,
    permits: Semaphore,
}

/// Where the requests of one traffic wait.
pub struct WaitingRoom {
    cap: Option<Cap>,
    /// The number of requests behind the front of the queue.
    backlog: Arc<AtomicUsize>,
    kept_bytes: AtomicUsize,
    pub renderer: RenderThread,
}

/// Leave to send a request.
pub struct Admission<'a> {
    pub permit: Option<SemaphorePermit<'a>>,
    /// How long the request could have been sent but for its body. That is the generator's lag.
    pub waited_for_body: Duration,
}

impl WaitingRoom {
    /// `cap` is the most requests in flight.
    pub fn new(cap: Option<usize>, renderer: RenderThread) -> Self {
        let cap = cap.map(|size| Cap {
            size,
            front: Semaphore::new(front_length(size)),
            permits: Semaphore::new(size),
        });
        Self { cap, backlog: Arc::default(), kept_bytes: AtomicUsize::new(0), renderer }
    }

    /// A count of the requests that wait behind the front of the queue, which stays current.
    pub fn backlog(&self) -> Arc<AtomicUsize> {
        self.backlog.clone()
    }

    /// How many requests can be in flight or at the front of the queue, where they need their bodies.
    pub fn places_with_bodies(&self) -> usize {
        self.cap.as_ref().map_or(usize::MAX, |cap| cap.size + front_length(cap.size))
    }

    /// Cancels the requests that wait for `max_concurrency`.
    pub fn close(&self) {
        if let Some(cap) = &self.cap {
            cap.front.close();
            cap.permits.close();
        }
    }

    /// Waits until the request may be sent, and leaves it with its body. `None` if the queue is closed.
    pub async fn admit(&self, request: &mut Request) -> Option<Admission<'_>> {
        let _place = match &self.cap {
            Some(cap) => Some(self.reach_front(cap, request).await?),
            None => None,
        };
        let rendering = request.order_body(&self.renderer);
        let permit = match &self.cap {
            Some(cap) => Some(cap.permits.acquire().await.ok()?),
            None => None,
        };
        let mut waited_for_body = Duration::ZERO;
        if let Some(rendering) = rendering {
            let since = Instant::now();
            *request = rendering.await;
            waited_for_body = since.elapsed();
        }
        Some(Admission { permit, waited_for_body })
    }

    async fn reach_front<'a>(&self, cap: &'a Cap, request: &mut Request) -> Option<SemaphorePermit<'a>> {
        if let Ok(place) = cap.front.try_acquire() {
            return Some(place);
        }
        let (_waiting, _kept) = (Counted::new(&self.backlog, 1), self.keep_or_drop_body(request));
        cap.front.acquire().await.ok()
    }

    /// Waits until shortly before `due`, and leaves the request with its body.
    pub async fn hold(&self, request: &mut Request, due: Time, clock: RunClock) {
        let wake = due.saturating_sub(RENDER_AHEAD);
        if wake > clock.now() {
            let _kept = self.keep_or_drop_body(request);
            clock.sleep_until(Some(wake)).await;
        }
        if let Some(rendering) = request.order_body(&self.renderer) {
            *request = rendering.await;
        }
    }

    /// Counts the request's body as kept if there is room for it, and otherwise drops the body.
    fn keep_or_drop_body(&self, request: &mut Request) -> Option<Counted<'_>> {
        let prepared = request.ready()?;
        let kept = Counted::new(&self.kept_bytes, prepared.text_size());
        if self.kept_bytes.load(Relaxed) <= MOST_KEPT_BYTES {
            return Some(kept);
        }
        *request = Request::Draft(prepared.draft());
        None
    }
}

fn front_length(cap: usize) -> usize {
    cap.max(SHORTEST_FRONT)
}
