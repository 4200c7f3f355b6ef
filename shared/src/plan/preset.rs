//! Named workloads. `docs/workloads.md` gives the source of each one's lengths.

use super::Class;
use super::length::Length;
use crate::base::units::Count;

keywords! {
    pub enum Preset: "a workload" {
        Chat = "chat",
        Code = "code",
        Rag = "rag",
        Summary = "summary",
        Agent = "agent",
    }
}

/// From half of a published length to one and a half times it.
fn around(tokens: u32) -> Option<Length> {
    Some(Length::Uniform { low: tokens - tokens / 2, high: tokens + tokens / 2 })
}

impl Preset {
    pub fn title(self) -> &'static str {
        match self {
            Self::Chat => "Chat",
            Self::Code => "Code",
            Self::Rag => "RAG",
            Self::Summary => "Summaries",
            Self::Agent => "Agent",
        }
    }

    pub fn class(self) -> Class {
        let (prefix_tokens, input, output) = match self {
            Self::Chat => (None, 1020, 129),
            Self::Code => (None, 1469, 13),
            Self::Rag => (None, 2944, 283),
            Self::Summary => (None, 781, 56),
            // 59% of 8,596 tokens are shared.
            Self::Agent => (Some(5072), 3524, 182),
        };
        Class {
            input_tokens: around(input),
            output_tokens: around(output),
            prefix_tokens,
            prefixes: prefix_tokens.and(Count::new(4)),
            ..Class::default()
        }
    }
}
