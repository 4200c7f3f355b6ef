//! The stages of a request, by the names that servers and budgets give them.

/// Servers call it [`PREFILL`].
pub const EXECUTION: &str = "execution";
pub const PREFILL: &str = "prefill";
pub const DECODE: &str = "decode";
pub const QUEUE: &str = "queue";
/// Prefill and decode together.
pub const INFERENCE: &str = "inference";
pub const GATEWAY: &str = "gateway";
pub const VALIDATION: &str = "validation";
pub const UNEXPLAINED: &str = "unexplained";
pub(crate) const DELAY: &str = "delay";

/// Of one reply, of one class in one step, and of a budget.
pub const MAX_STAGES: usize = 32;
pub(crate) const MAX_NAME_BYTES: usize = 64;

/// Times that follow the first token, or that hold other stages. Cloudflare adds the last two.
const NOT_STAGES: [&str; 11] = [
    DECODE,
    INFERENCE,
    "total",
    "e2e",
    "e2el",
    "ttft",
    "tpot",
    "itl",
    UNEXPLAINED,
    "cfrequestduration",
    "cforigin",
];

keywords! {
    /// Whose clock timed something.
    pub enum Side: "a side" {
        Server = "server",
        Client = "client",
    }
}

/// In the order in which a request meets them, each with its boundary. Any other lies at the blank.
const KNOWN: [(&str, &str); 11] = [
    (DELAY, "Due to written"),
    ("network", "Written to arrival"),
    (GATEWAY, "The gateway’s own work"),
    ("auth", "Arrival to access granted"),
    ("route", "Access to replica chosen"),
    ("", ""),
    (VALIDATION, "Checking and tokenizing"),
    (QUEUE, "Waiting for a batch slot"),
    (EXECUTION, "Admission to first token"),
    ("delivery", "First token made to received"),
    (UNEXPLAINED, "TTFT less its known stages"),
];

/// A name as it is kept, in lower case; `None` unless it is a short token of HTTP's.
pub fn name(text: &str) -> Option<String> {
    let text = text.trim();
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.!#$%&'*+^`~".contains(&byte));
    (is_plain && (1..=MAX_NAME_BYTES).contains(&text.len())).then(|| text.to_ascii_lowercase())
}

/// The name under which a budget knows a server's stage.
pub(crate) fn in_budget(name: &str) -> &str {
    if name == PREFILL { EXECUTION } else { name }
}

/// Whether it is a part of the time to the first token that no other stage holds.
pub fn precedes_first_token(name: &str) -> bool {
    !NOT_STAGES.contains(&name)
}

pub fn place(name: &str) -> usize {
    let of = |name: &str| KNOWN.iter().position(|known| known.0 == name);
    of(name).or(of("")).unwrap_or_default()
}

pub fn boundary(name: &str) -> &'static str {
    KNOWN[place(name)].1
}
