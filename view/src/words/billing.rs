//! What a sweep of a server that may bill could spend, in words.

use loadline_shared::base::format::{about, number, per_second};
use loadline_shared::base::text::Invalid;
use loadline_shared::control::spending::Spending;
use loadline_shared::load::billing::Reason;

use super::sentence;
use loadline_shared::plan::endpoint::Api;

/// Where nothing bounds the rate, the estimate is for a server that takes this many requests a second.
const EXAMPLE_RPS: f64 = 100.0;
const MINUTE_S: f64 = 60.0;

/// The remedy for a sweep of such a server that has no limit.
pub(super) const SET_A_LIMIT: &str =
    "Set --max-total-tokens to a limit such as 2M, or to none to allow any amount";

/// Says why a server may bill, as a clause that can open a message.
pub fn may_bill(reason: Reason) -> String {
    let sign = match reason {
        Reason::Provider(provider) => &format!("the server is an API of {provider}"),
        Reason::RateLimits => "the server sends rate-limit headers",
        Reason::Reply => "the server’s reply has the headers of a rate limit or a hosted API",
        Reason::Key => "the server is given an API key",
    };
    format!("{sign}, so it may charge for tokens")
}

/// The error for a sweep that has no limit.
pub fn refusal(spending: &Spending, reason: Reason, api: Api) -> Invalid {
    if api.takes_audio() {
        return Invalid::new(
            format!("{}, and this sweep has no limit", may_bill(reason)),
            "Set --max-requests",
        );
    }
    Invalid::new(
        format!("{}, and this sweep has no limit. {}", may_bill(reason), estimate(spending)),
        SET_A_LIMIT,
    )
}

/// The note for a sweep that has a limit, but not on tokens.
pub fn notice(spending: &Spending, reason: Reason, api: Api) -> Option<String> {
    if spending.has_token_limit() || api.takes_audio() {
        return None;
    }
    let amount = match spending.max_total() {
        Some(most) => format!("Within its limits, this sweep could spend up to {} tokens", number(most)),
        None => format!("This sweep has no limit on its total tokens. {}", estimate(spending)),
    };
    Some(format!("{}\n{amount}.", sentence(&may_bill(reason))))
}

/// The tokens of a sweep that runs for as long as is usual, as a sentence without its full stop.
fn estimate(spending: &Spending) -> String {
    let (seconds, time) = (spending.expected_time.as_secs_f64(), about(spending.expected_time));
    match spending.max_within(seconds).zip(spending.max_within(MINUTE_S)) {
        Some((in_all, in_a_minute)) => format!(
            "It could spend up to {} tokens in a minute, and {} in its expected time of {time}",
            number(in_a_minute),
            number(in_all),
        ),
        None => format!(
            "It raises the load until the server saturates: at {} it would spend {} tokens a minute, or {} in its \
             expected time of {time}. A larger server would use more",
            per_second(EXAMPLE_RPS),
            number(EXAMPLE_RPS * MINUTE_S * spending.mean_tokens),
            number(EXAMPLE_RPS * seconds * spending.mean_tokens),
        ),
    }
}
