//! The words for failed requests, and the remedy for each kind of failure.

use loadline_shared::base::format::count;
use loadline_shared::log::record::{ErrorKind, Failure};
use loadline_shared::log::warning::WarningText;
use loadline_shared::summary::Failures;

pub(super) const CONNECT: &str =
    "Check that the server is up, and that the URL has the right scheme, host and port.";

pub(super) fn text(Failures { count: failed, first }: &Failures) -> WarningText {
    let observation = format!(
        "{} failed ({}). The first error was: {}",
        count(*failed, "request"),
        first.kind,
        first.message
    );
    WarningText::new("failures", &observation, remedy(first))
}

/// What to do about a failure.
pub fn remedy(failure: &Failure) -> &'static str {
    match failure.kind {
        ErrorKind::Connect => CONNECT,
        ErrorKind::Timeout => {
            "The server is overloaded or stuck, or --timeout is too short for these replies."
        }
        ErrorKind::Overload => {
            "The server is overloaded, rate-limited, or down behind a proxy. If it is still loading its model, set --wait to a time such as 10m."
        }
        ErrorKind::Http => for_status(failure.status.unwrap_or_default()),
        ErrorKind::Stream => "The server reported an error in the middle of a reply. Check its log.",
        ErrorKind::Truncated => {
            "The reply stopped before its end. Look for a crash of the server, or a time-out in a proxy."
        }
        ErrorKind::Empty => {
            "The server answered without any output. Check --api, the model and any chat template. \
             If a chat model’s hidden reasoning used all the output tokens, raise --output-tokens."
        }
        ErrorKind::Malformed => {
            "The reply does not have the format of this API. Check the URL and --api, and if those are right, the server’s log."
        }
        ErrorKind::TooLarge => {
            "The server ignores the limit on a reply's length, or uses another API. Check the URL and --api, \
             and try with or without --use-max-completion-tokens."
        }
        ErrorKind::Client => {
            "This machine ran out of file descriptors, ports, memory or CPU. The server is not at fault. \
             Raise `ulimit -Hn` or net.ipv4.ip_local_port_range, or lower the load."
        }
    }
}

fn for_status(status: u16) -> &'static str {
    match status {
        300..=399 => {
            "A redirect is never followed, because that could send the API key to another host. Use the URL that it points to."
        }
        401 | 403 => "The API key is missing or wrong. Put the right key in LOADLINE_API_KEY.",
        404 | 405 | 501 => "Check the URL's path, --api and --model.",
        407 => "The proxy wants a login: write it as http://user:password@host:port in HTTP_PROXY.",
        502 | 504 => "A proxy could not reach the server, or gave up waiting for it.",
        500.. => "The server had an internal error. Check its log.",
        _ => {
            "Check that prompt and reply fit the model’s context. Then check --model, --api and --extra-body."
        }
    }
}
