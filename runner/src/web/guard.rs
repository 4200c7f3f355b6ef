//! Access control. The app's shell and bundle need no token, but all data and all control do.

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

use super::{ApiError, ApiResult, App};
use crate::net::loopback;

/// The security headers of every response.
const SECURITY_HEADERS: [(HeaderName, &str); 5] = [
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

/// The tokens of this start of the app.
pub struct Guard {
    pub control_token: String,
    pub view_token: String,
    /// A single-use token for the browser that loadline opens. The control token is not passed there, because other
    /// users can read a browser's command line.
    pub ticket: String,
    is_ticket_spent: AtomicBool,
    is_loopback: bool,
}

/// What a token allows. Each variant includes the ones before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Permission {
    View,
    Control,
}

impl Guard {
    /// Makes new tokens, for a server that listens on `address`.
    pub fn new(address: IpAddr) -> Self {
        let token = || format!("{:032x}", rand::random::<u128>());
        Self {
            control_token: token(),
            view_token: token(),
            ticket: token(),
            is_ticket_spent: AtomicBool::new(false),
            is_loopback: address.is_loopback(),
        }
    }

    /// Exchanges the ticket for the control token.
    pub(super) fn redeem(&self, headers: &HeaderMap) -> ApiResult<String> {
        let is_good = presents(headers, &self.ticket) && !self.is_ticket_spent.swap(true, Ordering::Relaxed);
        is_good.then(|| self.control_token.clone()).ok_or_else(no_token)
    }

    /// What the request's bearer token allows, if it is valid.
    pub(super) fn permission(&self, headers: &HeaderMap) -> Option<Permission> {
        let tokens = [(&self.control_token, Permission::Control), (&self.view_token, Permission::View)];
        tokens.into_iter().find(|(token, _)| presents(headers, token)).map(|(_, permission)| permission)
    }

    /// Refuses a request that was made by another site's page.
    fn check_source(&self, headers: &HeaderMap) -> ApiResult<()> {
        let host = text(headers, header::HOST).unwrap_or_default();
        // This stops DNS rebinding: an attacker's name that resolves to 127.0.0.1 would make their page same-origin.
        if self.is_loopback && !names_loopback(host) {
            let remedy = "Open the app as localhost or 127.0.0.1, through an SSH tunnel if it is remote. Or start it with --host";
            return Err(ApiError::new(
                StatusCode::FORBIDDEN,
                "the Host header names another machine",
                remedy,
            ));
        }
        let is_same_origin = |origin: &HeaderValue| {
            ["http", "https"]
                .iter()
                .any(|scheme| origin.as_bytes().eq_ignore_ascii_case(format!("{scheme}://{host}").as_bytes()))
        };
        if !headers.get_all(header::ORIGIN).iter().all(is_same_origin) {
            let remedy = "Open the link that loadline printed";
            return Err(ApiError::new(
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

/// Compares in constant time, so that the timing does not reveal the token.
fn matches(given: Option<&str>, token: &str) -> bool {
    given.is_some_and(|given| token.as_bytes().ct_eq(given.trim().as_bytes()).into())
}

fn no_token() -> ApiError {
    let remedy = "Open the link that loadline printed in its terminal. The link changes each time that loadline starts";
    ApiError::new(StatusCode::UNAUTHORIZED, "this page has no valid token", remedy)
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// Whether a Host header names loopback. Any port is accepted, since a tunnel's port may differ from the server's.
fn names_loopback(host: &str) -> bool {
    !host.contains('@')
        && host.parse::<Authority>().is_ok_and(|authority| loopback(authority.host()).is_some())
}

/// Middleware for every route: refuses other sites' pages, and adds the security headers.
pub(super) async fn same_origin_only(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let mut response = match app.guard.check_source(request.headers()) {
        Ok(()) => next.run(request).await,
        Err(error) => error.into_response(),
    };
    for (name, value) in SECURITY_HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// Middleware for the routes that need a token.
pub(super) async fn require(
    State((app, needed)): State<(Arc<App>, Permission)>,
    request: Request,
    next: Next,
) -> ApiResult<Response> {
    match app.guard.permission(request.headers()) {
        Some(permission) if permission >= needed => Ok(next.run(request).await),
        Some(_) => Err(ApiError::new(
            StatusCode::FORBIDDEN,
            "this link is view-only",
            "Use the first link that loadline printed",
        )),
        None => Err(no_token()),
    }
}

/// Middleware for the WebSocket. A browser cannot set a header there, so the token is the URL's query. Only the view
/// token is accepted, because a proxy may log the query.
pub(super) async fn require_token_in_query(
    State(app): State<Arc<App>>,
    request: Request,
    next: Next,
) -> ApiResult<Response> {
    if matches(request.uri().query(), &app.guard.view_token) {
        Ok(next.run(request).await)
    } else {
        Err(no_token())
    }
}
