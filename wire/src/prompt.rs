//! Prompts. A prompt is kept in the chat API's form, and each API converts it to its own.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Map, Value, json};

/// The field of an assistant's message that holds its thinking blocks. Only the Messages API is sent them.
pub const THINKING_BLOCKS: &str = "thinking_blocks";
/// The field of an assistant's message that holds it as items of the Responses API, which only that API is sent.
pub const RESPONSE_ITEMS: &str = "response_items";
/// The field that marks a tool's result as an error, which only the Messages API is sent.
pub const IS_ERROR: &str = "is_error";

/// The parts of a prompt that other requests repeat.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct CacheMarks {
    /// The byte offsets in the first message's text at which a shared part ends, in rising order.
    pub shared_ends: Vec<usize>,
    /// Whether the prompt is a turn of a conversation, whose turns each repeat the one before.
    pub is_conversation: bool,
}

/// The input of one request.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Prompt {
    /// The messages, as the chat API has them.
    pub messages: Vec<Value>,
    /// Body fields that come from a dataset's row, such as `tools`.
    pub fields: Map<String, Value>,
    /// The parts that other requests repeat.
    pub cache_marks: CacheMarks,
    /// The file of a request for a transcription.
    pub upload: Option<Upload>,
}

/// A file that a request uploads.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Upload {
    /// The extension of the file's name, by which servers tell its format.
    pub extension: &'static str,
    /// The file's media type, such as `audio/wav`.
    pub media_type: &'static str,
    /// The file's contents.
    pub bytes: Vec<u8>,
}

/// What a part of a message holds besides text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Medium {
    /// A picture.
    Image,
    /// A recording of sound.
    Audio,
    /// A film.
    Video,
}

impl Medium {
    /// Every medium.
    pub const ALL: [Self; 3] = [Self::Image, Self::Audio, Self::Video];

    /// The medium's name, with which its media types and its parts begin.
    pub fn name(self) -> &'static str {
        match self {
            Self::Image => "image",
            Self::Audio => "audio",
            Self::Video => "video",
        }
    }

    /// The part of a message that points to `url`.
    pub fn part_at(self, url: String) -> Value {
        let kind = format!("{}_url", self.name());
        Value::from_iter([("type", kind.as_str().into()), (kind.as_str(), Value::from_iter([("url", url)]))])
    }

    /// The part of a message that holds `file`. Audio takes the one form that OpenAI, vLLM and llama.cpp all accept.
    pub fn part_with(self, file: &Upload) -> Value {
        if self == Self::Audio {
            let audio =
                Value::from_iter([("data", BASE64.encode(&file.bytes)), ("format", file.extension.into())]);
            return Value::from_iter([("type", "input_audio".into()), ("input_audio", audio)]);
        }
        let mut url = format!("data:{};base64,", file.media_type);
        BASE64.encode_string(&file.bytes, &mut url);
        self.part_at(url)
    }
}

impl Prompt {
    /// A prompt of one user message.
    pub fn of(text: String) -> Self {
        Self::of_texts([text])
    }

    /// A prompt with a user message for each text. In an API that takes a list of texts, each message is one of them.
    pub fn of_texts(texts: impl IntoIterator<Item = String>) -> Self {
        Self { messages: texts.into_iter().map(|text| message("user", text)).collect(), ..Self::default() }
    }
}

/// A message that holds only text.
pub fn message(role: &str, text: String) -> Value {
    Value::from_iter([("role", Value::from(role)), ("content", text.into())])
}

/// Whether a message is a system prompt, under either of its role names.
pub fn is_system(message: &Value) -> bool {
    message["role"] == "system" || message["role"] == "developer"
}

/// The text of a `content`, which is a string or a list of parts.
pub fn texts(content: &Value) -> impl Iterator<Item = &str> {
    content.as_str().into_iter().chain(items(content).filter_map(|part| part["text"].as_str()))
}

/// Whether a message is only text, so that an API without messages loses nothing of it.
pub fn is_plain(message: &Value) -> bool {
    items(&message["content"]).all(|part| part["text"].is_string())
        && items(&message["tool_calls"]).next().is_none()
}

/// Puts `text` at the start of a message.
pub fn prepend(message: &mut Value, text: &str) {
    match &mut message["content"] {
        Value::String(content) => content.insert_str(0, text),
        Value::Array(parts) => parts.insert(0, json!({"type": "text", "text": text})),
        nothing => *nothing = text.into(),
    }
}

/// Puts `text` at the end of a message.
pub fn append(message: &mut Value, text: &str) {
    match &mut message["content"] {
        Value::String(content) => *content += text,
        Value::Array(parts) => parts.push(json!({"type": "text", "text": text})),
        nothing => *nothing = text.into(),
    }
}

/// Adds a part at the end of a message.
pub fn attach(message: &mut Value, part: Value) {
    let mut parts = match message["content"].take() {
        Value::Array(parts) => parts,
        Value::String(text) => vec![json!({"type": "text", "text": text})],
        _ => Vec::new(),
    };
    parts.push(part);
    message["content"] = parts.into();
}

/// Joins messages into one text. A reply follows its prompt directly, as it was generated, so that a prefix cache
/// matches both.
pub fn flattened(messages: &[Value]) -> String {
    let mut all = String::new();
    for message in messages {
        for text in texts(&message["content"]) {
            all += if all.is_empty() || message["role"] == "assistant" { "" } else { "\n\n" };
            all += text;
        }
    }
    all
}

/// The text of each message.
pub fn each_text(messages: &[Value]) -> impl Iterator<Item = String> {
    messages.iter().map(|message| flattened(std::slice::from_ref(message)))
}

/// The items of a JSON list. Any other value has none.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> + Clone {
    list.as_array().into_iter().flatten()
}

/// The items of a list. Any other value is the only item.
pub fn as_list(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// The parts of a message whose content is a list.
pub fn parts_mut(message: &mut Value) -> impl Iterator<Item = &mut Value> {
    message.get_mut("content").and_then(Value::as_array_mut).into_iter().flatten()
}

/// The URL of a part that is an image.
pub(crate) fn image_url(part: &Value) -> Option<&str> {
    part["image_url"]["url"].as_str().or(part["image_url"].as_str()).filter(|_| part["type"] == "image_url")
}
