//! A step of a TLS handshake may take milliseconds, and a thousand at once would keep a thread from its first
//! tokens for seconds. So a thread takes one step between two looks at its sockets.

use std::cell::Cell;
use std::pin::pin;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_util::future::poll_immediate;
use tokio::sync::Semaphore;
use tokio::task::yield_now;

thread_local! {
    static TURNSTILE: Rc<Semaphore> = Rc::new(Semaphore::new(1));
}

/// Each poll of `work` waits for its turn, and adds that time to `waited`.
pub async fn step_by_step<T>(work: impl Future<Output = T>, waited: &Cell<Duration>) -> T {
    let (mut work, turnstile) = (pin!(work), TURNSTILE.with(Rc::clone));
    loop {
        let (came, permit) = (Instant::now(), turnstile.acquire().await);
        yield_now().await;
        waited.set(waited.get() + came.elapsed());
        if let Some(done) = poll_immediate(work.as_mut()).await {
            return done;
        }
        drop(permit);
        futures_util::pending!();
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use tokio::task::{JoinSet, LocalSet};

    use super::*;

    #[tokio::test]
    async fn other_work_goes_on_between_any_two_steps_and_the_wait_is_told() {
        const STEP: Duration = Duration::from_millis(1);
        let log = Rc::new(RefCell::new(String::new()));
        let play = async {
            let mut tasks = JoinSet::new();
            for _ in 0..20 {
                let log = log.clone();
                let steps = async move {
                    log.borrow_mut().push('s');
                    std::thread::sleep(STEP);
                    yield_now().await;
                    log.borrow_mut().push('s');
                };
                tasks.spawn_local(async {
                    let waited = Cell::default();
                    step_by_step(steps, &waited).await;
                    waited.get()
                });
            }
            while log.borrow().matches('s').count() < 40 {
                log.borrow_mut().push('.');
                yield_now().await;
            }
            assert!(tasks.join_all().await.into_iter().max() >= Some(STEP * 10));
        };
        LocalSet::new().run_until(play).await;
        assert!(!log.borrow().contains("ss"), "{}", log.borrow());
    }
}
