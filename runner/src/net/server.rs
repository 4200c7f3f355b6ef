//! The server under test: its route, and the URI and the headers of every request to it.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use bytes::Bytes;
use http::header::{CONTENT_TYPE, HOST, PROXY_AUTHORIZATION};
use http::response::Parts;
use http::{HeaderMap, Method, Request, Uri};
use loadline_shared::base::text::excerpt;
use loadline_shared::load::billing;
use loadline_shared::log::record::Failure;
use loadline_shared::plan::Plan;
use loadline_shared::plan::endpoint::{Api, Endpoint};
use url::{Position, Url};

use super::SetupError;
use super::connection::Connection;
use super::headers::{self, Headers, RequestLabel};
use super::protocol::Broken;
use super::route::Route;
use super::secrets::Secrets;
use crate::error::Error;

const MAX_MESSAGE_CHARS: usize = 400;
const MAX_RECORDED_HEADER_CHARS: usize = 100;
/// The size at which the body of a GET request is cut off.
pub(super) const MAX_PAGE_BYTES: usize = 16 << 20;

/// Everything that is needed to make a request to the server under test.
#[derive(Debug)]
pub struct Server {
    /// The server's name among several replicas.
    pub replica: Option<String>,
    pub(super) route: Route,
    pub api: Api,
    pub(super) timeout: Duration,
    pub(super) models_uri: Uri,
    pub(super) sends_ids: bool,
    /// The scheme and the host that precede the path in a request's URI. It is empty for direct HTTP/1.1.
    origin: String,
    requests_uri: Uri,
    recorded_headers: Vec<String>,
    /// The request headers, by class.
    headers: Vec<Headers>,
    secrets: Secrets,
}

impl Server {
    /// Builds the headers and the route. A route with TLS or a proxy is tested with one connection.
    pub async fn new(plan: &Plan, endpoint: &Endpoint, api_key: Option<&str>) -> Result<Self, SetupError> {
        let (api, url) = (plan.api(), endpoint.requests_url(plan.api()));
        let credentials = headers::credentials(api, endpoint, api_key);
        let headers = plan.classes.iter().map(|class| Headers::new(plan, class, endpoint, &credentials));
        let mut headers: Vec<Headers> = headers.collect::<Result<_, _>>()?;
        let route = Route::new(&plan.target, &uri(url.as_str())?).await?;
        route.check().await?;

        if let Some(credentials) = route.forwarding_proxy().and_then(|proxy| proxy.credentials.clone()) {
            headers
                .iter_mut()
                .for_each(|of_class| drop(of_class.fixed.insert(PROXY_AUTHORIZATION, credentials.clone())));
        }
        // HTTP/2 carries the host in the URI, and has no Host header.
        let hosts: Vec<_> = headers
            .iter_mut()
            .filter(|_| route.http2)
            .filter_map(|of_class| of_class.fixed.remove(HOST))
            .collect();
        if hosts.iter().any(|host| host != hosts[0]) {
            return Err(Error::bad_input(
                "with HTTP/2, all classes must have the same Host header",
                "Leave out --http2",
            )
            .into());
        }
        let host = hosts.first().and_then(|host| host.to_str().ok()).unwrap_or(endpoint.authority());
        let is_absolute = route.http2 || route.forwarding_proxy().is_some();
        let origin = if is_absolute { format!("{}://{host}", url.scheme()) } else { String::new() };

        let secrets = secrets_of(plan, &route, &credentials, api_key);
        let requests_uri = request_uri(&origin, &url)?;
        let models_uri = request_uri(&origin, &endpoint.models_url())?;
        Ok(Self {
            replica: None,
            route,
            api,
            timeout: plan.target.timeout.0,
            sends_ids: plan.target.request_ids,
            origin,
            recorded_headers: plan.target.recorded_headers().iter().map(ToString::to_string).collect(),
            models_uri,
            requests_uri,
            headers,
            secrets,
        })
    }

    /// The server at `endpoint`, and then each of the plan's other replicas. An error names its replica.
    pub async fn replicas(
        plan: &Plan,
        endpoint: &Endpoint,
        api_key: Option<&str>,
    ) -> Result<Vec<Self>, SetupError> {
        let endpoints = plan.target.replicas(endpoint);
        if let Some((provider, other)) = billing::provider_and_other(&endpoints) {
            let cause = format!(
                "{} is no replica of {provider}, and must not get its key",
                endpoints[other].authority()
            );
            return Err(
                Error::bad_input(cause, "Measure each in a run of its own, and compare the runs").into()
            );
        }
        let (mut names, mut servers) = (plan.target.replica_names().into_iter(), Vec::new());
        for endpoint in endpoints {
            let replica = names.next();
            let server = Self::new(plan, endpoint, api_key)
                .await
                .map_err(|error| error.in_replica(replica.as_deref()))?;
            servers.push(Self { replica, ..server });
        }
        Ok(servers)
    }

