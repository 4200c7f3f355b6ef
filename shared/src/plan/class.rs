//! A class: a kind of conversation, with its own source, model and objectives.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::ops::Not;
use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::budget::Budget;
use super::extra_body::ExtraBody;
use super::length::Length;
use super::preset::{PRESET_PREFIXES, Preset};
use super::slo::Slo;
use super::values::Text;
use crate::base::text::{Invalid, number, some_number};
use crate::base::units::{Count, Span};

/// A kind of conversation, with its own source, model and objectives.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Class {
    /// What the report calls it.
    pub name: String,
    /// Its share of the requests, against the other classes' weights.
    #[serde(deserialize_with = "number")]
    pub weight: f64,
    /// A shorthand for lengths. A resolved plan has those in its place.
    pub workload: Option<Preset>,
    /// A file of prompts or conversations, in place of synthetic ones.
    pub data: Option<String>,
    /// The field or column of `data` that holds the prompt.
    pub prompt_field: Option<String>,
    /// Whether the rows of `data` are sent in random order.
    #[serde(skip_serializing_if = "Not::not")]
    pub shuffle: bool,
    /// The new tokens in each turn’s prompt.
    pub input_tokens: Option<Length>,
    /// The length of each reply.
    pub output_tokens: Option<Length>,
    /// The length of a text that opens many conversations, as a system prompt does.
    #[serde(deserialize_with = "some_number")]
    pub prefix_tokens: Option<u32>,
    /// How many such texts there are.
    pub prefixes: Option<Count>,
    /// The requests in a conversation.
    pub turns: Option<Length>,
    /// The wait after each reply: `2s` or `1s..5s`.
    pub think: Option<Think>,
    /// The synthetic images in each turn.
    #[serde(deserialize_with = "some_number")]
    pub images: Option<u32>,
    /// In pixels: `512x512`.
    pub image_size: Option<ImageSize>,
    /// In place of the target’s.
    pub model: Option<String>,
    /// Objectives, at p99 unless named: `ttft=450ms,tpot=40ms,e2el.p95=10s`.
    pub slo: Option<Slo>,
    /// Fields merged into each request’s body, nested objects too. A null removes its field.
    pub extra_body: Option<ExtraBody>,
    /// Sent beside the target’s.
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
            input_tokens: None,
            output_tokens: None,
            prefix_tokens: None,
            prefixes: None,
            turns: None,
            think: None,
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
    pub fn input_length(&self) -> Length {
        self.input_tokens.unwrap_or(Length::Fixed(256))
    }

    pub fn output_length(&self) -> Length {
        self.output_tokens.unwrap_or(Length::Fixed(128))
    }

    pub fn prefix_length(&self) -> u32 {
        self.prefix_tokens.unwrap_or(0)
    }

    pub fn prefix_count(&self) -> u64 {
        self.prefixes.map_or(1, Count::get)
    }

    pub fn image_count(&self) -> u32 {
        self.images.unwrap_or(0)
    }

    /// Unsets the source and the lengths of the prompts, so that another source can replace them.
    pub fn clear_source(&mut self) {
        (self.workload, self.data, self.prompt_field, self.shuffle) = (None, None, None, false);
        (self.input_tokens, self.output_tokens) = (None, None);
        (self.prefix_tokens, self.prefixes) = (None, None);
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
    }
}

/// Refuses ceilings that leave nothing of their class's TTFT objective.
pub(super) fn check_budgets(classes: &[Class]) -> Result<(), Invalid> {
    classes.iter().try_for_each(|class| {
        let checked = class.budget.ceilings().check(class.slo.as_ref());
        checked.map_err(|invalid| if classes.len() > 1 { invalid.in_class(&class.name) } else { invalid })
    })
}

/// The wait between a reply and the next request: `2s`, or evenly anywhere in `1s..5s`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Think {
    pub low: Duration,
    pub high: Duration,
}

impl Think {
    pub fn at(self, quantile: f64) -> Duration {
        self.low + (self.high - self.low).mul_f64(quantile)
    }
}

impl FromStr for Think {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (low, high) = text.split_once("..").unwrap_or((text, text));
        match (low.parse(), high.parse()) {
            (Ok(Span(low)), Ok(Span(high))) if low <= high && high.as_secs() <= 3600 => {
                Ok(Self { low, high })
            }
            _ => Err(Invalid::value(
                text,
                "a think time",
                "Write 2s, or a rising range with both units, such as 1s..5s, of at most an hour",
            )),
        }
    }
}

impl Display for Think {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.low == self.high {
            true => Span(self.low).fmt(f),
            false => write!(f, "{}..{}", Span(self.low), Span(self.high)),
        }
    }
}

stored_as_text!(Think);

/// In pixels: `1024x768`, or `512` for a square.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ImageSize {
    pub width: u32,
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
        // Smaller ones would have too few looks to be distinct.
        let side = |side: &str| side.trim().parse().ok().filter(|pixels| (8..=8192).contains(pixels));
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
