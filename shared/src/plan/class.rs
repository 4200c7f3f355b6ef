//! A class: a kind of conversation, with its own source, model and objectives.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::ops::{Not, RangeInclusive};
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::audio::AudioSeconds;
use super::budget::Budget;
use super::endpoint::Api;
use super::extra_body::ExtraBody;
use super::grading::{CanaryShare, Grader};
use super::hub_dataset::HubDataset;
use super::length::Length;
use super::preset::{PRESET_PREFIXES, Preset};
use super::slo::Slo;
use super::turns::Turns;
use super::values::Text;
use super::wait::{Cancel, WaitTime};
use crate::base::text::{Invalid, number, some_number};
use crate::base::units::{Count, Span};

const DEFAULT_INPUT_LENGTH: Length = Length::Fixed(256);
const DEFAULT_OUTPUT_LENGTH: Length = Length::Fixed(128);
/// A graded reply ends by itself, so its limit only has to leave room for a worked answer.
const DEFAULT_GRADED_OUTPUT_LENGTH: Length = Length::Fixed(512);
/// A search usually reranks its first page of results.
const DEFAULT_DOCUMENTS: Length = Length::Fixed(10);
/// Smaller images have too few pixels to differ from each other.
const IMAGE_SIDE_PIXELS: RangeInclusive<u32> = 8..=8192;

/// A kind of conversation, with its own source, model and objectives.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Class {
    /// The class's name in the report.
    pub name: String,
    /// The class's share of the requests is its weight divided by the sum of all weights.
    #[serde(deserialize_with = "number")]
    pub weight: f64,
    /// A named set of lengths. A saved plan has the lengths instead of the name.
    pub workload: Option<Preset>,
    /// A file of prompts or conversations to send instead of synthetic ones, a folder of audio, or `hf:OWNER/NAME[/FILE]`.
    pub data: Option<String>,
    /// The field or column of `data` that holds the prompt.
    pub prompt_field: Option<String>,
    /// Whether the rows of `data` are sent in random order.
    #[serde(skip_serializing_if = "Not::not")]
    pub shuffle: bool,
    /// The field or column of `data` that holds the right answer.
    pub expect_field: Option<String>,
    /// How each reply is compared with its answer. By default, the form of the answer decides.
    pub grader: Option<Grader>,
    /// The share of requests that are replaced by questions with known answers, such as `5%`.
    pub canaries: Option<CanaryShare>,
    /// The number of new tokens in each turn’s prompt.
    pub input_tokens: Option<Length>,
    /// The length of each reply, in tokens.
    pub output_tokens: Option<Length>,
    /// The number of texts to embed, or of documents to rerank, in each request.
    pub inputs: Option<Length>,
    /// The seconds of synthetic audio in each request for a transcription: `10` or `5..30`.
    pub audio_seconds: Option<AudioSeconds>,
    /// The voice to ask for in a request for speech.
    pub voice: Option<String>,
    /// The length in tokens of a prefix that many conversations share, such as a system prompt.
    #[serde(deserialize_with = "some_number")]
    pub prefix_tokens: Option<u32>,
    /// The number of different shared prefixes.
    pub prefixes: Option<Count>,
    /// The number of requests in a conversation, or `all` for every turn of each row of `data`.
    pub turns: Option<Turns>,
    /// The wait after each reply: `2s`, `1s..5s` or `lognormal:3s~5s`.
    pub think: Option<WaitTime>,
    /// The length of each tool result, in tokens.
    pub tool_tokens: Option<Length>,
    /// The wait for the results of a reply’s tool calls, in place of `think`.
    pub tool_time: Option<WaitTime>,
    /// The tokens at which a synthetic conversation is compacted. For an agent, the default is the model’s context window.
    pub context_window: Option<Count>,
    /// The share of requests whose users hang up, and after what time: `10%:2s` or `10%:1s..5s`.
    pub cancel: Option<Cancel>,
    /// How long a user waits for the first token before leaving.
    pub patience: Option<Span>,
    /// The number of synthetic images in each turn.
    #[serde(deserialize_with = "some_number")]
    pub images: Option<u32>,
    /// The size of the images in pixels, such as `512x512`.
    pub image_size: Option<ImageSize>,
    /// The model or adapter to use instead of the target’s model.
    pub model: Option<String>,
    /// The objectives, at p99 unless a percentile is named: `ttft=450ms,tpot=40ms,e2el.p95=10s`.
    pub slo: Option<Slo>,
    /// Fields to merge into each request’s body, at any depth. A null removes its field.
    pub extra_body: Option<ExtraBody>,
    /// Headers to send in addition to the target’s.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, Text>,
    /// Ceilings for the stages before the first token.
    #[serde(skip_serializing_if = "Budget::is_empty")]
    pub budget: Budget,
}

