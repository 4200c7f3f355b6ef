//! Renders the first request of each conversation ahead of time, on a separate thread and in bounded memory.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crossbeam_queue::ArrayQueue;
use loadline_shared::load::shard::Shard;

use super::waiting::{Request, WaitQueue};
use crate::input::prompt::Renderer;

/// The limit on the memory of the requests in the queue.
const MAX_QUEUED_BYTES: usize = 32 << 20;
/// The least capacity of the queue, which lasts a tenth of a second at thousands of requests a second.
const MIN_CAPACITY: usize = 256;
/// The limit on how long a step waits for the bodies of its opening burst.
const MAX_BURST_WAIT: Duration = Duration::from_secs(1);

/// A lock-free queue of the next conversations. The thread that pops a conversation is the one that sends it.
pub struct Prefetcher {
    buffer: Arc<Buffer>,
    thread: Thread,
}

/// The queued requests, and the memory that they take.
struct Buffer {
    queue: ArrayQueue<Request>,
    bytes: AtomicUsize,
}

impl Buffer {
    /// Whether another request may be added. There is always room for two, however large they are.
    fn has_room(&self) -> bool {
        !self.queue.is_full() && (self.bytes.load(Relaxed) < MAX_QUEUED_BYTES || self.queue.len() < 2)
    }

    /// Whether the queue is more than half full, by count or by memory.
    fn is_over_half_full(&self) -> bool {
        self.queue.len() * 2 > self.queue.capacity() || self.bytes.load(Relaxed) * 2 > MAX_QUEUED_BYTES
    }

    fn add(&self, body: Request) {
        self.bytes.fetch_add(body.size(), Relaxed);
        assert!(self.queue.push(body).is_ok(), "only one thread adds, and it has seen room");
    }
}

impl Prefetcher {
    /// Starts the thread. Returns once the shard's first `burst` requests are ready, or as many of them as fit. A
    /// request that will wait far back in `waiting` is queued without its body.
    pub fn start(
        renderer: Arc<Renderer>,
        shard: Shard,
        burst: usize,
        waiting: &WaitQueue,
    ) -> std::io::Result<Self> {
        let capacity = burst.clamp(MIN_CAPACITY, MAX_QUEUED_BYTES / (2 * size_of::<Request>()));
        let buffer = Arc::new(Buffer { queue: ArrayQueue::new(capacity), bytes: AtomicUsize::new(0) });
        // The size of a small burst may be only a guess, as it is for a trace, so all its requests get their bodies.
        let queued_in_burst = if burst > MIN_CAPACITY { waiting.places_with_bodies()..burst } else { 0..0 };
        let backlog = waiting.backlog();
        let mut bodies = renderer.drafts(shard).enumerate().map(move |(index, draft)| {
            let will_wait = queued_in_burst.contains(&index) || backlog.load(Relaxed) > MIN_CAPACITY;
            if will_wait { Request::Draft(draft) } else { Request::Ready(renderer.render(draft)) }
        });
        let began = Instant::now();
        while buffer.has_room() && buffer.queue.len() < burst && began.elapsed() < MAX_BURST_WAIT {
            bodies.next().into_iter().for_each(|body| buffer.add(body));
        }

        let weak = Arc::downgrade(&buffer);
        let keep_full = move || {
            while let Some(buffer) = weak.upgrade() {
                if buffer.has_room() {
                    // With enough in the queue, any load thread on the same core goes first.
                    if buffer.is_over_half_full() {
                        thread::yield_now();
                    }
                    bodies.next().into_iter().for_each(|body| buffer.add(body));
                } else {
                    drop(buffer);
                    // The time-out lets this thread notice that the queue has been dropped, and end.
                    thread::park_timeout(Duration::from_secs(1));
                }
            }
        };
        let thread = thread::Builder::new().name("bodies".into()).spawn(keep_full)?.thread().clone();
        Ok(Self { buffer, thread })
    }

    /// Takes the next request, or returns `None` if the rendering has fallen behind.
    pub fn claim(&self) -> Option<Request> {
        let Buffer { queue, bytes } = &*self.buffer;
        let claimed = queue.pop();
        bytes.fetch_sub(claimed.as_ref().map_or(0, Request::size), Relaxed);
        // The rendering thread is woken once the queue is less than three quarters full.
        if queue.len() * 4 < queue.capacity() * 3 {
            self.thread.unpark();
        }
        claimed
    }
}
