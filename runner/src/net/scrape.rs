//! Reading a server's Prometheus metrics, on a thread of its own. Nothing that happens here fails a run.

use std::sync::mpsc;
use std::time::Duration;

use futures_util::future::join_all;
use loadline_shared::log::event::Event;
use loadline_shared::log::metrics::Reading;
use loadline_shared::plan::Plan;
use loadline_shared::plan::endpoint::Endpoint;
use tokio::sync::oneshot;
use url::Url;

use super::Server;
use super::server::LARGEST_PAGE;
use crate::os::clock::RunClock;
use crate::os::runtime;

/// llama.cpp answers only between two passes, which on a CPU may be seconds apart.
const PATIENCE: Duration = Duration::from_secs(15);
/// Scrapes fall between the run's ticks, so that each of its seconds has one.
const PAST_THE_SECOND: Duration = Duration::from_millis(500);
/// How often a target that has never given its metrics is tried, if it gives no answer at all.
const MOST_TRIES: usize = 3;
/// The same, if it gives Prometheus text with none of our series.
const MOST_BLANK_TRIES: usize = 60;
const NO_SERIES: &str = "it has no series of vLLM, SGLang, llama.cpp, TGI, TensorRT-LLM, Dynamo or DCGM";

/// Its thread ends when it is dropped.
pub struct Scraper {
    events: mpsc::Receiver<Event>,
    _stop: oneshot::Sender<()>,
}

struct Source {
    number: u32,
    plan: Plan,
    endpoint: Endpoint,
    url: Url,
    api_key: Option<String>,
    /// The user named it, so it is tried to the end.
    is_named: bool,
}

enum Fault {
    /// Trying again would give the same.
    Lasting(String),
    Passing(String),
    /// An engine may have no row until its first request has ended.
    NoSeriesYet,
}

impl Scraper {
    /// `plan` has its secrets. They go only to the target's own scheme, host and port.
    pub fn start(
        plan: &Plan,
        target: &Endpoint,
        api_key: Option<&str>,
        clock: RunClock,
    ) -> std::io::Result<Self> {
        let own = |url: Url, is_named: bool| {
            let (plan, endpoint, api_key) = (plan.clone(), target.clone(), api_key.map(Into::into));
            Source { number: 0, plan, endpoint, url, api_key, is_named }
        };
        let named = plan.target.metrics_urls().iter().zip(0..).map(|(named, number)| {
            let source = Source { number, ..own(named.url(), true) };
            if source.url.origin() == target.models_url().origin() && named.0.login().is_none() {
                return source;
            }
            let mut bare = Plan::default();
            (bare.target.ca_cert, bare.target.insecure) = (plan.target.ca_cert.clone(), plan.target.insecure);
            Source { plan: bare, endpoint: named.0.clone(), api_key: None, ..source }
        });
        let mut sources: Vec<Source> = named.collect();
        if sources.is_empty() && plan.target.metrics {
            sources.push(own(target.metrics_url(), false));
        }
        let ((sender, events), (stop, stopped), runtime) =
            (mpsc::channel(), oneshot::channel(), runtime::one_thread()?);
        std::thread::Builder::new().name("metrics".into()).spawn(move || {
            let all = join_all(sources.iter().map(|source| source.follow(clock, &sender)));
            runtime.block_on(futures_util::future::select(all, stopped));
            runtime.shutdown_background();
        })?;
        Ok(Self { events, _stop: stop })
    }

    pub fn take_events(&self) -> Vec<Event> {
        self.events.try_iter().collect()
    }
}

impl Source {
    async fn follow(&self, clock: RunClock, events: &mpsc::Sender<Event>) {
        let (mut server, mut has_answered, source) = (None, false, self.number);
        let mut url = self.url.clone();
        for tries in 1.. {
            let mut scraped = self.scrape_in_time(&mut server, &url).await;
            if !has_answered
                && matches!(scraped, Err(Fault::Lasting(_)))
                && let Some(other) = tensorrt_url(&url)
                && let found @ (Ok(_) | Err(Fault::NoSeriesYet)) =
                    self.scrape_in_time(&mut server, &other).await
            {
                (url, scraped) = (other, found);
            }
            has_answered |= scraped.is_ok();
            let (event, most_tries) = match scraped {
                Ok(values) => (Event::Metrics { source, at: clock.now(), values }, 0),
                Err(Fault::Lasting(why)) => (Event::NoMetrics { source, why }, 1),
                Err(Fault::Passing(why)) => (Event::NoMetrics { source, why }, MOST_TRIES),
                Err(Fault::NoSeriesYet) => {
                    (Event::NoMetrics { source, why: NO_SERIES.into() }, MOST_BLANK_TRIES)
                }
            };
            let is_hopeless = !has_answered && !self.is_named && tries >= most_tries;
            if events.send(event).is_err() || is_hopeless {
                return;
            }
            let next = Duration::from_secs((clock.now() + PAST_THE_SECOND).as_secs()) + PAST_THE_SECOND;
            clock.sleep_until(Some(next)).await;
        }
    }

    async fn scrape_in_time(&self, server: &mut Option<Server>, url: &Url) -> Result<Reading, Fault> {
        let silence = |_| Err(Fault::Passing(format!("no answer within {} s", PATIENCE.as_secs())));
        tokio::time::timeout(PATIENCE, self.scrape(server, url)).await.unwrap_or_else(silence)
    }

    /// No fault quotes the reply, which may be any page at all.
    async fn scrape(&self, server: &mut Option<Server>, url: &Url) -> Result<Reading, Fault> {
        let server = match server {
            Some(server) => server,
            None => {
                let reached = Server::new(&self.plan, &self.endpoint, self.api_key.as_deref()).await;
                server.insert(reached.map_err(|obstacle| Fault::Passing(obstacle.error.problem.cause))?)
            }
        };
        let uri = server.uri_of(url).map_err(|error| Fault::Lasting(error.problem.cause))?;
        let (head, body) =
            server.get(&uri).await.map_err(|failure| Fault::Passing(server.quote(&failure.message)))?;
        let reading = loadline_wire::metrics::read(&String::from_utf8_lossy(&body));
        match head.status.as_u16() {
            status @ (429 | 500 | 502..=504) => Err(Fault::Passing(format!("HTTP {status}"))),
            501 => Err(Fault::Lasting("HTTP 501; llama.cpp and others need a flag such as --metrics".into())),
            status @ 300.. => Err(Fault::Lasting(format!("HTTP {status}"))),
            _ if body.len() >= LARGEST_PAGE => Err(Fault::Lasting("the page is over 16 MiB".into())),
            _ if !reading.is_empty() => Ok(reading),
            _ if body.trim_ascii().first().is_none_or(|first| *first == b'#') => Err(Fault::NoSeriesYet),
            _ => Err(Fault::Lasting(NO_SERIES.into())),
        }
    }
}

/// TensorRT-LLM has JSON at `/metrics`, and its Prometheus text at `/prometheus/metrics`.
fn tensorrt_url(usual: &Url) -> Option<Url> {
    let root = usual.path().strip_suffix("/metrics").filter(|root| !root.ends_with("/prometheus"))?;
    let mut url = usual.clone();
    url.set_path(&format!("{root}/prometheus/metrics"));
    Some(url)
}
