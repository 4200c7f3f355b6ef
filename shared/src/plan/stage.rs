//! The stages of a request, by the names that servers and budgets give them.

/// The time from admission to the first token, as a budget calls it. Servers call it [`PREFILL`].
pub const EXECUTION: &str = "execution";
/// The processing of the prompt.
pub const PREFILL: &str = "prefill";
/// The generation of the tokens after the first.
pub const DECODE: &str = "decode";
/// The wait for a place in the server's batch.
pub const QUEUE: &str = "queue";
/// Prefill and decode together.
pub const INFERENCE: &str = "inference";
/// The work of a gateway in front of the server.
pub const GATEWAY: &str = "gateway";
/// The checking and tokenizing of a request.
pub const VALIDATION: &str = "validation";
/// The time from a chunk's arrival in a browser to its paint. A page measures it while it replays a request.
pub const RENDERING: &str = "rendering";
/// The part of TTFT that no known stage accounts for.
pub const UNEXPLAINED: &str = "unexplained";
/// The client's wait, from when a request falls due until it is written.
pub(crate) const DELAY: &str = "delay";

/// The most stages in one reply, in one class of one step, or in a budget.
pub const MAX_STAGES: usize = 32;
pub(crate) const MAX_NAME_BYTES: usize = 64;

/// Names of times that follow the first token, or that include other stages. Cloudflare adds the last two.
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
    /// Whose clock timed a stage.
    pub enum Side: "a side" {
        /// The server reported the time.
        Server = "server",
        /// loadline measured the time.
        Client = "client",
        /// The browser that shows the page measured the time.
        Browser = "browser",
    }
}

/// The known stages in the order in which a request meets them, each with where it begins and ends. The blank entry is
/// the place of all other stages.
const KNOWN_STAGES: [(&str, &str); 12] = [
    (DELAY, "Waiting to be sent"),
    ("network", "Travelling to the server"),
    (GATEWAY, "The gateway’s own work"),
    ("auth", "Checking access"),
    ("route", "Choosing a replica"),
    ("", ""),
    (VALIDATION, "Checking and tokenizing"),
    (QUEUE, "Waiting for a batch slot"),
    (EXECUTION, "Prefill, up to the first token"),
    ("delivery", "Delivering the first token"),
    (UNEXPLAINED, "TTFT minus the known stages"),
    (RENDERING, "From a chunk to its paint"),
];

/// A stage's name in lower case, or `None` unless the text is a short HTTP token.
pub fn name(text: &str) -> Option<String> {
    let text = text.trim();
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.!#$%&'*+^`~".contains(&byte));
    (is_plain && (1..=MAX_NAME_BYTES).contains(&text.len())).then(|| text.to_ascii_lowercase())
}

/// The name under which a budget knows a server's stage.
pub(crate) fn in_budget(name: &str) -> &str {
    if name == PREFILL { EXECUTION } else { name }
}

/// Whether a time of this name is a stage before the first token that overlaps no other stage.
pub fn precedes_first_token(name: &str) -> bool {
    !NOT_STAGES.contains(&name)
}

/// The position by which a stage is sorted.
pub fn place(name: &str) -> usize {
    let of = |name: &str| KNOWN_STAGES.iter().position(|known| known.0 == name);
    of(name).or(of("")).unwrap_or_default()
}

/// Where a known stage begins and ends, in words. It is empty for other stages.
pub fn boundary(name: &str) -> &'static str {
    KNOWN_STAGES[place(name)].1
}