impl Default for Class {
    fn default() -> Self {
        Self {
            name: "default".into(),
            weight: 1.0,
            workload: None,
            data: None,
            prompt_field: None,
            shuffle: false,
            expect_field: None,
            grader: None,
            canaries: None,
            input_tokens: None,
            output_tokens: None,
            inputs: None,
            audio_seconds: None,
            voice: None,
            prefix_tokens: None,
            prefixes: None,
            turns: None,
            think: None,
            tool_tokens: None,
            tool_time: None,
            context_window: None,
            cancel: None,
            patience: None,
            images: None,
            image_size: None,
            model: None,
            slo: None,
            extra_body: None,
            headers: BTreeMap::new(),
            budget: Budget::default(),
        }
    }
}

impl Class {
    /// The field that holds the answers if only a grader is named.
    pub const ANSWER_FIELD: &str = "answer";

    /// The length of the prompts, with the default filled in.
    pub fn input_length(&self) -> Length {
        self.input_tokens.clone().unwrap_or(DEFAULT_INPUT_LENGTH)
    }

    /// The length of the replies, with the default filled in.
    pub fn output_length(&self) -> Length {
        let default = if self.is_graded() { DEFAULT_GRADED_OUTPUT_LENGTH } else { DEFAULT_OUTPUT_LENGTH };
        self.output_tokens.clone().unwrap_or(default)
    }

    /// The number of texts or documents in a request of `api`, with the default filled in.
    pub fn input_count(&self, api: Api) -> Length {
        self.inputs.clone().unwrap_or(if api.has_query() { DEFAULT_DOCUMENTS } else { Length::Fixed(1) })
    }

    /// The length of synthetic audio, with the default filled in.
    pub fn audio_length(&self) -> AudioSeconds {
        self.audio_seconds.unwrap_or(AudioSeconds::DEFAULT)
    }

    /// The path of the dataset, unless it is on the hub.
    pub(super) fn data_path_mut(&mut self) -> Option<&mut String> {
        self.data.as_mut().filter(|data| !HubDataset::is_named_by(data))
    }

    /// Whether the class has an objective on whole sessions.
    pub fn limits_sessions(&self) -> bool {
        self.slo.as_ref().is_some_and(|slo| slo.session_limit().is_some())
    }

    /// Whether the class's own requests are questions. Their replies end by themselves, and are graded.
    pub fn is_graded(&self) -> bool {
        self.expect_field.is_some() || self.grader.is_some()
    }

    /// The field of `data` that holds the answers, if the class is graded by any.
    pub fn answer_field(&self) -> Option<&str> {
        let default = self.grader.filter(|&grader| grader != Grader::Json).map(|_| Self::ANSWER_FIELD);
        self.expect_field.as_deref().or(default)
    }

    /// Whether the rows of `data` are sent in random order. Files of questions are often sorted by subject, so without
    /// that a longer step would get questions of another difficulty.
    pub fn is_shuffled(&self) -> bool {
        self.shuffle || self.answer_field().is_some()
    }

    /// The share of the requests that are canaries, from 0 to 1.
    pub fn canary_share(&self) -> f64 {
        self.canaries.map_or(0.0, |share| share.0.fraction())
    }

    /// The limit on the turns of a conversation, if the class has one.
    pub fn turn_limit(&self) -> Option<&Length> {
        match &self.turns {
            Some(Turns::UpTo(length)) => Some(length),
            Some(Turns::All) | None => None,
        }
    }

    /// Whether the class's conversations are an agent's: synthetic, with a length or a time for tool results.
    pub fn is_agent(&self) -> bool {
        self.data.is_none() && (self.tool_tokens.is_some() || self.tool_time.is_some())
    }

    /// Whether every reply is taken for a tool call. That is so for an agent whose requests offer the model no tools.
    pub fn assumes_tool_calls(&self) -> bool {
        let offers_tools = |extra: &ExtraBody| extra.0.get("tools").is_some_and(|tools| !tools.is_null());
        self.is_agent() && !self.extra_body.as_ref().is_some_and(offers_tools)
    }

