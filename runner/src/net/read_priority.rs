//! Reads first tokens ahead of all other tokens on a busy thread.
//!
//! If a socket is read only after the second token has arrived, the read gets the second token's timestamp, and the
//! TTFT is wrong. A stream that already has its first token loses much less by waiting, since the time of its last
//! token stays exact. So such streams are read by a second set of tasks. Each set runs a few dozen tasks at a time,
//! and the runtime polls the sockets between those turns.

use tokio::runtime::Runtime;
use tokio::task::{LocalSet, yield_now};
use tokio_util::task::AbortOnDropHandle;

/// The tasks that read streams after their first token.
#[derive(Default)]
pub struct LowPriorityQueue {
    tasks: LocalSet,
}

impl LowPriorityQueue {
    /// Runs `work` and the tasks that it spawns at high priority, together with the tasks of this queue.
    pub fn block_on(&self, runtime: &Runtime, work: impl Future<Output = ()> + 'static) {
        let urgent = LocalSet::new();
        // `work` is spawned so that it queues behind the replies that are ready. As the main future it would always go
        // first, and start requests faster than their replies could be read.
        let work = urgent.run_until(urgent.spawn_local(work));
        runtime.block_on(self.tasks.run_until(work)).expect("the work does not panic");
    }

    /// Runs `work` at low priority. Dropping the returned future cancels the work.
    pub async fn run<T: 'static>(&self, work: impl Future<Output = T> + 'static) -> T {
        AbortOnDropHandle::new(self.tasks.spawn_local(work)).await.expect("the work does not panic")
    }

    /// Lets the runtime poll the sockets, and waits until this queue's tasks have read what had arrived.
    pub async fn yield_to_readers(&self) {
        yield_now().await;
        self.run(async {}).await;
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::rc::Rc;

    use tokio::task::spawn_local;

    use super::*;
    use crate::os::runtime;

    #[test]
    fn an_urgent_task_overtakes_a_thousand_queued_ones() {
        const URGENT: usize = 1000;
        let (queue, order) = (Rc::<LowPriorityQueue>::default(), Rc::new(RefCell::new(Vec::new())));
        let (inner_queue, inner_order) = (queue.clone(), order.clone());
        queue.block_on(&runtime::one_thread().unwrap(), async move {
            for number in 0..=URGENT {
                let order = inner_order.clone();
                let task = async move { order.borrow_mut().push(number) };
                drop(if number == URGENT { spawn_local(task) } else { inner_queue.tasks.spawn_local(task) });
            }
            inner_queue.yield_to_readers().await;
        });
        assert_eq!(*order.borrow(), [URGENT].into_iter().chain(0..URGENT).collect::<Vec<_>>());
    }
}
