//! Who may do what. The page's shell needs no token; data and control do.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{self, HeaderMap, HeaderName, HeaderValue};
use axum::http::uri::Authority;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

use super::{Answer, App, Refusal};
use crate::net::loopback;

const SAFETY: [(HeaderName, &str); 5] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self' 'wasm-unsafe-eval'; style-src 'self'; img-src data:; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

pub struct Guard {
    control: String,
    view: String,
    /// For the browser that is opened: other users can read its command line.
    ticket: String,
    is_ticket_spent: AtomicBool,
    is_loopback: bool,
}

/// Later variants may do all that earlier ones may.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Right {
    View,
    Control,
}

impl Guard {
    /// With new tokens, for a server that listens on `address`.
    pub fn new(address: IpAddr) -> Self {
        let token = || format!("{:032x}", rand::random::<u128>());
        Self {
            control: token(),
            view: token(),
            ticket: token(),
            is_ticket_spent: AtomicBool::new(false),
            is_loopback: address.is_loopback(),
        }
    }

    pub fn control_token(&self) -> &str {
        &self.control
    }

    pub fn view_token(&self) -> &str {
        &self.view
    }

    /// It can be exchanged for the control token, once.
    pub fn ticket(&self) -> &str {
        &self.ticket
    }

    pub(super) fn redeem(&self, headers: &HeaderMap) -> Answer<String> {
        let is_good = presents(headers, &self.ticket) && !self.is_ticket_spent.swap(true, Ordering::Relaxed);
        is_good.then(|| self.control.clone()).ok_or_else(no_token)
    }

    pub(super) fn right(&self, headers: &HeaderMap) -> Option<Right> {
        let tokens = [(&self.control, Right::Control), (&self.view, Right::View)];
        tokens.into_iter().find(|(token, _)| presents(headers, token)).map(|(_, right)| right)
    }

    fn check_source(&self, headers: &HeaderMap) -> Answer<()> {
        let host = text(headers, header::HOST).unwrap_or_default();
        // A name that an attacker points at 127.0.0.1 would make their page this server's own.
        if self.is_loopback && !names_loopback(host) {
            let remedy =
                "Open it as localhost or 127.0.0.1, through a tunnel if need be, or start it with --host";
            return Err(Refusal::new(StatusCode::FORBIDDEN, "the Host header names another machine", remedy));
        }
        let is_own = |origin: &HeaderValue| {
            ["http", "https"]
                .iter()
                .any(|scheme| origin.as_bytes().eq_ignore_ascii_case(format!("{scheme}://{host}").as_bytes()))
        };
        if !headers.get_all(header::ORIGIN).iter().all(is_own) {
            let remedy = "Open the link that loadline printed";
            return Err(Refusal::new(
                StatusCode::FORBIDDEN,
                "the request comes from another site's page",
                remedy,
            ));
        }
        Ok(())
    }
}

fn presents(headers: &HeaderMap, token: &str) -> bool {
    matches(text(headers, header::AUTHORIZATION).and_then(|value| value.strip_prefix("Bearer ")), token)
}

fn matches(given: Option<&str>, token: &str) -> bool {
    given.is_some_and(|given| token.as_bytes().ct_eq(given.trim().as_bytes()).into())
}

fn no_token() -> Refusal {
    let remedy = "Open the link that loadline printed in its terminal; each start has a new one";
    Refusal::new(StatusCode::UNAUTHORIZED, "this page has no valid token", remedy)
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// At any port, since a tunnel's own may differ from the server's.
fn names_loopback(host: &str) -> bool {
    !host.contains('@')
        && host.parse::<Authority>().is_ok_and(|authority| loopback(authority.host()).is_some())
}

/// Around every route.
pub(super) async fn own_pages_only(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let mut response = match app.guard.check_source(request.headers()) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    for (name, value) in SAFETY {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// Around the routes that need a right.
pub(super) async fn demand(
    State((app, needed)): State<(Arc<App>, Right)>,
    request: Request,
    next: Next,
) -> Answer<Response> {
    match app.guard.right(request.headers()) {
        Some(right) if right >= needed => Ok(next.run(request).await),
        Some(_) => Err(Refusal::new(
            StatusCode::FORBIDDEN,
            "this link can only view",
            "Use the first link that loadline printed",
        )),
        None => Err(no_token()),
    }
}

/// Around the WebSocket, on which a browser can set no header. So the token is its query, and
/// since a proxy may log that, only the view-only token will do.
pub(super) async fn demand_in_query(
    State(app): State<Arc<App>>,
    request: Request,
    next: Next,
) -> Answer<Response> {
    if matches(request.uri().query(), &app.guard.view) {
        Ok(next.run(request).await)
    } else {
        Err(no_token())
    }
}
