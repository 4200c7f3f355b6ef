//! The thread that renders bodies on request: the later turns of conversations as the replies come
//! in, and the requests that gave up their bodies while they waited.

use std::sync::{Arc, mpsc};

use loadline_shared::log::record::Record;
use loadline_wire::Transcript;
use tokio::sync::oneshot;

use crate::input::prompt::{CarriedReply, Draft, RenderedRequest, Renderer};

type Job = Box<dyn FnOnce(&Renderer) + Send>;

/// The thread ends when this handle is dropped.
pub struct RenderThread(mpsc::Sender<Job>);

impl RenderThread {
    pub fn start(renderer: Arc<Renderer>) -> std::io::Result<Self> {
        let (sender, jobs) = mpsc::channel::<Job>();
        let work = move || jobs.into_iter().for_each(|job| job(&renderer));
        std::thread::Builder::new().name("render".into()).spawn(work)?;
        Ok(Self(sender))
    }

    /// Orders the turn after `last`, whose reply and record these are.
    pub fn next_turn(
        &self,
        last: RenderedRequest,
        reply: Transcript,
        record: Record,
    ) -> oneshot::Receiver<Option<RenderedRequest>> {
        self.order(move |renderer| renderer.next_turn(&last, CarriedReply::new(reply.read(), &record)))
    }

    pub fn render(&self, draft: Draft) -> oneshot::Receiver<RenderedRequest> {
        self.order(move |renderer| renderer.render(draft))
    }

    fn order<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Renderer) -> T + Send + 'static,
    ) -> oneshot::Receiver<T> {
        let (sender, result) = oneshot::channel();
        let _ = self.0.send(Box::new(move |renderer| {
            // Nobody waits for the result once the step has been cancelled.
            if !sender.is_closed() {
                let _ = sender.send(work(renderer));
            }
        }));
        result
    }
}
