//! The words for failed requests, and the remedy for each kind of failure.

use loadline_shared::base::format::count;
use loadline_shared::log::record::{ErrorKind, Failure};
use loadline_shared::log::warning::WarningText;
use loadline_shared::summary::Failures;

pub(super) const CONNECT: &str = "Check that the server is up, and the URL's scheme, host and port.";

pub(super) fn text(Failures { count: failed, first }: &Failures) -> WarningText {
    let observation =
        format!("{} failed ({}), such as: {}", count(*failed, "request"), first.kind, first.message);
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
            "The server is past its capacity or a rate limit, is down behind a proxy, or is still loading, which --wait allows for."
        }
        ErrorKind::Http => for_status(failure.status.unwrap_or_default()),
        ErrorKind::Stream => "The server gave up in mid-reply; its log should say why.",
        ErrorKind::Truncated => "The reply broke off; look for a crash, or for a proxy's time-out.",
        ErrorKind::Empty => {
            "The server answered without any output; check --api, the model and its chat template. \
             If hidden reasoning took the whole limit, raise --output-tokens."
        }
        ErrorKind::Malformed => "The reply is not what this API sends; check the URL and --api.",
        ErrorKind::TooLarge => {
            "The server ignores the limit on a reply's length, or this is not its API. Check the URL and --api, \
             and try with or without --use-max-completion-tokens."
        }
        ErrorKind::Client => {
            "This machine ran out of descriptors, ports, memory or CPU, which says nothing about the server. \
             Raise `ulimit -Hn` or net.ipv4.ip_local_port_range, or lower the load."
        }
    }
}

fn for_status(status: u16) -> &'static str {
    match status {
        300..=399 => {
            "A redirect is never followed, since it could carry off the key. Give the URL that it leads to."
        }
        401 | 403 => {
            "The key is missing or wrong. Put the server's in LOADLINE_API_KEY, or name its variable with --api-key-env."
        }
        404 | 405 | 501 => "Check the URL's path, --api and --model.",
        407 => "The proxy wants a login: write it as http://user:password@host:port in HTTP_PROXY.",
        502 | 504 => "A proxy could not reach the server, or gave up waiting for it.",
        500.. => "The server failed; its log should say why.",
        _ => "Check the lengths against the model's context, and --model, --api and --extra-body.",
    }
}
