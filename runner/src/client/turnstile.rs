//! A step of a TLS handshake may take milliseconds, and a thousand at once would keep a thread from its first
//! tokens for seconds. So a thread takes one step between two looks at its sockets.

use std::pin::pin;
use std::rc::Rc;

use futures_util::future::poll_immediate;
use tokio::sync::Semaphore;
use tokio::task::yield_now;

thread_local! {
    static TURN: Rc<Semaphore> = Rc::new(Semaphore::new(1));
}

/// Each poll of `work` waits for its turn.
pub async fn in_turns<T>(work: impl Future<Output = T>) -> T {
    let (mut work, turns) = (pin!(work), TURN.with(Rc::clone));
    loop {
        let turn = turns.acquire().await;
        yield_now().await;
        if let Some(done) = poll_immediate(work.as_mut()).await {
            return done;
        }
        drop(turn);
        futures_util::pending!();
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use tokio::task::{JoinSet, LocalSet};

    use super::*;

    #[tokio::test]
    async fn other_work_goes_on_between_any_two_steps_and_all_of_them_end() {
        let log = Rc::new(RefCell::new(String::new()));
        let play = async {
            let mut tasks = JoinSet::new();
            for _ in 0..20 {
                let log = log.clone();
                tasks.spawn_local(in_turns(async move {
                    log.borrow_mut().push('s');
                    yield_now().await;
                    log.borrow_mut().push('s');
                }));
            }
            while log.borrow().matches('s').count() < 40 {
                log.borrow_mut().push('.');
                yield_now().await;
            }
            tasks.join_all().await;
        };
        LocalSet::new().run_until(play).await;
        assert!(!log.borrow().contains("ss"), "{}", log.borrow());
    }
}
