//! A request for tokens, and the times of its life.

/// A duration in nanoseconds, or a time in nanoseconds since the Unix epoch.
pub type Nanos = u64;

pub const NANOS_PER_MS: f64 = 1e6;

pub fn to_ms(duration: Nanos) -> f64 {
    duration as f64 / NANOS_PER_MS
}

/// What the client asked for.
#[derive(Clone, Copy, Default)]
pub struct Params {
    /// True for the chat API, and false for the completions API.
    pub chat: bool,
    pub stream: bool,
    pub prompt_tokens: usize,
    pub max_tokens: usize,
}

#[derive(Default)]
pub struct Request {
    pub id: u64,
    /// The descriptor of the connection that carries the reply.
    pub connection: usize,
    pub params: Params,
    pub sent_tokens: usize,
    /// When the kernel received the request's last byte.
    pub arrived: Nanos,
    /// When the request joins the queue, after the delays for authentication and routing.
    pub queued: Nanos,
    /// When the request got a slot.
    pub started: Option<Nanos>,
    /// When the first token was really sent, which may be a little after it was due.
    pub first_token: Nanos,
    /// When the latest token was really sent.
    pub last_token: Nanos,
}

impl Request {
    pub fn is_finished(&self) -> bool {
        self.sent_tokens == self.params.max_tokens
    }

    pub fn queue_time(&self) -> Nanos {
        self.started.map_or(0, |started| started - self.queued)
    }

    pub fn prefill_time(&self) -> Nanos {
        self.started.map_or(0, |started| self.first_token.saturating_sub(started))
    }
}
