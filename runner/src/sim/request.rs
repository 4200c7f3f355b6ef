//! The work that a request asks of the simulated server, which counts each word as a token.

use loadline_shared::load::workload::{Codes, Turn};
use loadline_shared::plan::endpoint::{Api, ApiOutput};
use loadline_wire::wav::Layout;
use loadline_wire::{multipart, prompt};
use serde::Deserialize;
use serde_json::Value;

const DEFAULT_MAX_TOKENS: u32 = 16;
/// Whisper's encoder makes this many positions of a second of audio.
const INPUT_TOKENS_PER_SECOND: f64 = 50.0;
const SPOKEN_WORDS_PER_SECOND: f64 = 2.5;
/// Audio that is not WAV is taken to have 128 kbit/s.
const COMPRESSED: Layout = Layout { header_bytes: 0, bytes_per_second: 16_000 };

/// What the engine is asked to do, and what the reply must hold.
pub struct Request {
    pub turn: Turn,
    /// The number of texts to embed or to rerank.
    pub items: usize,
    /// The code that a canary asks for.
    pub answer: Option<String>,
    pub is_streamed: bool,
}

impl Request {
    /// Reads the `body` of a request. An error is the message to refuse it with.
    pub fn read(api: Api, body: &[u8]) -> Result<Self, String> {
        if api.takes_audio() {
            return Self::of_audio(body);
        }
        let fields: Fields = serde_json::from_slice(body).map_err(|error| error.to_string())?;
        // The Responses API has its messages in `input`, where the other APIs have a prompt or a list of texts.
        let listed = prompt::items(&fields.prompt);
        let contents = fields.messages.iter().chain(listed.clone()).map(|message| &message["content"]);
        let contents = contents.chain(listed.clone()).chain([&fields.prompt, &fields.system]);
        let pairs = fields.documents.iter().flat_map(|document| [fields.query.as_str(), document]);
        let texts: Vec<&str> = contents.flat_map(prompt::texts).chain(pairs).collect();
        let words: usize = texts.iter().map(|text| text.split_whitespace().count()).sum();
        let input_tokens = (words + fields.tool_bytes() / BYTES_IN_TOOL_TOKEN) as u32;
        let (output_tokens, is_streamed) = match api.output() {
            ApiOutput::Items => (1, false),
            ApiOutput::Audio => (input_tokens, true),
            _ => (
                fields.max_completion_tokens.or(fields.max_tokens).unwrap_or(DEFAULT_MAX_TOKENS),
                fields.stream == Some(true),
            ),
        };
        Ok(Self {
            turn: Turn { input_tokens, output_tokens },
            items: fields.documents.len().max(listed.count()).max(1),
            answer: texts.iter().find_map(|text| Codes::introduced_in(text)).map(String::from),
            is_streamed,
        })
    }

    fn of_audio(body: &[u8]) -> Result<Self, String> {
        let parts = multipart::parts(body);
        let part =
            |wanted: &str| parts.iter().find(|(name, _)| *name == wanted).map(|&(_, contents)| contents);
        let file = part(multipart::FILE_FIELD).ok_or("the request has no file")?;
        let seconds = Layout::of_header(file).unwrap_or(COMPRESSED).length(file.len() as u64).as_secs_f64();
        let [input_tokens, output_tokens] =
            [INPUT_TOKENS_PER_SECOND, SPOKEN_WORDS_PER_SECOND].map(|rate| (seconds * rate).ceil() as u32);
        Ok(Self {
            turn: Turn { input_tokens, output_tokens },
            items: 0,
            answer: None,
            is_streamed: part("stream") == Some(b"true"),
        })
    }
}

/// The fields of a request in JSON that the simulator reads, in any API.
#[derive(Deserialize)]
struct Fields {
    #[serde(default)]
    messages: Vec<Value>,
    #[serde(default, alias = "input")]
    prompt: Value,
    #[serde(default)]
    system: Value,
    #[serde(default)]
    tools: Value,
    #[serde(default)]
    query: String,
    #[serde(default, alias = "texts")]
    documents: Vec<String>,
    max_tokens: Option<u32>,
    #[serde(alias = "max_output_tokens")]
    max_completion_tokens: Option<u32>,
    stream: Option<bool>,
}

/// Tools, calls and results are JSON with few spaces, so they are counted by their bytes and not by their words.
const BYTES_IN_TOOL_TOKEN: usize = 4;

impl Fields {
    /// The length of the tools, and of the calls and results that are not the plain content of a message.
    fn tool_bytes(&self) -> usize {
        let messages = self.messages.iter().chain(prompt::items(&self.prompt));
        let parts = messages.flat_map(|message| {
            [message]
                .into_iter()
                .chain(prompt::items(&message["content"]))
                .chain(prompt::items(&message["tool_calls"]))
        });
        let kinds = ["function", "function_call", "function_call_output", "tool_use", "tool_result"];
        let of_tools = parts.filter(|part| kinds.iter().any(|&kind| part["type"] == kind));
        of_tools.chain(prompt::items(&self.tools)).map(|part| part.to_string().len()).sum()
    }
}
