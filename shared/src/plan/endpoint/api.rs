//! The table of APIs: what each takes and what it gives. The API's file in `loadline-wire` has its wire format.

use crate::plan::metric::Metric;

keywords! {
    /// An HTTP API that loadline speaks.
    #[derive(Default)]
    pub enum Api: "a supported API" {
        /// OpenAI's chat completions.
        #[default]
        Chat = "chat",
        /// OpenAI's plain completions.
        Completions = "completions",
        /// OpenAI's responses.
        Responses = "responses",
        /// Anthropic's messages.
        Messages = "messages",
        /// OpenAI's embeddings.
        Embeddings = "embeddings",
        /// Reranking, as Cohere, Jina, vLLM, llama.cpp and TEI offer it.
        Rerank = "rerank",
        /// OpenAI's speech to text.
        Transcriptions = "transcriptions",
        /// OpenAI's text to speech.
        Speech = "speech",
    }
}

/// What a request holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ApiInput {
    /// Messages with roles, which may have media and tools.
    Messages,
    /// One text.
    Text,
    /// A list of texts.
    Texts,
    /// A query, and a list of documents.
    Documents,
    /// One file of audio.
    Audio,
}

/// What a reply holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ApiOutput {
    /// As many generated tokens as the request asks for.
    Tokens,
    /// A vector or a score for each text of the request.
    Items,
    /// The words that were spoken in the request's audio.
    Transcript,
    /// Audio.
    Audio,
}

impl Api {
    fn traits(self) -> (&'static str, ApiInput, ApiOutput) {
        match self {
            Self::Chat => ("/chat/completions", ApiInput::Messages, ApiOutput::Tokens),
            Self::Completions => ("/completions", ApiInput::Text, ApiOutput::Tokens),
            Self::Responses => ("/responses", ApiInput::Messages, ApiOutput::Tokens),
            Self::Messages => ("/messages", ApiInput::Messages, ApiOutput::Tokens),
            Self::Embeddings => ("/embeddings", ApiInput::Texts, ApiOutput::Items),
            Self::Rerank => ("/rerank", ApiInput::Documents, ApiOutput::Items),
            Self::Transcriptions => ("/audio/transcriptions", ApiInput::Audio, ApiOutput::Transcript),
            Self::Speech => ("/audio/speech", ApiInput::Text, ApiOutput::Audio),
        }
    }

    /// The path of the API's requests, below a server's base such as `/v1`.
    pub fn route(self) -> &'static str {
        self.traits().0
    }

    /// What the API's requests hold.
    pub fn input(self) -> ApiInput {
        self.traits().1
    }

    /// What the API's replies hold.
    pub fn output(self) -> ApiOutput {
        self.traits().2
    }

    /// Whether the API's prompts have roles, images and tools.
    pub fn has_messages(self) -> bool {
        self.input() == ApiInput::Messages
    }

    /// Whether a request holds a list of texts, and its reply has an item for each.
    pub fn has_items(self) -> bool {
        self.output() == ApiOutput::Items
    }

    /// Whether a request begins with a query, which is not one of its items.
    pub fn has_query(self) -> bool {
        self.input() == ApiInput::Documents
    }

    /// Whether a request holds audio in place of text.
    pub fn takes_audio(self) -> bool {
        self.input() == ApiInput::Audio
    }

    /// Whether the API's replies are generated tokens.
    pub fn generates(self) -> bool {
        self.output() == ApiOutput::Tokens
    }

    /// Whether a reply can arrive piece by piece.
    pub fn can_stream(self) -> bool {
        !self.has_items()
    }

    /// Whether a request or its reply is audio.
    pub fn has_audio(self) -> bool {
        matches!(self.output(), ApiOutput::Transcript | ApiOutput::Audio)
    }

    /// The metrics that the API's replies can have.
    pub fn metrics(self) -> &'static [Metric] {
        use Metric::{Answer, E2el, Itl, Session, Stall, Tpot, Ttfa, Ttft, Underrun};
        match self.output() {
            ApiOutput::Tokens => &[Ttft, Answer, Tpot, Itl, Stall, E2el, Session],
            ApiOutput::Items => &[E2el],
            ApiOutput::Transcript => &[Ttft, Itl, Stall, E2el],
            ApiOutput::Audio => &[Ttfa, Underrun, E2el],
        }
    }

    /// The metrics that tables and charts show without being asked, if replies are streamed.
    pub fn main_metrics(self) -> &'static [Metric] {
        match self.output() {
            ApiOutput::Tokens => &[Metric::Ttft, Metric::Tpot],
            ApiOutput::Items => &[Metric::E2el],
            ApiOutput::Transcript => &[Metric::Ttft, Metric::E2el],
            ApiOutput::Audio => &[Metric::Ttfa, Metric::Underrun],
        }
    }
}
