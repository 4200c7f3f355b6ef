//! Whether a server's cache still held a session's last prompt when the next turn came.

use serde::{Deserialize, Serialize};

use crate::log::record::Record;

/// A cache holds whole blocks, so it may lack this many tokens of a prompt that it has. OpenAI's blocks have 128
/// tokens, and no common engine has more than 256.
const BLOCK_SLACK_TOKENS: u32 = 256;

/// What a server's cache held of the earlier turns of a request's session.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CacheLookup {
    /// The cache held the last prompt.
    LastTurn,
    /// The cache held the session's first prompt or a later one, and not the last.
    OlderTurn,
    /// The cache held none of the session's prompts.
    NoTurn,
}

impl CacheLookup {
    pub(super) const ALL: [Self; 3] = [Self::LastTurn, Self::OlderTurn, Self::NoTurn];
}

/// The lengths of the prompts that a session's main agent has sent since its history last began.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub(super) struct EarlierPrompts {
    /// The first prompt, as the server counted it.
    first: u32,
    /// The tokens at the start of the first prompt that other sessions had too.
    shared: u32,
    /// The last prompt, as the server counted it.
    last: u32,
    /// The last prompt, as it was planned.
    last_planned: u32,
}

impl EarlierPrompts {
    /// Adds a success. Returns `None` if it repeats too little of the last prompt to tell, or the server does not say
    /// what it had cached.
    pub fn add(&mut self, success: &Record) -> Option<CacheLookup> {
        let counted = success.input_tokens?;
        // A trace shares only whole blocks, so the end of the last prompt may not be repeated.
        let not_repeated = self.last_planned.saturating_sub(success.reusable_tokens);
        let goes_on = self.last > 0 && not_repeated <= BLOCK_SLACK_TOKENS * 2;
        let [first, last] =
            [self.first, self.last].map(|tokens| tokens.saturating_sub(not_repeated + BLOCK_SLACK_TOKENS));
        *self = Self {
            first: if goes_on { self.first } else { counted },
            shared: if goes_on { self.shared } else { success.reusable_tokens },
            last: counted,
            last_planned: success.planned_input_tokens,
        };
        let cached = success.cached_tokens.filter(|_| goes_on && last > 0)?;
        Some(match cached {
            _ if cached >= last => CacheLookup::LastTurn,
            _ if cached >= first.max(self.shared.saturating_add(BLOCK_SLACK_TOKENS)) => {
                CacheLookup::OlderTurn
            }
            _ => CacheLookup::NoTurn,
        })
    }
}
