//! The server under test: where it is, and what every request to it carries.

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
use loadline_shared::log::record::Failure;
use loadline_shared::plan::Plan;
use loadline_shared::plan::endpoint::{Api, Endpoint};
use url::{Position, Url};

use super::Obstacle;
use super::connection::Connection;
use super::headers::{self, Headers, Label};
use super::protocol::Broken;
use super::route::Route;
use super::secrets::Secrets;
use crate::error::Error;

const LONGEST_MESSAGE: usize = 400;
const LONGEST_RECORDED: usize = 100;
pub(super) const LARGEST_PAGE: usize = 16 << 20;

#[derive(Debug)]
pub struct Server {
    pub(super) route: Route,
    pub(super) api: Api,
    pub(super) timeout: Duration,
    pub(super) models_uri: Uri,
    pub(super) sends_ids: bool,
    /// What stands before the path in a request's first line.
    origin: String,
    requests_uri: Uri,
    recorded_headers: Vec<String>,
    /// For each class.
    headers: Vec<Headers>,
    secrets: Secrets,
}

impl Server {
    pub async fn new(plan: &Plan, endpoint: &Endpoint, api_key: Option<&str>) -> Result<Self, Obstacle> {
        let (api, url) = (plan.api(), endpoint.requests_url(plan.api()));
        let credentials = headers::credentials(api, endpoint, api_key);
        let headers = plan.classes.iter().map(|class| Headers::new(plan, class, endpoint, &credentials));
        let mut headers: Vec<Headers> = headers.collect::<Result<_, _>>()?;
        let route = Route::new(&plan.target, &uri(url.as_str())?).await?;
        route.check().await?;

        if let Some(credentials) = route.relay().and_then(|proxy| proxy.credentials.clone()) {
            headers
                .iter_mut()
                .for_each(|own| drop(own.fixed.insert(PROXY_AUTHORIZATION, credentials.clone())));
        }
        // HTTP/2 has the host in the URI alone.
        let hosts: Vec<_> =
            headers.iter_mut().filter(|_| route.http2).filter_map(|own| own.fixed.remove(HOST)).collect();
        if hosts.iter().any(|host| host != hosts[0]) {
            return Err(Error::bad_input(
                "with HTTP/2, all classes must have the same Host header",
                "Leave out --http2",
            )
            .into());
        }
        let host = hosts.first().and_then(|host| host.to_str().ok()).unwrap_or(endpoint.authority());
        let is_absolute = route.http2 || route.relay().is_some();
        let origin = if is_absolute { format!("{}://{host}", url.scheme()) } else { String::new() };

        let (_, withheld) = plan.without_secrets();
        let proxy = route.proxy_credentials().and_then(|value| value.to_str().ok());
        let values = withheld.iter().map(|secret| secret.value.as_str());
        let values: Vec<&str> = values
            .chain(credentials.iter().map(|(_, value)| value.as_str()))
            .chain(proxy)
            .chain(api_key)
            .collect();
        let logins: Vec<String> = values.iter().filter_map(|value| login_in(value)).collect();
        let secrets = Secrets::new(values.into_iter().chain(logins.iter().map(String::as_str)));
        let (requests_uri, models_uri) = (within(&origin, &url)?, within(&origin, &endpoint.models_url())?);
        Ok(Self {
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

    /// What a user should know of the way to it.
    pub fn notes(&self) -> Vec<String> {
        self.route.notes()
    }

    /// Makes one connection, and sends no request.
    pub async fn touch(&self) -> Result<(), Obstacle> {
        self.route.touch().await
    }

    pub(super) fn request(&self, body: Bytes, label: Label) -> Request<Bytes> {
        let mut request = Request::new(body);
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.requests_uri.clone();
        *request.headers_mut() = self.headers[label.class].filled(label);
        request
    }

    /// `url` must be on this server.
    pub(super) fn uri_of(&self, url: &Url) -> Result<Uri, Error> {
        within(&self.origin, url)
    }

    /// A page, on a connection of its own. It is cut off past about `LARGEST_PAGE`.
    pub(super) async fn get(&self, uri: &Uri) -> Result<(Parts, Vec<u8>), Failure> {
        let mut request = self.request(Bytes::new(), Label::BEFORE_THE_RUN);
        *request.method_mut() = Method::GET;
        *request.uri_mut() = uri.clone();
        request.headers_mut().remove(CONTENT_TYPE);
        let mut connection = Connection::open(&self.route).await?;
        let read = async {
            let ((head, ()), mut all) = (connection.send(request).await?.into_parts(), Vec::new());
            let keep = |bytes: &[u8], _| {
                all.extend_from_slice(bytes);
                if all.len() < LARGEST_PAGE { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            };
            let _ = connection.read(keep).await?;
            Ok((head, all))
        };
        read.await.map_err(|broken: Broken| broken.unanswered(&self.route))
    }

    /// Those of a reply's headers that the plan asks for.
    pub(super) fn recorded(&self, headers: &HeaderMap) -> BTreeMap<String, String> {
        let value = |name: &String| {
            let value = self.quote(&String::from_utf8_lossy(headers.get(name)?.as_bytes()));
            Some((name.clone(), excerpt(&value, LONGEST_RECORDED)))
        };
        self.recorded_headers.iter().filter_map(value).collect()
    }

    /// The server's own words, fit to be kept: short, on one line, and without a credential that it echoed.
    pub fn quote(&self, text: &str) -> String {
        // The margin lets a secret be known for one where the cut falls within it.
        excerpt(&self.secrets.blank(&excerpt(text, LONGEST_MESSAGE * 8)), LONGEST_MESSAGE)
    }
}

fn within(origin: &str, url: &Url) -> Result<Uri, Error> {
    uri(&format!("{origin}{}", &url[Position::BeforePath..]))
}

fn uri(text: &str) -> Result<Uri, Error> {
    text.parse()
        .map_err(|error| Error::bad_input(format!("the URL cannot be used: {error}"), "Check its spelling"))
}

/// The `user:password` of `Basic …`, which a server may echo as it is.
fn login_in(header: &str) -> Option<String> {
    String::from_utf8(BASE64.decode(header.strip_prefix("Basic ")?).ok()?).ok()
}