    /// Whether a conversation that outgrows the context window is compacted.
    pub fn compacts(&self) -> bool {
        self.is_agent() || self.context_window.is_some()
    }

    /// Whether any of the class's users give up on requests.
    pub fn has_users_who_leave(&self) -> bool {
        self.cancel.is_some() || self.patience.is_some()
    }

    /// Unsets all that makes the class more than single requests that run to their end.
    pub fn clear_conversations(&mut self) {
        (self.turns, self.think, self.tool_tokens, self.tool_time) = (None, None, None, None);
        (self.context_window, self.cancel, self.patience) = (None, None, None);
    }

    /// Unsets the dataset, and the keys that describe it.
    pub fn clear_data(&mut self) {
        (self.data, self.prompt_field, self.expect_field, self.shuffle) = (None, None, None, false);
        self.grader.take_if(|grader| *grader != Grader::Json);
    }

    /// The length of the shared prefix in tokens, or 0 if there is none.
    pub fn prefix_length(&self) -> u32 {
        self.prefix_tokens.unwrap_or(0)
    }

    /// The number of different shared prefixes.
    pub fn prefix_count(&self) -> u64 {
        self.prefixes.map_or(1, Count::get)
    }

    /// The number of images in each turn.
    pub fn image_count(&self) -> u32 {
        self.images.unwrap_or(0)
    }

    /// Unsets the source and the lengths of the prompts, so that another source can replace them.
    pub fn clear_source(&mut self) {
        self.clear_data();
        (self.workload, self.input_tokens, self.output_tokens) = (None, None, None);
        (self.prefix_tokens, self.prefixes, self.audio_seconds) = (None, None, None);
    }

    /// A copy of the class with the lengths of its preset.
    pub(super) fn expanded(&self) -> Self {
        let mut class = self.clone();
        class.expand_preset();
        class
    }

    /// Replaces a preset with its lengths. A length that the class sets itself is kept.
    pub fn expand_preset(&mut self) {
        let Some(preset) = self.workload.take_if(|_| self.data.is_none()).map(Preset::lengths) else {
            return;
        };
        self.input_tokens.get_or_insert(preset.input);
        self.output_tokens.get_or_insert(preset.output);
        self.prefix_tokens = self.prefix_tokens.or(preset.prefix_tokens);
        if preset.prefix_tokens.is_some() && self.prefix_length() > 0 {
            self.prefixes = self.prefixes.or(Count::new(PRESET_PREFIXES));
        }
        if let Some(agent) = preset.agent {
            self.turns.get_or_insert(Turns::UpTo(agent.turns));
            self.tool_tokens.get_or_insert(agent.tool_tokens);
            self.tool_time.get_or_insert(agent.tool_time);
        }
    }
}

/// Refuses ceilings that leave nothing of their class's TTFT objective.
pub(super) fn check_budgets(classes: &[Class]) -> Result<(), Invalid> {
    classes.iter().try_for_each(|class| {
        class
            .budget
            .ceilings()
            .check(class.slo.as_ref())
            .map_err(|invalid| with_class_name(classes, class, invalid))
    })
}

/// Names `class` in an error, if there are several `classes`.
pub(super) fn with_class_name(classes: &[Class], class: &Class, invalid: Invalid) -> Invalid {
    if classes.len() > 1 { invalid.in_class(&class.name) } else { invalid }
}

/// The size of an image: `1024x768`, or `512` for a square.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ImageSize {
    /// The width in pixels.
    pub width: u32,
    /// The height in pixels.
    pub height: u32,
}

impl Default for ImageSize {
    fn default() -> Self {
        Self { width: 512, height: 512 }
    }
}

impl FromStr for ImageSize {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let side = |side: &str| side.trim().parse().ok().filter(|pixels| IMAGE_SIDE_PIXELS.contains(pixels));
        let (width, height) = text.split_once(['x', 'X', '×']).unwrap_or((text, text));
        side(width).zip(side(height)).map(|(width, height)| Self { width, height }).ok_or_else(|| {
            Invalid::value(text, "an image size", "Write 1024x768, with sides from 8 to 8192 pixels")
        })
    }
}

impl Display for ImageSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.width, self.height)
    }
}

stored_as_text!(ImageSize);
