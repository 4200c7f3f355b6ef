//! The groups of settings. A group says where the form shows a setting, and which kinds of run use it.

use crate::plan::endpoint::{Api, ApiOutput};
use crate::plan::values::Mode;

/// Settings that belong together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Group {
    /// The server's URL.
    Target,
    /// The URLs of further replicas.
    Replicas,
    /// The model.
    Model,
    /// The engines of a batch, and their options.
    Engines,
    /// What sets one class apart from the others. These settings have no flags.
    Class,
    /// The length of synthetic prompts.
    Lengths,
    /// A dataset of prompts.
    Data,
    /// The length of replies.
    Workload,
    /// The number of texts in a request for embeddings or reranking.
    Items,
    /// The length of synthetic audio.
    Audio,
    /// The voice of speech.
    Voice,
    /// A trace, which is replayed, swept, or sent by a number of users.
    Trace,
    /// The load of one kind of run.
    Load(Mode),
    /// How long each step lasts.
    StepLength,
    /// The SLO.
    Objectives,
    /// How to reach the server and speak to it.
    Server,
    /// Retries of failed requests.
    Retries,
    /// Server metrics and tracing headers.
    Metrics,
    /// The latency budget.
    Budget,
    /// Turns, tool results and shared prefixes.
    Conversations,
    /// The waits between turns, which also replace those of a trace.
    Waits,
    /// Users who give up on their requests.
    Leaving,
    /// What a request holds besides its text.
    Requests,
    /// How a class's replies are graded.
    Grading,
    /// What is kept of the replies.
    Replies,
    /// How synthetic text is made.
    Text,
    /// How each step is run.
    Steps,
    /// How a sweep finds its loads.
    Search,
    /// Safety limits.
    Limits,
    /// A distributed job.
    Job,
    /// The figures for sizing a deployment.
    Sizing,
    /// What a hosted API charges for tokens.
    Prices,
    /// Labels.
    Notes,
}

impl Group {
    /// Whether this kind of run uses the group's settings.
    pub fn is_used_in(self, mode: Mode) -> bool {
        match self {
            Self::Load(load_mode) => load_mode == mode,
            Self::Search | Self::Sizing => mode == Mode::Sweep,
            Self::StepLength => !matches!(mode, Mode::Pattern | Mode::Batch),
            Self::Engines => mode == Mode::Batch,
            Self::Target
            | Self::Replicas
            | Self::Objectives
            | Self::Retries
            | Self::Budget
            | Self::Grading
            | Self::Leaving
            | Self::Job => mode != Mode::Batch,
            Self::Trace => matches!(mode, Mode::Sweep | Mode::Trace | Mode::Concurrency),
            _ => true,
        }
    }

    /// Whether requests of `api` can use the group's settings.
    pub fn is_used_by(self, api: Api) -> bool {
        match self {
            Self::Items => api.has_items(),
            Self::Audio => api.takes_audio(),
            Self::Voice => api.output() == ApiOutput::Audio,
            Self::Lengths => !api.takes_audio(),
            Self::Workload | Self::Grading => api.generates(),
            _ => true,
        }
    }

    /// Whether the group's settings are those of the plan's `[cost]` table, which a report may change after the run.
    pub fn is_of_cost(self) -> bool {
        matches!(self, Self::Sizing | Self::Prices)
    }

    /// Whether each class has its own values of the group's settings.
    pub fn is_per_class(self) -> bool {
        use Group::{
            Audio, Budget, Class, Conversations, Data, Grading, Items, Leaving, Lengths, Objectives,
            Requests, Voice, Waits, Workload,
        };
        matches!(
            self,
            Class
                | Lengths
                | Data
                | Workload
                | Items
                | Audio
                | Voice
                | Objectives
                | Conversations
                | Waits
                | Requests
                | Grading
                | Leaving
                | Budget
        )
    }
}
