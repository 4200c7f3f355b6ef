//! Named workloads. `docs/reference/workloads.md` gives the source of each one's lengths.

use super::length::Length;

/// The number of different prefixes in a preset that has a shared prefix.
pub(super) const PRESET_PREFIXES: u64 = 4;

keywords! {
    /// A named workload, which stands for typical lengths.
    pub enum Preset: "a workload" {
        /// A chat assistant.
        Chat = "chat",
        /// Code completion, with very short replies.
        Code = "code",
        /// Retrieval-augmented generation, with long prompts.
        Rag = "rag",
        /// Summaries of articles.
        Summary = "summary",
        /// An agent, whose prompts share a long prefix.
        Agent = "agent",
    }
}

/// The lengths that a preset stands for.
pub(super) struct PresetLengths {
    pub input: Length,
    pub output: Length,
    pub prefix_tokens: Option<u32>,
}

/// A uniform length from 0.5 × `tokens` to 1.5 × `tokens`.
fn around(tokens: u32) -> Length {
    Length::Uniform { low: tokens - tokens / 2, high: tokens + tokens / 2 }
}

impl Preset {
    /// The preset's name in the app.
    pub fn title(self) -> &'static str {
        match self {
            Self::Chat => "Chat",
            Self::Code => "Code",
            Self::Rag => "RAG",
            Self::Summary => "Summaries",
            Self::Agent => "Agent",
        }
    }

    pub(super) fn lengths(self) -> PresetLengths {
        let (prefix_tokens, input, output) = match self {
            Self::Chat => (None, 1020, 129),
            Self::Code => (None, 1469, 13),
            Self::Rag => (None, 2944, 283),
            Self::Summary => (None, 781, 56),
            // The published prompts have 8,596 tokens, of which 59% are shared.
            Self::Agent => (Some(5072), 3524, 182),
        };
        PresetLengths { input: around(input), output: around(output), prefix_tokens }
    }
}
