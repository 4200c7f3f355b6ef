//! Finds the HTTP proxy that the environment names, and opens tunnels through it.

use std::future::poll_fn;
use std::net::IpAddr;

use bytes::Bytes;
use http::header::{HOST, HeaderValue, PROXY_AUTHORIZATION};
use http::{Request, Uri};
use hyper_util::client::proxy::matcher::Matcher;
use url::Url;

use super::protocol::{Broken, Http1};
use super::transport::{ConnectError, HostPort, Stream};
use crate::error::{Error, Result};

pub const REMEDY: &str = "Check HTTPS_PROXY and HTTP_PROXY, or add the server's host to NO_PROXY";

#[derive(Debug)]
pub struct Proxy {
    pub address: HostPort,
    /// The value of `Proxy-Authorization`.
    pub credentials: Option<HeaderValue>,
}

impl Proxy {
    /// The proxy for `url`, chosen as curl would, except that a loopback URL never goes through a remote proxy.
    pub fn for_server(url: &Uri) -> Result<Option<Self>> {
        let no_proxy = variable("no_proxy")
            .map(|(_, hosts)| hosts.replace(char::is_whitespace, ","))
            .unwrap_or_default();
        let scheme_variable = format!("{}_proxy", url.scheme_str().unwrap_or("http"));
        let Some((name, value)) = variable(&scheme_variable).or_else(|| variable("all_proxy")) else {
            return Ok(None);
        };
        // The matcher applies `*` only to host names, but it must apply to IP addresses too.
        if no_proxy.split(',').any(|host| host == "*") {
            return Ok(None);
        }
        let through = |proxy: &str| Matcher::builder().all(proxy).no(&no_proxy).build().intercept(url);
        // The matcher returns `None` both for a host in NO_PROXY and for a malformed proxy. A valid placeholder tells
        // the two cases apart.
        if through("http://any").is_none() {
            return Ok(None);
        }
        let with_scheme = if value.contains("://") { value } else { format!("http://{value}") };
        let Some(matched) = Url::parse(&with_scheme).ok().and_then(|proxy| through(proxy.as_str())) else {
            // The value is not quoted, since it may hold a password.
            let remedy = "Write it as http://host:port or http://user:password@host:port, with any special \
                character of the password percent-encoded; or add the server's host to NO_PROXY";
            return Err(Error::bad_input(format!("{name} is not the URL of a proxy"), remedy));
        };
        let proxy = Self { address: HostPort::of(matched.uri()), credentials: matched.basic_auth().cloned() };
        if is_loopback(&HostPort::of(url).host) && !is_loopback(&proxy.address.host) {
            return Ok(None);
        }
        if matched.uri().scheme_str().is_some_and(|scheme| scheme.starts_with("socks")) {
            let remedy = "Name an HTTP proxy in HTTPS_PROXY, or add the server's host to NO_PROXY";
            return Err(Error::bad_input(
                "the environment names a SOCKS proxy, which loadline does not support",
                remedy,
            ));
        }
        Ok(Some(proxy))
    }

    /// Sends CONNECT on a stream to the proxy, and returns the resulting stream to `server`.
    pub async fn tunnel(&self, stream: Stream, server: &HostPort) -> Result<Stream, ConnectError> {
        let connect_error = |broken: Broken| ConnectError::new(broken.reason, None);
        let mut request = Request::connect(server.to_string()).header(HOST, server.to_string());
        if let Some(credentials) = &self.credentials {
            request = request.header(PROXY_AUTHORIZATION, credentials);
        }
        let request = request.body(()).expect("the address comes from a valid URI");
        let mut protocol = Http1::new(stream);
        let mut pending_reply = Some(protocol.send(request, Bytes::new()).map_err(connect_error)?);
        let status =
            poll_fn(|cx| protocol.poll_head(cx, &mut pending_reply)).await.map_err(connect_error)?.status();
        if !status.is_success() {
            // A 5xx status is about the server behind the proxy, which may still be starting, so it gets no remedy.
            return Err(ConnectError::new(
                format!("the proxy answered {status}"),
                (!status.is_server_error()).then_some(REMEDY),
            ));
        }
        Ok(protocol.into_tunnel())
    }
}

/// The name and the value of an environment variable, tried in lower case and then in upper case. A blank value counts
/// as unset.
fn variable(lower_case: &str) -> Option<(String, String)> {
    [lower_case.to_owned(), lower_case.to_uppercase()].into_iter().find_map(|name| {
        let value = std::env::var_os(&name)?.to_string_lossy().trim().to_owned();
        (!value.is_empty()).then_some((name, value))
    })
}

fn is_loopback(host: &str) -> bool {
    super::loopback(host).is_some() || host.parse().is_ok_and(|address: IpAddr| address.is_unspecified())
}
