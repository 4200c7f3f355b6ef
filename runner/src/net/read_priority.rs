//! Lets first tokens be read ahead of everything else on a busy thread.
//!
//! A read that comes after the second token has arrived gets that token's timestamp, and so a
//! wrong TTFT. A stream that has had its first token loses much less by waiting: the time of its
//! last token stays exact. So the rest of it is read in a second set of tasks. Each set runs a few
//! dozen at a time, and between their turns the runtime looks at its sockets.

use tokio::runtime::Runtime;
use tokio::task::{LocalSet, yield_now};
use tokio_util::task::AbortOnDropHandle;

#[derive(Default)]
pub struct SlowLane {
    tasks: LocalSet,
}

impl SlowLane {
    /// Runs `work` and the tasks that it spawns, with the lane's beside them.
    pub fn block_on(&self, runtime: &Runtime, work: impl Future<Output = ()> + 'static) {
        let urgent = LocalSet::new();
        // As a task it queues behind the replies that are ready, where the main future would
        // go first and start requests faster than their replies could be read.
        let work = urgent.run_until(urgent.spawn_local(work));
        runtime.block_on(self.tasks.run_until(work)).expect("the work does not panic");
    }

    /// Runs `work` in the lane. It is dropped if nobody waits for it any more.
    pub async fn run<T: 'static>(&self, work: impl Future<Output = T> + 'static) -> T {
        AbortOnDropHandle::new(self.tasks.spawn_local(work)).await.expect("the work does not panic")
    }

    /// Has the sockets looked at, and waits until what they had for the lane has been read.
    pub async fn give_way(&self) {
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
    fn an_urgent_task_overtakes_a_thousand_patient_ones_which_keep_their_order() {
        const URGENT: usize = 1000;
        let (lane, order) = (Rc::<SlowLane>::default(), Rc::new(RefCell::new(Vec::new())));
        let (own_lane, own_order) = (lane.clone(), order.clone());
        lane.block_on(&runtime::one_thread().unwrap(), async move {
            for number in 0..=URGENT {
                let order = own_order.clone();
                let task = async move { order.borrow_mut().push(number) };
                drop(if number == URGENT { spawn_local(task) } else { own_lane.tasks.spawn_local(task) });
            }
            own_lane.give_way().await;
        });
        assert_eq!(*order.borrow(), [URGENT].into_iter().chain(0..URGENT).collect::<Vec<_>>());
    }
}
