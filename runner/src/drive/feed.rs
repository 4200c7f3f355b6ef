//! Request bodies, made ahead on a thread of their own, in bounded memory.

use std::sync::Arc;
use std::thread::{self, Thread};

use crossbeam_queue::ArrayQueue;
use loadline_shared::shard::Shard;

use crate::prompt::{Prepared, Renderer};

const MOST_BYTES: usize = 32 << 20;
/// Enough for a tenth of a second at thousands of requests a second.
const USUAL_LENGTH: usize = 256;

/// Taking a body from the queue, which has no lock, is what claims its index.
pub struct Feed {
    queue: Arc<ArrayQueue<Prepared>>,
    maker: Thread,
}

impl Feed {
    /// Returns once the first `burst` bodies are ready, or as many as fit.
    pub fn start(renderer: Renderer, shard: Shard, burst: u64) -> std::io::Result<Self> {
        let fit = MOST_BYTES / renderer.largest_body();
        let mut bodies = shard.indexes().map(move |index| renderer.prepare(index));
        let queue = Arc::new(ArrayQueue::new((burst as usize).max(USUAL_LENGTH).min(fit).max(2)));
        bodies.by_ref().take(queue.capacity().min(burst as usize)).for_each(|body| drop(queue.push(body)));

        let weak = Arc::downgrade(&queue);
        let keep_full = move || {
            while let Some(queue) = weak.upgrade() {
                if queue.is_full() {
                    drop(queue);
                    // The time-out is what ends this thread once the feed is gone.
                    thread::park_timeout(std::time::Duration::from_secs(1));
                } else {
                    bodies.next().map(|body| queue.push(body));
                }
            }
        };
        let maker = thread::Builder::new().name("bodies".into()).spawn(keep_full)?.thread().clone();
        Ok(Self { queue, maker })
    }

    /// `None` if the maker has fallen behind.
    pub fn claim(&self) -> Option<Prepared> {
        let claimed = self.queue.pop();
        if self.queue.len() * 4 < self.queue.capacity() * 3 {
            self.maker.unpark();
        }
        claimed
    }
}
