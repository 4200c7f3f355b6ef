//! Following a run's folder for its viewers. A viewer that is slow holds up nobody else, and never the run.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use axum::extract::ws::{Message, WebSocket};
use axum::http::StatusCode;
use loadline_view::live::{Live, Timeline};
use loadline_view::protocol::Update;

use super::{Answer, Refusal, blocking, lock};
use crate::error::Result;
use crate::os::clock::since_epoch;
use crate::store::{RunFolder, RunReader};

const EVERY: Duration = Duration::from_millis(500);
/// Working out the answer so far takes at most one part in this many of a core, which the load may need.
const THRIFT: u32 = 20;
const MOST_VIEWERS: usize = 200;
/// A viewer that takes nothing for this long is let go. Its page catches up when it comes back.
const PATIENCE: Duration = Duration::from_secs(60);

/// One follower for each run that is being watched, however many watch it.
#[derive(Default)]
pub(super) struct Followers(Mutex<HashMap<String, Weak<Mutex<Follower>>>>);

pub(super) type Viewer = Arc<Mutex<Follower>>;

pub(super) struct Follower {
    folder: RunFolder,
    /// Opened by the first look, off the server's thread.
    reader: Option<RunReader>,
    timeline: Timeline,
    /// The view, and until when it will do.
    live: Option<(Live, Instant)>,
}

impl Followers {
    pub fn join(&self, folder: RunFolder) -> Answer<Viewer> {
        let mut followers = lock(&self.0);
        followers.retain(|_, follower| follower.strong_count() > 0);
        if followers.values().map(Weak::strong_count).sum::<usize>() >= MOST_VIEWERS {
            let cause = format!("{MOST_VIEWERS} pages are watching already");
            return Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, cause, "Close some"));
        }
        let known = followers.entry(folder.name.clone()).or_default();
        let new = || {
            Arc::new(Mutex::new(Follower { folder, reader: None, timeline: Timeline::default(), live: None }))
        };
        let viewer = known.upgrade().unwrap_or_else(new);
        *known = Arc::downgrade(&viewer);
        Ok(viewer)
    }
}

impl Follower {
    /// How the run stands, with its seconds from the `nth` on.
    fn look(&mut self, nth: u64) -> Result<Update> {
        let reader = match &mut self.reader {
            Some(reader) => reader,
            None => self.reader.insert(RunReader::open(&self.folder.path)?),
        };
        // Taken first, since catching up with a long run may take longer than a run may be silent.
        let now = since_epoch();
        reader.read_on(Some(&mut self.timeline))?;
        if !reader.summary.is_running(now) {
            return Ok(Update::Over);
        }
        let began = Instant::now();
        let (live, _) = match self.live.take().filter(|&(_, until)| began < until) {
            Some(fresh) => self.live.insert(fresh),
            None => {
                let live = Live::new(&reader.plan, &reader.summary, &self.timeline);
                self.live.insert((live, began + (began.elapsed() * THRIFT).max(EVERY)))
            }
        };
        let seconds = self.timeline.seconds_from(nth, &reader.summary.metrics);
        Ok(Update::Live(Box::new(live.clone()), seconds))
    }
}

/// Sends an update for each new second, until the run is over or the viewer has gone.
pub(super) async fn stream(mut socket: WebSocket, viewer: Viewer) {
    let (mut nth, mut sent) = (0, None::<Instant>);
    loop {
        let follower = viewer.clone();
        let update = blocking(move || Ok(lock(&follower).look(nth)?)).await;
        let update = update.unwrap_or_else(|refusal| Update::Unreadable(refusal.1));
        let is_last = !matches!(update, Update::Live(..));
        let latest = match &update {
            Update::Live(_, seconds) => seconds.last(),
            Update::Over | Update::Unreadable(_) => None,
        };
        nth = latest.map_or(nth, |second| second.nth + 1);
        // A page takes a silent socket for a dead one.
        if latest.is_some() || is_last || sent.is_none_or(|at| at.elapsed() > EVERY * 4) {
            let text = serde_json::to_string(&update).expect("an update has only text keys");
            let result = tokio::time::timeout(PATIENCE, socket.send(Message::text(text))).await;
            if is_last || !matches!(result, Ok(Ok(()))) {
                return;
            }
            sent = Some(Instant::now());
        }
        let has_gone = async { while let Some(Ok(_)) = socket.recv().await {} };
        if tokio::time::timeout(EVERY, has_gone).await.is_ok() {
            return;
        }
    }
}
