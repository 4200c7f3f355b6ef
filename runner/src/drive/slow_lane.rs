//! Lets first tokens be read ahead of everything else on a busy thread.
//!
//! A read that comes after the second token has arrived gets that token's timestamp, and so a
//! wrong TTFT. A stream that has had its first token loses much less by waiting: the time of its
//! last token stays exact. So its wake-ups queue here, and are let in a few at a time.

use std::cell::Cell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker};

use tokio::sync::Notify;

/// After this many, the runtime looks at its sockets again.
const AT_A_TIME: usize = 48;

/// It belongs to one thread. The lock is there only because a `Waker` must be `Sync`.
#[derive(Default)]
pub struct SlowLane {
    waiting: Mutex<VecDeque<Waker>>,
    is_needed: Notify,
}

/// A waker that sends its task through the lane.
struct Detour {
    lane: Arc<SlowLane>,
    task: Waker,
}

impl Wake for Detour {
    fn wake(self: Arc<Self>) {
        self.lane.join(self.task.clone());
    }
}

impl SlowLane {
    /// Must run for as long as the lane is used.
    pub async fn let_in(&self) {
        loop {
            self.is_needed.notified().await;
            while self.wake_some() {
                tokio::task::yield_now().await;
            }
        }
    }

    /// Runs `work`, in this lane from when `is_patient` is set.
    pub async fn run<T>(
        self: &Arc<Self>,
        is_patient: &Cell<bool>,
        mut work: Pin<&mut impl Future<Output = T>>,
    ) -> T {
        let mut detour: Option<Waker> = None;
        poll_fn(|cx| {
            if !is_patient.get() {
                return work.as_mut().poll(cx);
            }
            let new = || Arc::new(Detour { lane: self.clone(), task: cx.waker().clone() }).into();
            work.as_mut().poll(&mut Context::from_waker(detour.get_or_insert_with(new)))
        })
        .await
    }

    /// Goes to the back of the lane.
    pub async fn give_way(&self) {
        let mut has_joined = false;
        poll_fn(|cx| {
            if std::mem::replace(&mut has_joined, true) {
                return Poll::Ready(());
            }
            self.join(cx.waker().clone());
            Poll::Pending
        })
        .await;
        // An empty lane is no wait at all, and the sockets must still be looked at.
        tokio::task::yield_now().await;
    }

    fn join(&self, task: Waker) {
        let mut waiting = self.waiting();
        if waiting.is_empty() {
            self.is_needed.notify_one();
        }
        waiting.push_back(task);
    }

    /// Says whether more are waiting.
    fn wake_some(&self) -> bool {
        let mut waiting = self.waiting();
        let some = waiting.len().min(AT_A_TIME);
        waiting.drain(..some).for_each(Waker::wake);
        !waiting.is_empty()
    }

    fn waiting(&self) -> MutexGuard<'_, VecDeque<Waker>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::pin::pin;
    use std::rc::Rc;

    use tokio::sync::oneshot;
    use tokio::task::{JoinSet, LocalSet, spawn_local};

    use super::*;

    #[tokio::test]
    async fn an_urgent_task_overtakes_a_thousand_patient_ones_which_keep_their_order() {
        const URGENT: usize = 1000;
        let order = Rc::new(RefCell::new(Vec::new()));
        let play = async {
            let (lane, waiting) = (Arc::<SlowLane>::default(), Rc::new(Cell::new(0)));
            let usher = lane.clone();
            spawn_local(async move { usher.let_in().await });
            let (mut tasks, mut bells) = (JoinSet::new(), Vec::new());
            for number in 0..=URGENT {
                let ((bell, rung), lane, order, waiting) =
                    (oneshot::channel(), lane.clone(), order.clone(), waiting.clone());
                bells.push(bell);
                tasks.spawn_local(async move {
                    waiting.set(waiting.get() + 1);
                    lane.run(&Cell::new(number != URGENT), pin!(rung)).await.unwrap();
                    order.borrow_mut().push(number);
                });
            }
            while waiting.get() <= URGENT {
                tokio::task::yield_now().await;
            }
            bells.into_iter().for_each(|bell| bell.send(()).unwrap());
            tasks.join_all().await;
        };
        LocalSet::new().run_until(play).await;
        assert_eq!(*order.borrow(), [URGENT].into_iter().chain(0..URGENT).collect::<Vec<_>>());
    }
}
