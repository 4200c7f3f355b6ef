//! Serves a run's live metrics to Prometheus. The main thread counts the records that it collects at each tick, and a
//! thread of its own answers the scrapes, so a scrape never reaches a load thread.

mod series;

use std::net::TcpListener;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use axum::Router;
use axum::http::{HeaderMap, header};
use axum::routing::get;
use loadline_shared::control::conductor::Progress;
use loadline_shared::log::record::Record;
use loadline_shared::plan::{ListenAddress, Plan};
use prometheus::{TEXT_FORMAT, TextEncoder};
use tokio::sync::oneshot;

use self::series::Series;
use crate::error::{Error, Result};
use crate::os::runtime;

/// Prometheus sends this header, and a browser does not. Only a client with it is expected to come again.
const SCRAPER_HEADER: &str = "x-prometheus-scrape-timeout-seconds";
/// The default interval of Prometheus, which is assumed until a second scrape shows the real one.
const MAX_INTERVAL: Duration = Duration::from_secs(60);
/// A scrape may be this much later than its interval says.
const LATENESS: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// The time that a scrape in progress gets to finish when the run is over.
const SHUTDOWN_TIME: Duration = Duration::from_secs(1);

/// When scrapers have come.
#[derive(Debug, Clone, Copy, Default)]
struct Scrapes {
    latest: Option<Instant>,
    /// The longest time between two scrapes.
    interval: Option<Duration>,
}

/// The server of the metrics. Dropping it closes the port.
pub struct Exporter {
    series: Series,
    scrapes: Arc<Mutex<Scrapes>>,
    server: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

fn lock(scrapes: &Mutex<Scrapes>) -> MutexGuard<'_, Scrapes> {
    scrapes.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Opens the port of the metrics.
pub fn listen(ListenAddress(address): ListenAddress) -> Result<TcpListener> {
    let listener =
        TcpListener::bind(address).and_then(|listener| listener.set_nonblocking(true).map(|()| listener));
    listener.map_err(|error| {
        Error::bad_input(
            format!("cannot serve the metrics at {address}: {error}"),
            "Give --prometheus another port",
        )
    })
}

impl Exporter {
    /// Starts to serve at `address`. The plan must be without its secrets.
    pub fn start(address: ListenAddress, plan: &Plan) -> Result<Self> {
        let (listener, runtime) = (listen(address)?, runtime::one_thread().map_err(Error::out_of_resources)?);
        let (series, scrapes) = (Series::new(plan), Arc::<Mutex<Scrapes>>::default());
        let (registry, noted) = (series.registry.clone(), scrapes.clone());
        let page = async move |headers: HeaderMap| {
            if headers.contains_key(SCRAPER_HEADER) {
                let mut scrapes = lock(&noted);
                let interval = scrapes.interval.max(scrapes.latest.map(|latest| latest.elapsed()));
                *scrapes = Scrapes { latest: Some(Instant::now()), interval };
            }
            (
                [(header::CONTENT_TYPE, TEXT_FORMAT)],
                TextEncoder::new().encode_to_string(&registry.gather()).unwrap_or_default(),
            )
        };
        let (stop, stopped) = oneshot::channel();
        let serve = async move {
            let Ok(listener) = tokio::net::TcpListener::from_std(listener) else { return };
            let (close, closed) = oneshot::channel::<()>();
            let router = Router::new().route("/metrics", get(page));
            let serving = tokio::spawn(
                axum::serve(listener, router)
                    .with_graceful_shutdown(async { drop(closed.await) })
                    .into_future(),
            );
            let _ = stopped.await;
            drop(close);
            let _ = tokio::time::timeout(SHUTDOWN_TIME, serving).await;
        };
        let thread = thread::Builder::new().name("prometheus".into()).spawn(move || runtime.block_on(serve));
        Ok(Self { series, scrapes, server: Some((stop, thread.map_err(Error::out_of_resources)?)) })
    }

    /// Counts the attempts that have `ended` since the last call. `progress` is `None` while no load is sent.
    pub fn update(&self, progress: Option<Progress>, ended: &[Record]) {
        self.series.set_load(progress);
        ended.iter().for_each(|record| self.series.add(record));
    }

    /// The longest that the next scrape should take to come. It is `None` if no scraper has come lately.
    pub fn time_to_next_scrape(&self) -> Option<Duration> {
        let Scrapes { latest, interval } = *lock(&self.scrapes);
        (interval.unwrap_or(MAX_INTERVAL).min(MAX_INTERVAL) + LATENESS).checked_sub(latest?.elapsed())
    }

    /// Waits until a scraper has come after the instant `since`, or is overdue, or `is_interrupted` returns true.
    pub fn wait_for_scrape(&self, since: Instant, mut is_interrupted: impl FnMut() -> bool) {
        while !self.was_scraped(since) && self.time_to_next_scrape().is_some() && !is_interrupted() {
            thread::sleep(POLL_INTERVAL);
        }
    }

    /// Whether a scraper has come after the instant `since`.
    pub fn was_scraped(&self, since: Instant) -> bool {
        lock(&self.scrapes).latest > Some(since)
    }
}

impl Drop for Exporter {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.server.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
