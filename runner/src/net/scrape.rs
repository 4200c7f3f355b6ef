//! Scrapes a server's Prometheus metrics once a second, on a thread of its own. A failed scrape never fails a run.

use std::sync::mpsc;
use std::time::Duration;

use futures_util::future::join_all;
use loadline_shared::log::event::Event;
use loadline_shared::log::metrics::Reading;
use loadline_shared::plan::Plan;
use loadline_shared::plan::endpoint::{Endpoint, MetricsUrl};
use tokio::sync::oneshot;
use url::Url;

use super::Server;
use super::server::MAX_PAGE_BYTES;
use crate::os::clock::RunClock;
use crate::os::runtime;

/// The time-out of one scrape. It is long because llama.cpp answers only between two forward passes, which on a CPU
/// may be seconds apart.
const SCRAPE_TIMEOUT: Duration = Duration::from_secs(15);
/// Scrapes start this long after each whole second, so that every second of the run has one.
const SCRAPE_OFFSET: Duration = Duration::from_millis(500);
/// How many times a URL that has never given metrics is tried, if it fails in a way that may pass.
const MAX_TRIES: usize = 3;
/// How many times a URL that has never given metrics is tried, if it gives Prometheus text without any known series.
const MAX_TRIES_WITHOUT_SERIES: usize = 60;
const TOO_LARGE: &str = "the page is over 16 MiB";
const NO_SERIES: &str = "it has no metrics of vLLM, SGLang, llama.cpp, TGI, TensorRT-LLM, Dynamo or DCGM";

/// The handle of the scraping thread. Dropping it ends the thread.
pub struct Scraper {
    events: mpsc::Receiver<Event>,
    _stop: oneshot::Sender<()>,
}

/// One URL to scrape, with the settings and the credentials to reach it.
struct Source {
    number: u32,
    plan: Plan,
    endpoint: Endpoint,
    url: Url,
    api_key: Option<String>,
    /// Whether the user named this URL. If so, it is tried until the run ends.
    is_named: bool,
}

/// Why a scrape gave no metrics.
enum ScrapeError {
    /// Trying again would fail in the same way.
    Permanent(String),
    /// Trying again may work.
    Transient(String),
    /// The page has no known series. An engine may publish none until its first request has ended.
    NoSeriesYet,
}

impl Scraper {
    /// Starts scraping. `plan` includes its secrets, which are sent only to a replica's own scheme, host and port.
    pub fn start(
        plan: &Plan,
        target: &Endpoint,
        api_key: Option<&str>,
        clock: RunClock,
    ) -> std::io::Result<Self> {
        let replicas = || plan.target.replicas(target).into_iter();
        let on_replica = |(replica, number): (&Endpoint, u32)| {
            let (plan, endpoint, api_key) = (plan.clone(), replica.clone(), api_key.map(Into::into));
            Source { number, plan, endpoint, url: replica.metrics_url(), api_key, is_named: false }
        };
        let named = plan.target.metrics_urls().iter().zip(0..).map(|(named, number)| {
            let replica = replicas().find(|replica| replica.models_url().origin() == named.url().origin());
            let source = Source {
                url: named.url(),
                is_named: true,
                ..on_replica((replica.unwrap_or(target), number))
            };
            if replica.is_some() && named.0.login().is_none() {
                return source;
            }
            let mut without_credentials = Plan::default();
            (without_credentials.target.ca_cert, without_credentials.target.insecure) =
                (plan.target.ca_cert.clone(), plan.target.insecure);
            Source { plan: without_credentials, endpoint: named.0.clone(), api_key: None, ..source }
        });
        let mut sources: Vec<Source> = named.collect();
        if sources.is_empty() && plan.target.metrics {
            sources.extend(replicas().zip(0..).map(on_replica));
        }
        let (sender, events) = mpsc::channel();
        let (stop, stopped) = oneshot::channel();
        let runtime = runtime::one_thread()?;
        std::thread::Builder::new().name("metrics".into()).spawn(move || {
            let all = join_all(sources.iter().map(|source| source.scrape_every_second(clock, &sender)));
            runtime.block_on(futures_util::future::select(all, stopped));
            runtime.shutdown_background();
        })?;
        Ok(Self { events, _stop: stop })
    }

    /// The results of the scrapes since the last call.
    pub fn take_events(&self) -> Vec<Event> {
        self.events.try_iter().collect()
    }
}

