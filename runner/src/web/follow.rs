//! Follows a run's folder for the pages that watch it. A slow viewer delays neither the run nor any other viewer.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use axum::extract::ws::{Message, WebSocket};
use axum::http::StatusCode;
use loadline_view::live::{Live, Timeline};
use loadline_view::protocol::Update;

use super::{ApiError, ApiResult, blocking, lock};
use crate::error::Result;
use crate::os::clock::since_epoch;
use crate::store::{RunFolder, RunReader};

/// How often a run's folder is read.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// After computing the live view, wait this many times as long before computing it again. The load may need the core.
const REST_FACTOR: u32 = 20;
const MAX_SILENCE: Duration = Duration::from_secs(2);
const MAX_VIEWERS: usize = 200;
/// A viewer that accepts no message for this long is disconnected. Its page catches up when it reconnects.
const SEND_TIMEOUT: Duration = Duration::from_secs(60);

/// One follower for each run that is being watched, however many pages watch it.
#[derive(Default)]
pub(super) struct Followers(Mutex<HashMap<String, Weak<Mutex<Follower>>>>);

/// One page's reference to the follower of its run.
pub(super) type Viewer = Arc<Mutex<Follower>>;

/// Reads one run's folder as it grows.
pub(super) struct Follower {
    folder: RunFolder,
    /// The reader is opened by the first poll, which does not run on the server's thread.
    reader: Option<RunReader>,
    timeline: Timeline,
    /// The latest live view, and the time until which it is reused.
    live: Option<(Live, Instant)>,
}

impl Followers {
    /// Adds a viewer to the run in `folder`.
    pub fn join(&self, folder: RunFolder) -> ApiResult<Viewer> {
        let mut followers = lock(&self.0);
        followers.retain(|_, follower| follower.strong_count() > 0);
        if followers.values().map(Weak::strong_count).sum::<usize>() >= MAX_VIEWERS {
            let cause = format!("{MAX_VIEWERS} pages are watching already");
            return Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, cause, "Close some"));
        }
        let slot = followers.entry(folder.name.clone()).or_default();
        let new = || {
            Arc::new(Mutex::new(Follower { folder, reader: None, timeline: Timeline::default(), live: None }))
        };
        let viewer = slot.upgrade().unwrap_or_else(new);
        *slot = Arc::downgrade(&viewer);
        Ok(viewer)
    }
}

impl Follower {
    /// Reads what is new. Returns the state of the run, with its timeline from second `next_second` on.
    fn poll(&mut self, next_second: u64) -> Result<Update> {
        let reader = match &mut self.reader {
            Some(reader) => reader,
            None => self.reader.insert(RunReader::open(&self.folder.path)?),
        };
        // The time is taken before reading. Catching up with a long run may take so long that the run would look dead.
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
                self.live.insert((live, began + (began.elapsed() * REST_FACTOR).max(POLL_INTERVAL)))
            }
        };
        let seconds = self.timeline.seconds_from(next_second, &reader.summary.metrics);
        Ok(Update::Live(Box::new(live.clone()), seconds))
    }
}

/// Sends an update for each new second, until the run is over or the page has closed.
pub(super) async fn stream(mut socket: WebSocket, viewer: Viewer) {
    let (mut next_second, mut sent) = (0, None::<Instant>);
    loop {
        let follower = viewer.clone();
        let update = blocking(move || Ok(lock(&follower).poll(next_second)?)).await;
        let update = update.unwrap_or_else(|error| Update::Unreadable(error.1));
        let is_last = !matches!(update, Update::Live(..));
        let latest = match &update {
            Update::Live(_, seconds) => seconds.last(),
            Update::Over | Update::Unreadable(_) => None,
        };
        next_second = latest.map_or(next_second, |second| second.nth + 1);
        // An update is sent now and then even without news, because a page treats a silent socket as dead.
        if latest.is_some() || is_last || sent.is_none_or(|at| at.elapsed() > MAX_SILENCE) {
            let text = serde_json::to_string(&update).expect("an update has only text keys");
            let result = tokio::time::timeout(SEND_TIMEOUT, socket.send(Message::text(text))).await;
            if is_last || !matches!(result, Ok(Ok(()))) {
                return;
            }
            sent = Some(Instant::now());
        }
        let has_gone = async { while let Some(Ok(_)) = socket.recv().await {} };
        if tokio::time::timeout(POLL_INTERVAL, has_gone).await.is_ok() {
            return;
        }
    }
}
