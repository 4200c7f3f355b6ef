//! Renders the first request of each conversation ahead of time, on separate threads and in bounded memory.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex, Weak};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use loadline_shared::load::shard::Shard;

use super::ordered_queue::OrderedQueue;
use super::waiting::{Request, WaitQueue};
use crate::input::prompt::{Draft, Renderer};

/// The limit on the memory of the requests in the queue.
const MAX_QUEUED_BYTES: usize = 32 << 20;
/// The least capacity of the queue for each rendering thread. That many requests last 50 ms at 5,000 a second.
const MIN_CAPACITY: usize = 256;
/// The limit on how long a step waits for the bodies of its opening burst.
const MAX_BURST_WAIT: Duration = Duration::from_secs(1);

/// A queue of the next conversations. The load thread that claims a conversation is the one that sends it.
pub struct Prefetcher {
    buffer: Arc<Buffer>,
    threads: Vec<Thread>,
}

/// The next conversation of the shard, before it is rendered.
struct Job {
    number: usize,
    draft: Draft,
    /// The request will wait long for `max_concurrency`, so it gets no body yet.
    will_wait: bool,
}

/// What the rendering threads share.
struct Buffer {
    renderer: Arc<Renderer>,
    jobs: Mutex<Box<dyn Iterator<Item = Job> + Send>>,
    queue: OrderedQueue<Request>,
    /// The number of requests that are queued or being rendered.
    unclaimed: AtomicUsize,
    /// The memory of the queued requests.
    bytes: AtomicUsize,
}

impl Buffer {
    /// Takes the next job, if there is room for its request. There is always room for two, however large they are.
    fn take_job(&self) -> Option<Job> {
        let mut jobs = self.jobs.lock().expect("rendering does not panic");
        let unclaimed = self.unclaimed.load(Acquire);
        let fits_in_memory = self.bytes.load(Relaxed) < MAX_QUEUED_BYTES || unclaimed < 2;
        if unclaimed == self.queue.capacity() || !fits_in_memory {
            return None;
        }
        self.unclaimed.fetch_add(1, Relaxed);
        jobs.next()
    }

    /// Renders and queues one request. Returns false if there is no room for one.
    fn add_next(&self) -> bool {
        let Some(Job { number, draft, will_wait }) = self.take_job() else { return false };
        let request =
            if will_wait { Request::Draft(draft) } else { Request::Ready(self.renderer.render(draft)) };
        self.bytes.fetch_add(request.size(), Relaxed);
        self.queue.insert(number, request);
        true
    }

    /// Whether the queue is more than half full, by count or by memory.
    fn is_over_half_full(&self) -> bool {
        self.queue.available() * 2 > self.queue.capacity() || self.bytes.load(Relaxed) * 2 > MAX_QUEUED_BYTES
    }
}

impl Prefetcher {
    /// Starts `threads` threads. Returns once the shard's first `burst` requests are ready, or as many of them as fit.
    /// A request that will wait far back in `waiting` is queued without its body.
    pub fn start(
        renderer: Arc<Renderer>,
        shard: Shard,
        burst: usize,
        waiting: &WaitQueue,
        threads: usize,
    ) -> std::io::Result<Self> {
        let capacity = burst.max(MIN_CAPACITY * threads).min(MAX_QUEUED_BYTES / (2 * size_of::<Request>()));
        // The size of a small burst may be only a guess, as it is for a trace, so all its requests get their bodies.
        let queued_in_burst = if burst > MIN_CAPACITY { waiting.places_with_bodies()..burst } else { 0..0 };
        let backlog = waiting.backlog();
        let jobs = renderer.drafts(shard).enumerate().map(move |(number, draft)| {
            let will_wait = queued_in_burst.contains(&number) || backlog.load(Relaxed) > MIN_CAPACITY;
            Job { number, draft, will_wait }
        });
        let buffer = Arc::new(Buffer {
            renderer,
            jobs: Mutex::new(Box::new(jobs)),
            queue: OrderedQueue::new(capacity),
            unclaimed: AtomicUsize::new(0),
            bytes: AtomicUsize::new(0),
        });
        let began = Instant::now();
        while buffer.queue.available() < burst && began.elapsed() < MAX_BURST_WAIT && buffer.add_next() {}

        let start_thread = |_| {
            let buffer = Arc::downgrade(&buffer);
            let handle = thread::Builder::new().name("bodies".into()).spawn(move || keep_full(&buffer))?;
            Ok(handle.thread().clone())
        };
        let threads = (0..threads).map(start_thread).collect::<std::io::Result<_>>()?;
        Ok(Self { buffer, threads })
    }

    /// Takes the next request, or returns `None` if the rendering has fallen behind.
    pub fn claim(&self) -> Option<Request> {
        let Buffer { queue, unclaimed, bytes, .. } = &*self.buffer;
        let claimed = queue.pop();
        if let Some(request) = &claimed {
            bytes.fetch_sub(request.size(), Relaxed);
            unclaimed.fetch_sub(1, Release);
        }
        // The rendering threads are woken once the queue is less than three quarters full.
        if queue.available() * 4 < queue.capacity() * 3 {
            self.threads.iter().for_each(Thread::unpark);
        }
        claimed
    }
}

/// Renders requests whenever there is room, until the buffer is dropped.
fn keep_full(buffer: &Weak<Buffer>) {
    while let Some(buffer) = buffer.upgrade() {
        // With enough in the queue, any load thread on the same core goes first.
        if buffer.is_over_half_full() {
            thread::yield_now();
        }
        if !buffer.add_next() {
            drop(buffer);
            // The time-out lets this thread notice that the buffer has been dropped, and end.
            thread::park_timeout(Duration::from_secs(1));
        }
    }
}