impl Source {
    /// Scrapes once a second, until the receiver is dropped or the URL proves to have no metrics.
    async fn scrape_every_second(&self, clock: RunClock, events: &mpsc::Sender<Event>) {
        let (mut server, mut has_answered, source) = (None, false, self.number);
        let mut url = self.url.clone();
        for tries in 1.. {
            let mut scraped = self.scrape_with_timeout(&mut server, &url).await;
            if !has_answered
                && matches!(scraped, Err(ScrapeError::Permanent(_)))
                && let Some(other) = tensorrt_url(&url)
                && let fallback @ (Ok(_) | Err(ScrapeError::NoSeriesYet)) =
                    self.scrape_with_timeout(&mut server, &other).await
            {
                (url, scraped) = (other, fallback);
            }
            has_answered |= scraped.is_ok();
            let (event, max_tries) = match scraped {
                Ok(values) => (Event::Metrics { source, at: clock.now(), values }, 0),
                Err(ScrapeError::Permanent(why)) => (Event::NoMetrics { source, why }, 1),
                Err(ScrapeError::Transient(why)) => (Event::NoMetrics { source, why }, MAX_TRIES),
                Err(ScrapeError::NoSeriesYet) => {
                    (Event::NoMetrics { source, why: NO_SERIES.into() }, MAX_TRIES_WITHOUT_SERIES)
                }
            };
            let is_hopeless = !has_answered && !self.is_named && tries >= max_tries;
            if events.send(event).is_err() || is_hopeless {
                return;
            }
            let next = Duration::from_secs((clock.now() + SCRAPE_OFFSET).as_secs()) + SCRAPE_OFFSET;
            clock.sleep_until(Some(next)).await;
        }
    }

    async fn scrape_with_timeout(
        &self,
        server: &mut Option<Server>,
        url: &Url,
    ) -> Result<Reading, ScrapeError> {
        let scraped = tokio::time::timeout(SCRAPE_TIMEOUT, self.scrape(server, url)).await;
        scraped.unwrap_or_else(|_| Err(ScrapeError::Transient(no_answer())))
    }

    /// Scrapes once. An error never quotes the reply, which could be any page at all.
    async fn scrape(&self, server: &mut Option<Server>, url: &Url) -> Result<Reading, ScrapeError> {
        let server = match server {
            Some(server) => server,
            None => {
                let connected = Server::new(&self.plan, &self.endpoint, self.api_key.as_deref()).await;
                server.insert(
                    connected
                        .map_err(|setup_error| ScrapeError::Transient(setup_error.error.problem.cause))?,
                )
            }
        };
        let uri = server.uri_of(url).map_err(|error| ScrapeError::Permanent(error.problem.cause))?;
        let (head, body) = server
            .get(&uri)
            .await
            .map_err(|failure| ScrapeError::Transient(server.sanitize(&failure.message)))?;
        let reading = loadline_wire::metrics::read(&String::from_utf8_lossy(&body));
        match head.status.as_u16() {
            status @ (429 | 500 | 502..=504) => Err(ScrapeError::Transient(format!("HTTP {status}"))),
            501 => Err(ScrapeError::Permanent(
                "HTTP 501; llama.cpp and others need a flag such as --metrics".into(),
            )),
            status @ 300.. => Err(ScrapeError::Permanent(format!("HTTP {status}"))),
            _ if body.len() >= MAX_PAGE_BYTES => Err(ScrapeError::Permanent(TOO_LARGE.into())),
            _ if !reading.is_empty() => Ok(reading),
            _ if body.trim_ascii().first().is_none_or(|first| *first == b'#') => {
                Err(ScrapeError::NoSeriesYet)
            }
            _ => Err(ScrapeError::Permanent(NO_SERIES.into())),
        }
    }
}

/// Fetches one page of metrics, with no credentials but those in its URL. An error says why that failed.
pub async fn page_at(url: &MetricsUrl) -> Result<String, String> {
    let fetch = async {
        let server = Server::new(&Plan::default(), &url.0, None)
            .await
            .map_err(|setup_error| setup_error.error.problem.cause)?;
        let uri = server.uri_of(&url.url()).map_err(|error| error.problem.cause)?;
        let (head, body) = server.get(&uri).await.map_err(|failure| server.sanitize(&failure.message))?;
        match head.status.as_u16() {
            status @ 300.. => Err(format!("HTTP {status}")),
            _ if body.len() >= MAX_PAGE_BYTES => Err(TOO_LARGE.into()),
            _ => Ok(String::from_utf8_lossy(&body).into_owned()),
        }
    };
    tokio::time::timeout(SCRAPE_TIMEOUT, fetch).await.unwrap_or_else(|_| Err(no_answer()))
}

fn no_answer() -> String {
    format!("no answer within {} s", SCRAPE_TIMEOUT.as_secs())
}

/// The URL to try if `usual` has no metrics. TensorRT-LLM serves JSON at `/metrics`, and Prometheus text at
/// `/prometheus/metrics`.
fn tensorrt_url(usual: &Url) -> Option<Url> {
    let root = usual.path().strip_suffix("/metrics").filter(|root| !root.ends_with("/prometheus"))?;
    let mut url = usual.clone();
    url.set_path(&format!("{root}/prometheus/metrics"));
    Some(url)
}
