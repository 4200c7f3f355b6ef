//! Named workloads. `docs/reference/workloads.md` gives the source of each one's lengths.

use std::time::Duration;

use super::length::Length;
use super::wait::WaitTime;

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
        /// A coding agent, whose context grows with each tool result until its task is done.
        CodingAgent = "coding-agent",
    }
}

/// The lengths that a preset stands for.
pub(super) struct PresetLengths {
    pub input: Length,
    pub output: Length,
    pub prefix_tokens: Option<u32>,
    pub agent: Option<AgentLengths>,
}

/// What a preset of whole sessions adds.
pub(super) struct AgentLengths {
    pub turns: Length,
    pub tool_tokens: Length,
    pub tool_time: WaitTime,
}

/// Each range of a length runs from one percentile of the published trace to the next.
fn coding_agent() -> PresetLengths {
    let length = |text: &str| text.parse().expect("a preset's lengths are valid");
    PresetLengths {
        input: length("540..2700:25,2700..3800:25,3800..5200:25,5200..7200:15,7200..11800:10"),
        output: length("105..137:25,137..216:25,216..430:25,430..900:15,900..1540:5,1540..3660:5"),
        prefix_tokens: Some(15_200),
        agent: Some(AgentLengths {
            turns: length("1..2:25,3..7:25,8..21:25,22..41:15,42..60:10"),
            tool_tokens: length(
                "27..112:25,112..375:25,375..1190:25,1190..3230:15,3230..6160:5,6160..16700:5",
            ),
            tool_time: WaitTime::Lognormal {
                mean: Duration::from_millis(2800),
                deviation: Duration::from_millis(5100),
            },
        }),
    }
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
            Self::CodingAgent => "Coding agent",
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
            Self::CodingAgent => return coding_agent(),
        };
        PresetLengths { input: around(input), output: around(output), prefix_tokens, agent: None }
    }
}
