//! The later turns of conversations, made on a thread of their own as the replies come in.

use std::sync::{Arc, mpsc};

use loadline_shared::record::Record;
use loadline_wire::Transcript;
use tokio::sync::oneshot;

use crate::prompt::{Carried, Prepared, Renderer};

struct Wanted {
    last: Prepared,
    reply: Transcript,
    record: Record,
    next: oneshot::Sender<Option<Prepared>>,
}

/// Its thread ends when it is dropped.
pub struct NextTurns(mpsc::Sender<Wanted>);

impl NextTurns {
    pub fn start(renderer: Arc<Renderer>) -> std::io::Result<Self> {
        let (sender, orders) = mpsc::channel();
        let work = move || {
            for Wanted { last, reply, record, next } in orders {
                // Nobody waits for it once the step has been cancelled.
                let _ = next.send(renderer.next_turn(&last, Carried::new(reply.read(), &record)));
            }
        };
        std::thread::Builder::new().name("turns".into()).spawn(work)?;
        Ok(Self(sender))
    }

    /// Orders the turn after `last`, whose reply and record these are.
    pub fn order(
        &self,
        last: Prepared,
        reply: Transcript,
        record: Record,
    ) -> oneshot::Receiver<Option<Prepared>> {
        let (next, made) = oneshot::channel();
        let _ = self.0.send(Wanted { last, reply, record, next });
        made
    }
}
