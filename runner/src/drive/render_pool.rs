//! The threads that render bodies on demand: the later turns of conversations as their replies arrive, and the
//! requests that dropped their bodies while they waited.

use std::sync::{Arc, Mutex, mpsc};

use loadline_shared::log::record::Record;
use loadline_wire::Transcript;
use tokio::sync::oneshot;

use crate::input::prompt::{CarriedReply, Draft, RenderedRequest, Renderer};

type Job = Box<dyn FnOnce(&Renderer) + Send>;

/// The handle of the threads. Dropping it ends them.
pub struct RenderPool(mpsc::Sender<Job>);

impl RenderPool {
    pub fn start(renderer: Arc<Renderer>, threads: usize) -> std::io::Result<Self> {
        let (sender, jobs) = mpsc::channel::<Job>();
        let jobs = Arc::new(Mutex::new(jobs));
        for _ in 0..threads {
            let (jobs, renderer) = (jobs.clone(), renderer.clone());
            // The lock is released before the job runs.
            let next_job = move || jobs.lock().ok()?.recv().ok();
            let work = move || std::iter::from_fn(next_job).for_each(|job| job(&renderer));
            std::thread::Builder::new().name("render".into()).spawn(work)?;
        }
        Ok(Self(sender))
    }

    /// Queues the rendering of the turn after `last`. `reply` and `record` belong to `last`. There is no `reply` if the
    /// next turn does not repeat it.
    pub fn next_turn(
        &self,
        last: RenderedRequest,
        reply: Option<Transcript>,
        record: Record,
    ) -> oneshot::Receiver<Option<RenderedRequest>> {
        self.submit(move |renderer| {
            let reply = reply.map(|reply| CarriedReply::new(reply.read(), &record));
            renderer.next_turn(&last, reply.unwrap_or_default())
        })
    }

    /// Queues the rendering of `draft`.
    pub fn render(&self, draft: Draft) -> oneshot::Receiver<RenderedRequest> {
        self.submit(move |renderer| renderer.render(draft))
    }

    fn submit<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Renderer) -> T + Send + 'static,
    ) -> oneshot::Receiver<T> {
        let (sender, result) = oneshot::channel();
        let _ = self.0.send(Box::new(move |renderer| {
            // The work is skipped if nobody waits for it, as after a step has been cancelled.
            if !sender.is_closed() {
                let _ = sender.send(work(renderer));
            }
        }));
        result
    }
}
