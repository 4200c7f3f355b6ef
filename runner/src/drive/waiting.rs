//! Holds requests that wait: for `max_concurrency`, for a retry, or while their user thinks.
//!
//! Waiting requests keep their bodies only up to a fixed amount of memory. The others drop their bodies, which are
//! rendered again shortly before they are sent.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use loadline_shared::base::units::Time;
use loadline_shared::load::workload::Conversation;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::render_pool::RenderPool;
use crate::input::prompt::{Draft, RenderedRequest};
use crate::os::clock::RunClock;

/// The limit on the memory that waiting requests keep in bodies.
const MAX_KEPT_BYTES: usize = 16 << 20;
/// How long before its due time a request's body is rendered again.
const RENDER_AHEAD: Duration = Duration::from_millis(250);
/// The least length of the front of the `max_concurrency` queue. The front is as long as the limit itself if that is
/// more, since all the requests in flight may end at once.
const MIN_FRONT_LENGTH: usize = 16;

/// A request, with or without its body.
#[derive(Clone)]
pub enum Request {
    Draft(Draft),
    Ready(RenderedRequest),
}

impl AsRef<Conversation> for Request {
    fn as_ref(&self) -> &Conversation {
        match self {
            Self::Draft(draft) => &draft.conversation,
            Self::Ready(rendered_request) => &rendered_request.conversation,
        }
    }
}

impl Request {
    /// The approximate memory of the request, in bytes.
    pub fn size(&self) -> usize {
        size_of::<Self>()
            + size_of_val(&*self.as_ref().parts)
            + self.ready().map_or(0, RenderedRequest::text_size)
    }

    pub fn ready(&self) -> Option<&RenderedRequest> {
        match self {
            Self::Draft(_) => None,
            Self::Ready(rendered_request) => Some(rendered_request),
        }
    }

    /// Starts rendering the body if it is missing. The future gives the request with its body.
    fn start_rendering(&self, renderer: &RenderPool) -> Option<impl Future<Output = Self> + use<>> {
        let Self::Draft(draft) = self else { return None };
        let rendered = renderer.render(draft.clone());
        Some(async { Self::Ready(rendered.await.expect("the rendering threads outlive the requests")) })
    }
}

/// Adds an amount to a counter, and subtracts it again when dropped.
struct CountGuard<'a> {
    counter: &'a AtomicUsize,
    amount: usize,
}

impl<'a> CountGuard<'a> {
    fn new(counter: &'a AtomicUsize, amount: usize) -> Self {
        counter.fetch_add(amount, Relaxed);
        Self { counter, amount }
    }
}

impl Drop for CountGuard<'_> {
    fn drop(&mut self) {
        self.counter.fetch_sub(self.amount, Relaxed);
    }
}

/// The queue for `max_concurrency`. A request first waits for a place at the front, where it gets its body, and then
/// waits for a permit.
struct ConcurrencyLimit {
    size: usize,
    front: Semaphore,
    permits: Semaphore,
}

/// The waiting requests of one traffic.
pub struct WaitQueue {
    limit: Option<ConcurrencyLimit>,
    /// The number of requests behind the front of the queue.
    backlog: Arc<AtomicUsize>,
    kept_bytes: AtomicUsize,
    pub renderer: RenderPool,
}

/// Permission to send a request.
pub struct Admission<'a> {
    pub permit: Option<SemaphorePermit<'a>>,
    /// How long the request waited only for its body. This counts as the generator's lag.
    pub waited_for_body: Duration,
}

impl WaitQueue {
    /// `limit` is the limit on the requests in flight.
    pub fn new(limit: Option<usize>, renderer: RenderPool) -> Self {
        let limit = limit.map(|size| ConcurrencyLimit {
            size,
            front: Semaphore::new(front_length(size)),
            permits: Semaphore::new(size),
        });
        Self { limit, backlog: Arc::default(), kept_bytes: AtomicUsize::new(0), renderer }
    }

    /// A live count of the requests that wait behind the front of the queue.
    pub fn backlog(&self) -> Arc<AtomicUsize> {
        self.backlog.clone()
    }

    /// The number of requests that need their bodies: those in flight and those at the front of the queue.
    pub fn places_with_bodies(&self) -> usize {
        self.limit.as_ref().map_or(usize::MAX, |limit| limit.size + front_length(limit.size))
    }

    /// Cancels the requests that wait for `max_concurrency`.
    pub fn close(&self) {
        if let Some(limit) = &self.limit {
            limit.front.close();
            limit.permits.close();
        }
    }

    /// Waits until the request may be sent, and makes sure that it has its body. Returns `None` if the queue is
    /// closed.
    pub async fn admit(&self, request: &mut Request) -> Option<Admission<'_>> {
        let _place = match &self.limit {
            Some(limit) => Some(self.reach_front(limit, request).await?),
            None => None,
        };
        let rendering = request.start_rendering(&self.renderer);
        let permit = match &self.limit {
            Some(limit) => Some(limit.permits.acquire().await.ok()?),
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

    async fn reach_front<'a>(
        &self,
        limit: &'a ConcurrencyLimit,
        request: &mut Request,
    ) -> Option<SemaphorePermit<'a>> {
        if let Ok(place) = limit.front.try_acquire() {
            return Some(place);
        }
        let (_waiting, _kept) = (CountGuard::new(&self.backlog, 1), self.keep_or_drop_body(request));
        limit.front.acquire().await.ok()
    }

    /// Waits until shortly before `due`, and makes sure that the request has its body.
    pub async fn hold(&self, request: &mut Request, due: Time, clock: RunClock) {
        let wake = due.saturating_sub(RENDER_AHEAD);
        if wake > clock.now() {
            let _kept = self.keep_or_drop_body(request);
            clock.sleep_until(Some(wake)).await;
        }
        if let Some(rendering) = request.start_rendering(&self.renderer) {
            *request = rendering.await;
        }
    }

    /// Counts the request's body against the memory limit, or drops the body if it does not fit.
    fn keep_or_drop_body(&self, request: &mut Request) -> Option<CountGuard<'_>> {
        let rendered_request = request.ready()?;
        let kept = CountGuard::new(&self.kept_bytes, rendered_request.text_size());
        if self.kept_bytes.load(Relaxed) <= MAX_KEPT_BYTES {
            return Some(kept);
        }
        *request = Request::Draft(rendered_request.draft());
        None
    }
}

fn front_length(limit: usize) -> usize {
    limit.max(MIN_FRONT_LENGTH)
}
