//! A server's errors, in all the shapes that servers give them.

use std::time::Duration;

use http::header::{DATE, LOCATION, RETRY_AFTER};
use http::response::Parts;
use http::{HeaderMap, StatusCode};
use loadline_shared::base::units::Span;
use loadline_shared::log::record::{ErrorKind, Failure};
use serde_json::Value;

use crate::json::Any;

const OVERLOAD_STATUSES: [u16; 3] = [429, 503, 529];
const OVERLOAD_CODES: [&str; 5] =
    ["overloaded", "rate_limit", "too_many_requests", "resource_exhausted", "service_unavailable"];
/// TGI gives every error in a stream one code, so only this message shows an overload.
const OVERLOAD_MESSAGE: &str = "Model is overloaded";

/// The failure that a reply with an error status stands for.
pub fn refusal(head: &Parts, body: &str) -> Failure {
    Refusal::new(head).explained_by(body)
}

/// The head of a reply whose status is not a success.
#[derive(Debug)]
pub struct Refusal {
    status: StatusCode,
    /// Where a redirect leads, without its query, which may hold a credential.
    target: Option<String>,
    retry_after: Option<Duration>,
}

impl Refusal {
    pub fn new(head: &Parts) -> Self {
        let target = head.headers.get(LOCATION).and_then(|url| url.to_str().ok()?.split('?').next());
        Self {
            status: head.status,
            target: target.filter(|_| head.status.is_redirection()).map(Into::into),
            retry_after: retry_after(&head.headers),
        }
    }

    pub fn explained_by(&self, body: &str) -> Failure {
        let status = self.status.as_u16();
        let head = format!("HTTP {status} {}", self.status.canonical_reason().unwrap_or_default());
        let (head, explanation) = (head.trim_end(), Explanation::new(body).message);
        let message = match &self.target {
            Some(target) => format!("{head}, to {target}"),
            None if explanation.trim().is_empty() => head.into(),
            None => format!("{head}: {explanation}"),
        };
        let kind = if OVERLOAD_STATUSES.contains(&status) { ErrorKind::Overload } else { ErrorKind::Http };
        Failure { kind, message, status: Some(status), retry_after: self.retry_after }
    }
}

/// How long the server asks the client to wait. A date counts from the reply's `Date` header, so that two machines'
/// clocks are never compared.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let number = |name: &str| text(name)?.parse::<f64>().ok().filter(|number| *number >= 0.0);
    let date = |name: &str| httpdate::parse_http_date(text(name)?).ok();
    let by_date = || {
        Some(
            date(RETRY_AFTER.as_str())?
                .duration_since(date(DATE.as_str())?)
                .unwrap_or_default()
                .as_secs_f64(),
        )
    };
    let seconds =
        number("retry-after-ms").map(|ms| ms / 1e3).or(number(RETRY_AFTER.as_str())).or_else(by_date)?;
    Some(Duration::from_secs_f64(seconds.min(Span::MAX.as_secs_f64())))
}

/// Fails if a message has an `error` field, or if its `type` or `object` (the two `kinds`) is `error`.
pub fn check(text: &str, error: Any<'_>, kinds: [Option<&str>; 2]) -> Result<(), Failure> {
    if error.is_filled() || kinds.contains(&Some("error")) { Err(in_body(text)) } else { Ok(()) }
}

/// The failure for an error message inside a reply whose status was a success.
pub fn in_body(text: &str) -> Failure {
    let Explanation { message, is_overload } = Explanation::new(text);
    let message =
        if message.is_empty() { "the server sent an error without a message".into() } else { message };
    Failure::new(if is_overload { ErrorKind::Overload } else { ErrorKind::Stream }, message)
}

/// The failure for an event without a type, in an API whose events all have one.
pub fn untyped(text: &str) -> Failure {
    match is_error(text) {
        true => in_body(text),
        false => Failure::new(
            ErrorKind::Malformed,
            format!("an event has no type, so it is of another API: {text}"),
        ),
    }
}

/// Whether a message that does not fit its API is plainly an error.
pub fn is_error(text: &str) -> bool {
    let json: Value = serde_json::from_str(text).unwrap_or_default();
    let has = |path: &str| json.pointer(path).is_some_and(|value| !value.is_null());
    has("/0/error")
        || has("/detail")
        || json["type"] == "error"
        || (json["message"].is_string() && has("/code"))
}

/// What the body of an error says.
struct Explanation {
    message: String,
    is_overload: bool,
}

impl Explanation {
    fn new(text: &str) -> Self {
        let json: Value = serde_json::from_str(text).unwrap_or_default();
        let outer = json.get(0).unwrap_or(&json);
        let field =
            |name: &str| [&outer["error"][name], &outer[name]].into_iter().find(|value| !value.is_null());
        let explanation =
            field("message").or(outer.get("error").filter(|error| error.is_string())).or(field("detail"));
        let mut message = explanation.map_or_else(|| title_of(text).unwrap_or(text).into(), to_text);
        if let Some(param) = field("param").and_then(Value::as_str).filter(|param| !message.contains(param)) {
            message = format!("{message} ({param})");
        }
        let codes = ["code", "type", "error_type", "status", "status_code", "http_status_code"];
        let means_overload = |code: String| {
            code.parse().is_ok_and(|status| OVERLOAD_STATUSES.contains(&status))
                || OVERLOAD_CODES.iter().any(|word| code.to_lowercase().replace(' ', "_").contains(word))
        };
        let is_overload = message == OVERLOAD_MESSAGE
            || codes.into_iter().filter_map(field).map(to_text).any(means_overload);
        Self { message, is_overload }
    }
}

/// The title of an HTML page, which is all that a proxy's error page has to say.
fn title_of(page: &str) -> Option<&str> {
    Some(page.split_once("<title>")?.1.split_once("</title>")?.0)
}

fn to_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}
