//! Limits each thread to one step of one TLS handshake between two polls of its sockets.
//!
//! A step may take milliseconds. A thousand handshakes at once would otherwise keep the thread from reading first
//! tokens for seconds.

use std::cell::Cell;
use std::pin::pin;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_util::future::poll_immediate;
use tokio::sync::Semaphore;
use tokio::task::yield_now;

thread_local! {
    static HANDSHAKE_LIMITER: Rc<Semaphore> = Rc::new(Semaphore::new(1));
}

/// Runs the handshake `work`. Each poll of it first waits for its turn, and that wait is added to `waited`.
pub async fn limit_handshake<T>(work: impl Future<Output = T>, waited: &Cell<Duration>) -> T {
    let (mut work, limiter) = (pin!(work), HANDSHAKE_LIMITER.with(Rc::clone));
    loop {
        let (queued_at, permit) = (Instant::now(), limiter.acquire().await);
        yield_now().await;
        waited.set(waited.get() + queued_at.elapsed());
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

    const STEP: Duration = Duration::from_millis(1);

    /// Runs 20 handshakes of two steps each. Returns a log with `s` for each step and `.` for other work, and the
    /// longest wait that a handshake reported.
    async fn run_handshakes() -> (String, Duration) {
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
                    limit_handshake(steps, &waited).await;
                    waited.get()
                });
            }
            while log.borrow().matches('s').count() < 40 {
                log.borrow_mut().push('.');
                yield_now().await;
            }
            tasks.join_all().await.into_iter().max().unwrap()
        };
        let longest_wait = LocalSet::new().run_until(play).await;
        (log.take(), longest_wait)
    }

    #[tokio::test]
    async fn other_work_runs_between_any_two_steps() {
        let (log, _) = run_handshakes().await;
        assert!(!log.contains("ss"), "{log}");
    }

    #[tokio::test]
    async fn the_wait_for_a_turn_is_reported() {
        let (_, longest_wait) = run_handshakes().await;
        assert!(longest_wait >= STEP * 10);
    }
}