    /// Sentences about the route that the user should see before the run.
    pub fn notes(&self) -> Vec<String> {
        self.route.notes()
    }

    /// Opens one connection and closes it, without sending a request.
    pub async fn test_connection(&self) -> Result<(), SetupError> {
        self.route.test_connection().await
    }

    pub(super) fn request(&self, body: Bytes, label: RequestLabel) -> Request<Bytes> {
        let mut request = Request::new(body);
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.requests_uri.clone();
        *request.headers_mut() = self.headers[label.class].filled(label);
        request
    }

    /// The request URI for `url`, which must be on this server.
    pub(super) fn uri_of(&self, url: &Url) -> Result<Uri, Error> {
        request_uri(&self.origin, url)
    }

    /// Fetches a page on a new connection. The body is cut off at about `MAX_PAGE_BYTES`.
    pub(super) async fn get(&self, uri: &Uri) -> Result<(Parts, Vec<u8>), Failure> {
        let mut request = self.request(Bytes::new(), RequestLabel::OUTSIDE_THE_LOAD);
        *request.method_mut() = Method::GET;
        *request.uri_mut() = uri.clone();
        request.headers_mut().remove(CONTENT_TYPE);
        let mut connection = Connection::open(&self.route).await?;
        let read = async {
            let ((head, ()), mut body) = (connection.send(request).await?.into_parts(), Vec::new());
            let keep = |bytes: &[u8], _| {
                body.extend_from_slice(bytes);
                if body.len() < MAX_PAGE_BYTES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            };
            let _ = connection.read(keep).await?;
            Ok((head, body))
        };
        read.await.map_err(|broken: Broken| broken.unanswered(&self.route))
    }

    /// The headers of a reply that the plan asks to record.
    pub(super) fn headers_to_record(&self, headers: &HeaderMap) -> BTreeMap<String, String> {
        let value = |name: &String| {
            let value = self.sanitize(&String::from_utf8_lossy(headers.get(name)?.as_bytes()));
            Some((name.clone(), excerpt(&value, MAX_RECORDED_HEADER_CHARS)))
        };
        self.recorded_headers.iter().filter_map(value).collect()
    }

    /// Makes text from the server safe to save: short, on one line, and without any echoed credential.
    pub fn sanitize(&self, text: &str) -> String {
        // The first cut is generous, so that a secret which straddles the final cut is still recognised.
        excerpt(&self.secrets.blank(&excerpt(text, MAX_MESSAGE_CHARS * 8)), MAX_MESSAGE_CHARS)
    }

    /// A prompt or a reply without any credential that this server is sent.
    pub fn hide_secrets(&self, text: &str) -> String {
        self.secrets.blank_in_prose(text)
    }
}

/// Every credential that is sent to the server or to its proxy.
fn secrets_of(plan: &Plan, route: &Route, credentials: &[(&str, String)], api_key: Option<&str>) -> Secrets {
    let (_, withheld) = plan.without_secrets();
    let mut values: Vec<&str> = withheld.iter().map(|secret| secret.value.as_str()).collect();
    values.extend(credentials.iter().map(|(_, value)| value.as_str()));
    values.extend(route.proxy_credentials().and_then(|value| value.to_str().ok()));
    values.extend(api_key);
    let logins: Vec<String> = values.iter().filter_map(|value| login_in(value)).collect();
    Secrets::new(values.into_iter().chain(logins.iter().map(String::as_str)))
}

/// The URI with the path and the query of `url`, after `origin`.
fn request_uri(origin: &str, url: &Url) -> Result<Uri, Error> {
    uri(&format!("{origin}{}", &url[Position::BeforePath..]))
}

fn uri(text: &str) -> Result<Uri, Error> {
    text.parse()
        .map_err(|error| Error::bad_input(format!("the URL cannot be used: {error}"), "Check its spelling"))
}

/// The decoded `user:password` of a `Basic` header, which a server may echo in plain text.
fn login_in(header: &str) -> Option<String> {
    String::from_utf8(BASE64.decode(header.strip_prefix("Basic ")?).ok()?).ok()
}
