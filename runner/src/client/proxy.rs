//! The proxy that the environment names, and tunnels through it.

use std::future::poll_fn;
use std::io::Cursor;
use std::net::IpAddr;
use std::pin::pin;

use bytes::Bytes;
use http_body_util::Empty;
use hyper::client::conn::http1;
use hyper::header::{HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper::{Request, Uri};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, join, split};

use super::root_cause;
use super::route::{Place, Stream, Unreached};
use crate::exit::{Error, Result};

pub const REMEDY: &str = "Check HTTPS_PROXY and HTTP_PROXY, or add the server's host to NO_PROXY";

#[derive(Debug)]
pub struct Proxy {
    pub place: Place,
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
        let proxy = Self { place: Place::of(found.uri()), credentials: found.basic_auth().cloned() };
        if is_loopback(&Place::of(url).host) && !is_loopback(&proxy.place.host) {
            return Ok(None);
        }
        if found.uri().scheme_str().is_some_and(|scheme| scheme.starts_with("socks")) {
            let remedy = "Name an HTTP proxy in HTTPS_PROXY, or add the server's host to NO_PROXY";
            return Err(Error::bad_input("the environment names a SOCKS proxy, which is not spoken", remedy));
        }
        Ok(Some(proxy))
    }

    /// Turns a stream to the proxy into one to `server`.
    pub async fn tunnel(&self, stream: Stream, server: &Place) -> std::result::Result<Stream, Unreached> {
        let broke = |error: hyper::Error| Unreached::new(root_cause(&error), None);
        let mut request = Request::connect(server.to_string()).header(HOST, server.to_string());
        if let Some(credentials) = &self.credentials {
            request = request.header(PROXY_AUTHORIZATION, credentials);
        }
        let request = request.body(Empty::<Bytes>::new()).expect("the place comes from a valid URI");
        let (mut sender, mut connection) = http1::handshake(TokioIo::new(stream)).await.map_err(broke)?;
        let mut response = pin!(sender.send_request(request));
        let answered = tokio::select! {
            response = &mut response => Some(response),
            _ = poll_fn(|cx| connection.poll_without_shutdown(cx)) => None,
        };
        // Taking the connection apart also fails a request that it has left unanswered.
        let http1::Parts { io, read_buf, .. } = connection.into_parts();
        let response = match answered {
            Some(response) => response,
            None => response.await,
        };
        let status = response.map_err(broke)?.status();
        if !status.is_success() {
            // Its 5xx is about the server behind it, which may be starting.
            return Err(Unreached::new(
                format!("the proxy answered {status}"),
                (!status.is_server_error()).then_some(REMEDY),
            ));
        }
        // An HTTP/2 server speaks first, and its bytes may have come with the proxy's.
        let (reader, writer) = split(io.into_inner());
        Ok(Stream::Right(Box::new(join(Cursor::new(read_buf).chain(reader), writer))))
    }
}

fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host.parse().is_ok_and(|address: IpAddr| address.is_loopback() || address.is_unspecified())
}
