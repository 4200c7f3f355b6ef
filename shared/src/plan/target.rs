//! The server to measure, and how it is spoken to.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::endpoint::{Address, Api, Endpoint, MetricsUrl};
use super::values::{HeaderName, Text};
use crate::base::text::{Invalid, List, some_number};
use crate::base::units::Span;

const DEFAULT_TIMEOUT: Span = Span(Duration::from_secs(600));

/// The server to measure, and how it is spoken to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Target {
    /// The server's URL, such as `localhost:8000`, or `sim` for the simulated server.
    pub url: Option<Address>,
    /// The URLs of further replicas. The load is spread evenly over `url` and these.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_replicas: Vec<Address>,
    /// The model. The default is the one that the server lists.
    pub model: Option<String>,
    /// The model's tokenizer: a file, a folder, or a name on the Hugging Face hub.
    pub tokenizer: Option<String>,
    /// The API. The default is the one that the URL names, or else `chat`.
    pub api: Option<Api>,
    /// Whether replies are streamed. A reply that is not streamed has no TTFT or TPOT.
    pub stream: bool,
    /// Whether the server is asked to go on to the full length of each reply.
    pub ignore_eos: bool,
    /// Whether `stream_options` is sent, which asks a stream for its token counts.
    pub stream_options: bool,
    /// Whether a chat reply's length is sent as `max_completion_tokens`, and not as `max_tokens`.
    pub use_max_completion_tokens: bool,
    /// Whether the documents to rerank are sent as `texts`, which TEI wants, and not as `documents`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub use_texts: bool,
    /// Whether requests of the Messages API mark what later requests will repeat, so that Anthropic caches it.
    pub cache_marks: bool,
    /// Whether a trial request is sent first.
    pub probe: bool,
    /// How long to wait for a server that is not ready.
    pub wait: Option<Span>,
    /// The longest that a whole request may take, in each attempt.
    pub timeout: Span,
    /// How many times a refused or failed request is sent again.
    #[serde(deserialize_with = "some_number")]
    pub retries: Option<u32>,
    /// The wait before a first retry.
    pub backoff: Option<Span>,
    /// Whether the waits before retries are randomised.
    pub retry_jitter: bool,
    /// Whether `traceparent` and `x-request-id` are sent.
    pub request_ids: bool,
    /// The reply headers by which the figures are split.
    pub record_header: Option<List<HeaderName>>,
    /// Whether the server's metrics are read.
    pub metrics: bool,
    /// Where metrics are read, instead of the target’s `/metrics`.
    pub metrics_url: Option<List<MetricsUrl>>,
    /// Whether to speak HTTP/2.
    pub http2: bool,
    /// The path of a file of certificates to trust in addition to the system's.
    pub ca_cert: Option<String>,
    /// Whether any certificate is accepted.
    pub insecure: bool,
    /// Headers to send with each request. `{conversation}` and `{request}` become unique ids.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, Text>,
}

impl Default for Target {
    fn default() -> Self {
        Self {
            url: None,
            other_replicas: Vec::new(),
            model: None,
            tokenizer: None,
            api: None,
            stream: true,
            ignore_eos: true,
            stream_options: true,
            use_max_completion_tokens: false,
            use_texts: false,
            cache_marks: true,
            probe: true,
            wait: None,
            timeout: DEFAULT_TIMEOUT,
            retries: None,
            backoff: None,
            retry_jitter: true,
            request_ids: true,
            record_header: None,
            metrics: true,
            metrics_url: None,
            http2: false,
            ca_cert: None,
            insecure: false,
            headers: BTreeMap::new(),
        }
    }
}

impl Target {
    /// The server's address, or the error for a plan that names no server.
    pub fn address(&self) -> Result<&Address, Invalid> {
        self.url.as_ref().ok_or_else(|| {
            let remedy =
                "Name a server, such as localhost:8000, or sim; or set url under [target] in the plan";
            Invalid::new("no server was given", remedy)
        })
    }

    /// The API that was chosen, or else the one that the URL names, or else the chat API.
    pub fn api(&self) -> Api {
        self.api.or_else(|| self.endpoint()?.api()).unwrap_or_default()
    }

    /// The URL, unless the target is the simulated server.
    pub fn endpoint(&self) -> Option<&Endpoint> {
        self.url.as_ref()?.endpoint()
    }

    /// The URL of each replica. The `first` is given, because the simulated server has a URL only once it runs.
    pub fn replicas<'a>(&'a self, first: impl Into<Option<&'a Endpoint>>) -> Vec<&'a Endpoint> {
        first.into().into_iter().chain(self.other_replicas.iter().filter_map(Address::endpoint)).collect()
    }

    /// The name of each replica: its host and port, and its number if another has the same. It is empty if the target
    /// is a single server.
    pub fn replica_names(&self) -> Vec<String> {
        let first = self.endpoint().filter(|_| !self.other_replicas.is_empty());
        let hosts: Vec<&str> = self.replicas(first).into_iter().map(Endpoint::authority).collect();
        let name = |(host, number): (&&str, u32)| match hosts.iter().filter(|other| *other == host).count() {
            1 => (*host).to_owned(),
            _ => format!("{host} #{number}"),
        };
        hosts.iter().zip(1..).map(name).collect()
    }

    /// What tells this server from others: its scheme, host and port, or `sim`.
    pub(super) fn server(&self) -> Option<String> {
        self.url.as_ref().map(|address| address.origin().unwrap_or_else(|| Address::Sim.to_string()))
    }

    /// The reply headers by which the figures are split.
    pub fn recorded_headers(&self) -> &[HeaderName] {
        self.record_header.as_ref().map_or(&[], |list| &list.0)
    }

    /// The metrics URLs that the user named.
    pub fn metrics_urls(&self) -> &[MetricsUrl] {
        self.metrics_url.as_ref().map_or(&[], |list| &list.0)
    }
}
