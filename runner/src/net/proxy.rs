//! The proxy that the environment names, and tunnels through it.

use std::future::poll_fn;
use std::net::IpAddr;

use bytes::Bytes;
use http::header::{HOST, HeaderValue, PROXY_AUTHORIZATION};
use http::{Request, Uri};
use hyper_util::client::proxy::matcher::Matcher;
use url::Url;

use super::protocol::{Broken, Http1};
use super::transport::{HostPort, Stream, Unreached};
use crate::error::{Error, Result};

pub const REMEDY: &str = "Check HTTPS_PROXY and HTTP_PROXY, or add the server's host to NO_PROXY";

#[derive(Debug)]
pub struct Proxy {
    pub address: HostPort,
    /// The value of `Proxy-Authorization`.
    pub credentials: Option<HeaderValue>,
}

impl Proxy {
    /// As curl chooses it, but that a proxy on another machine is never asked for this one's own ports.
    pub fn for_server(url: &Uri) -> Result<Option<Self>> {
        let exceptions = variable("no_proxy")
            .map(|(_, hosts)| hosts.replace(char::is_whitespace, ","))
            .unwrap_or_default();
        let own = format!("{}_proxy", url.scheme_str().unwrap_or("http"));
        let Some((name, value)) = variable(&own).or_else(|| variable("all_proxy")) else { return Ok(None) };
        // The matcher takes `*` to mean every name, and no address.
        if exceptions.split(',').any(|host| host == "*") {
            return Ok(None);
        }
        let through = |proxy: &str| Matcher::builder().all(proxy).no(&exceptions).build().intercept(url);
        // The matcher gives no proxy both for an exception and for a value that it cannot read.
        if through("http://any").is_none() {
            return Ok(None);
        }
        let with_scheme = if value.contains("://") { value } else { format!("http://{value}") };
        let Some(found) = Url::parse(&with_scheme).ok().and_then(|proxy| through(proxy.as_str())) else {
            // The value is not quoted, since it may hold a password.
            let remedy = "Write it as http://host:port or http://user:password@host:port, with any special \
                character of the password percent-encoded; or add the server's host to NO_PROXY";
            return Err(Error::bad_input(format!("{name} is not the URL of a proxy"), remedy));
        };
        let proxy = Self { address: HostPort::of(found.uri()), credentials: found.basic_auth().cloned() };
        if is_loopback(&HostPort::of(url).host) && !is_loopback(&proxy.address.host) {
            return Ok(None);
        }
        if found.uri().scheme_str().is_some_and(|scheme| scheme.starts_with("socks")) {
            let remedy = "Name an HTTP proxy in HTTPS_PROXY, or add the server's host to NO_PROXY";
            return Err(Error::bad_input("the environment names a SOCKS proxy, which is not spoken", remedy));
        }
        Ok(Some(proxy))
    }

    /// Turns a stream to the proxy into one to `server`.
    pub async fn tunnel(&self, stream: Stream, server: &HostPort) -> std::result::Result<Stream, Unreached> {
        let broke = |broken: Broken| Unreached::new(broken.why, None);
        let mut request = Request::connect(server.to_string()).header(HOST, server.to_string());
        if let Some(credentials) = &self.credentials {
            request = request.header(PROXY_AUTHORIZATION, credentials);
        }
        let request = request.body(()).expect("the address comes from a valid URI");
        let mut protocol = Http1::new(stream);
        let mut awaited = Some(protocol.send(request, Bytes::new()).map_err(broke)?);
        let status = poll_fn(|cx| protocol.poll_head(cx, &mut awaited)).await.map_err(broke)?.status();
        if !status.is_success() {
            // Its 5xx is about the server behind it, which may be starting.
            return Err(Unreached::new(
                format!("the proxy answered {status}"),
                (!status.is_server_error()).then_some(REMEDY),
            ));
        }
        Ok(protocol.into_tunnel())
    }
}

/// The name and the value of a variable, in lower case or else in upper case. A blank one counts as unset.
fn variable(lower_case: &str) -> Option<(String, String)> {
    [lower_case.to_owned(), lower_case.to_uppercase()].into_iter().find_map(|name| {
        let value = std::env::var_os(&name)?.to_string_lossy().trim().to_owned();
        (!value.is_empty()).then_some((name, value))
    })
}

fn is_loopback(host: &str) -> bool {
    super::loopback(host).is_some() || host.parse().is_ok_and(|address: IpAddr| address.is_unspecified())
}
