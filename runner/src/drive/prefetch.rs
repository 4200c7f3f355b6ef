//! The first request of each conversation, made ahead on a thread of its own, in bounded memory.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crossbeam_queue::ArrayQueue;
use loadline_shared::load::shard::Shard;

use super::waiting::{Request, WaitingRoom};
use crate::input::prompt::Renderer;

const MOST_BYTES: usize = 32 << 20;
/// Enough for a tenth of a second at thousands of requests a second.
const USUAL_LENGTH: usize = 256;
/// The longest that a step waits for the bodies of its opening burst.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// Taking a body from the queue, which has no lock, is what claims its index.
pub struct Feed {
    stock: Arc<Stock>,
    maker: Thread,
}

struct Stock {
    queue: ArrayQueue<Request>,
    bytes: AtomicUsize,
}

impl Stock {
    /// There is always room for two, however large.
    fn has_room(&self) -> bool {
        !self.queue.is_full() && (self.bytes.load(Relaxed) < MOST_BYTES || self.queue.len() < 2)
    }

    fn is_ample(&self) -> bool {
        self.queue.len() * 2 > self.queue.capacity() || self.bytes.load(Relaxed) * 2 > MOST_BYTES
    }

    fn add(&self, body: Request) {
        self.bytes.fetch_add(body.size(), Relaxed);
        self.queue.push(body).expect("only one thread adds, and it has seen room");
    }
}

impl Feed {
    /// Returns once the first `burst` of the shard's endless requests are ready, or as many as fit.
    /// A request that will have to wait far back in `waiting` comes without its body.
    pub fn start(
        renderer: Arc<Renderer>,
        shard: Shard,
        burst: usize,
        waiting: &WaitingRoom,
    ) -> std::io::Result<Self> {
        let length = burst.clamp(USUAL_LENGTH, MOST_BYTES / (2 * size_of::<Request>()));
        let stock = Arc::new(Stock { queue: ArrayQueue::new(length), bytes: AtomicUsize::new(0) });
        // A short burst may be a guess, as a trace's is, so all its requests get their bodies.
        let queued_in_burst = if burst > USUAL_LENGTH { waiting.places_with_bodies()..burst } else { 0..0 };
        let backlog = waiting.backlog();
        let mut bodies = renderer.drafts(shard).enumerate().map(move |(nth, draft)| {
            let will_wait = queued_in_burst.contains(&nth) || backlog.load(Relaxed) > USUAL_LENGTH;
            if will_wait { Request::Draft(draft) } else { Request::Ready(renderer.render(draft)) }
        });
        let began = Instant::now();
        while stock.has_room() && stock.queue.len() < burst && began.elapsed() < LONGEST_WAIT {
            bodies.next().into_iter().for_each(|body| stock.add(body));
        }

        let weak = Arc::downgrade(&stock);
        let keep_full = move || {
            while let Some(stock) = weak.upgrade() {
                if stock.has_room() {
                    // On a core that it shares with a load thread, that goes first.
                    if stock.is_ample() {
                        thread::yield_now();
                    }
                    bodies.next().into_iter().for_each(|body| stock.add(body));
                } else {
                    drop(stock);
                    // The time-out is what ends this thread once the feed is gone.
                    thread::park_timeout(Duration::from_secs(1));
                }
            }
        };
        let maker = thread::Builder::new().name("bodies".into()).spawn(keep_full)?.thread().clone();
        Ok(Self { stock, maker })
    }

    /// `None` if the maker has fallen behind.
    pub fn claim(&self) -> Option<Request> {
        let Stock { queue, bytes } = &*self.stock;
        let claimed = queue.pop();
        bytes.fetch_sub(claimed.as_ref().map_or(0, Request::size), Relaxed);
        if queue.len() * 4 < queue.capacity() * 3 {
            self.maker.unpark();
        }
        claimed
    }
}
