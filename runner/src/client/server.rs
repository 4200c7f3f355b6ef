//! The server under test: where it is, and what every request to it carries.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::{Method, Request, Uri};
use loadline_shared::endpoint::Endpoint;
use loadline_shared::plan::Plan;
use loadline_shared::text::excerpt;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use url::{Host, Position, Url};

use crate::exit::{Error, Result};

/// How long a server that has never answered gets to accept a connection.
pub const FIRST_CONTACT: Duration = Duration::from_secs(5);
const LONGEST_MESSAGE: usize = 400;
/// A shorter value would be blanked out wherever it happens to occur.
const SHORTEST_SECRET: usize = 6;

/// What a header's placeholders stand for.
#[derive(Debug, Clone, Copy)]
pub struct Label {
    pub traffic: u32,
    pub conversation: u64,
    pub request: u64,
}

#[derive(Debug)]
pub struct Server {
    pub(super) models_url: Url,
    /// `host:port`, for messages.
    pub(super) authority: String,
    pub(super) addresses: Vec<SocketAddr>,
    /// The first of them that took a connection.
    pub(super) reached: OnceLock<SocketAddr>,
    pub(super) tls: Arc<ClientConfig>,
    /// `None` for plain HTTP.
    pub(super) tls_name: Option<ServerName<'static>>,
    pub(super) headers: HeaderMap,
    pub(super) timeout: Duration,
    path: Uri,
    /// Headers with placeholders.
    templates: Vec<(HeaderName, String)>,
    /// Keeps one run's placeholders apart from another's.
    run_tag: u32,
    secrets: Vec<String>,
}

impl Server {
    pub async fn new(plan: &Plan, endpoint: &Endpoint, api_key: Option<&str>) -> Result<Self> {
        let url = endpoint.requests_url(plan.api());
        let host = match url.host() {
            Some(Host::Ipv6(address)) => address.to_string(),
            _ => url.host_str().unwrap_or_default().to_owned(),
        };
        let port = url.port_or_known_default().unwrap_or_default();
        let bad_url = |why: &dyn std::fmt::Display| {
            Error::bad_input(format!("the URL cannot be used: {why}"), "Check its spelling")
        };
        let tls_name = (url.scheme() == "https").then(|| ServerName::try_from(host.clone()));
        let tls_name = tls_name.transpose().map_err(|error| bad_url(&error))?;
        let headers = headers(plan, &url, api_key)?;
        let has_placeholder = |value: &&str| value.contains("{conversation}") || value.contains("{request}");
        let templates = headers.iter().filter_map(|(name, value)| {
            Some((name.clone(), str::from_utf8(value.as_bytes()).ok().filter(has_placeholder)?.to_owned()))
        });
        Ok(Self {
            models_url: endpoint.models_url(),
            authority: format!("{}:{port}", url.host_str().unwrap_or_default()),
            path: url[Position::BeforePath..Position::AfterQuery].parse().map_err(|error| bad_url(&error))?,
            addresses: resolve(&host, port).await?,
            reached: OnceLock::new(),
            tls: Arc::new(tls_config(tls_name.is_some())?),
            tls_name,
            templates: templates.collect(),
            headers,
            timeout: plan.target.timeout.0,
            run_tag: rand::random(),
            secrets: secrets(plan, api_key),
        })
    }

    pub(super) fn request(&self, body: Bytes, label: Label) -> Request<Full<Bytes>> {
        let mut request = Request::new(Full::new(body));
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.path.clone();
        *request.headers_mut() = self.headers.clone();
        for (name, template) in &self.templates {
            let value = template
                .replace(
                    "{conversation}",
                    &format!("{:08x}-{}-{}", self.run_tag, label.traffic, label.conversation),
                )
                .replace("{request}", &format!("{:08x}-{}", self.run_tag, label.request));
            let value = HeaderValue::try_from(value).expect("ids keep a valid header valid");
            request.headers_mut().insert(name, value);
        }
        request
    }

    /// The server's own words, fit to be kept: short, on one line, and without a credential that it echoed.
    pub(super) fn quote(&self, text: &str) -> String {
        let blanked =
            self.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[secret]"));
        excerpt(&blanked, LONGEST_MESSAGE)
    }
}

fn secrets(plan: &Plan, api_key: Option<&str>) -> Vec<String> {
    let (_, values) = plan.without_secrets();
    // A server echoes the token of `Bearer token` without its scheme.
    let tokens = values
        .iter()
        .map(|secret| secret.value.as_str())
        .chain(api_key)
        .filter_map(|value| value.split_whitespace().last());
    tokens.filter(|token| token.len() >= SHORTEST_SECRET).map(str::to_owned).collect()
}

fn headers(plan: &Plan, url: &Url, api_key: Option<&str>) -> Result<HeaderMap> {
    let bearer = api_key.map(|key| format!("Bearer {key}"));
    let ours = [
        ("host", &url[Position::BeforeHost..Position::AfterPort]),
        ("user-agent", concat!("loadline/", env!("CARGO_PKG_VERSION"))),
        ("content-type", "application/json"),
        ("accept", "*/*"),
    ];
    let theirs = plan.target.headers.iter().map(|(name, value)| (name.as_str(), value.0.as_str()));
    let mut headers = HeaderMap::new();
    for (name, value) in
        ours.into_iter().chain(bearer.as_deref().map(|key| ("authorization", key))).chain(theirs)
    {
        let name = HeaderName::try_from(name).map_err(|_| {
            Error::bad_input(
                "a header's name is not allowed",
                "Use letters, digits and hyphens, as in 'X-Name: value'",
            )
        })?;
        let value = HeaderValue::try_from(value).map_err(|_| {
            Error::bad_input(
                format!("the {name} header has a control character"),
                "Keep its value on one line",
            )
        })?;
        if [header::CONTENT_LENGTH, header::TRANSFER_ENCODING].contains(&name) {
            return Err(Error::bad_input(
                format!("the {name} header is set for each request"),
                "Leave it out",
            ));
        }
        headers
            .try_insert(name, value)
            .map_err(|_| Error::bad_input("there are too many headers", "Send fewer"))?;
    }
    Ok(headers)
}

async fn resolve(host: &str, port: u16) -> Result<Vec<SocketAddr>> {
    let why = match tokio::time::timeout(FIRST_CONTACT, tokio::net::lookup_host((host, port))).await {
        Ok(Ok(addresses)) => return Ok(addresses.collect()),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "the name server did not answer".into(),
    };
    Err(Error::could_not_measure(format!("cannot find the host {host}: {why}"), "Check the name in the URL"))
}

/// The system's roots are loaded only for HTTPS: that takes time, and a container may have none.
fn tls_config(is_https: bool) -> Result<ClientConfig> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds anywhere and in seconds")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.and_then(|builder| match is_https {
        true => builder.with_platform_verifier(),
        false => Ok(builder.with_root_certificates(RootCertStore::empty())),
    });
    builder.map(|builder| builder.with_no_client_auth()).map_err(|error| {
        let remedy = "Install the system's CA certificates, or name a file of them in SSL_CERT_FILE";
        Error::could_not_measure(format!("cannot set up TLS: {error}"), remedy)
    })
}
