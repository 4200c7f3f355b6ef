//! The proxy that the environment names, and tunnels through it.

use std::future::poll_fn;
use std::net::IpAddr;

use bytes::Bytes;
use http::header::{HOST, HeaderValue, PROXY_AUTHORIZATION};
use http::{Request, Uri};
use hyper_util::client::proxy::matcher::Matcher;

use super::connection::{Broken, Http1};
use super::route::{HostPort, Stream, Unreached};
use crate::exit::{Error, Result};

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
        // The matcher takes this to mean every name, and no address.
        let is_off = ["NO_PROXY", "no_proxy"]
            .iter()
            .any(|name| std::env::var(name).is_ok_and(|hosts| hosts.trim() == "*"));
        let Some(found) = Matcher::from_env().intercept(url).filter(|_| !is_off) else { return Ok(None) };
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

fn is_loopback(host: &str) -> bool {
    super::loopback(host).is_some() || host.parse().is_ok_and(|address: IpAddr| address.is_unspecified())
}
