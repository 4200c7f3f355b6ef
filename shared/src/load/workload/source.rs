//! The source of one class's conversations: its lengths, or the rows of its dataset.

use rand::seq::SliceRandom;

use super::{ClassMix, History, Quantity};
use crate::base::draw::{Key, Purpose};
use crate::plan::Class;
use crate::plan::endpoint::Api;
use crate::plan::length::Length;

/// A dataset's depth covers this share of its requests, so that a few very long conversations do not lengthen every
/// step.
const COVERED_BY_DEPTH: f64 = 0.99;

/// The length of a synthetic query for reranking, which is that of a typical question.
pub(super) const QUERY_TOKENS: u32 = 16;

/// The lengths of each turn of each row of a dataset. There is at least one row, and each row has at least one turn.
pub type DatasetLengths = Vec<Vec<RowTurn>>;

/// The lengths of one turn of a dataset's row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RowTurn {
    /// The new prompt tokens of the turn.
    pub input_tokens: u32,
    /// The part of `input_tokens` that must fit the context window at once. Each text of a list has the window to itself.
    pub context_tokens: u32,
    /// What the row says about the length of the reply.
    pub output: ReplyLength,
    /// Whether the turn follows the server's reply, or begins with the recorded one.
    pub history: History,
    /// The turn ends in recorded tool results.
    pub is_tool_result: bool,
    /// The row's own list of texts, or its audio. A row with a single text has neither.
    pub quantity: Option<Quantity>,
}

impl RowTurn {
    /// An ordinary turn, which follows the server's reply.
    pub fn new(input_tokens: u32, output: ReplyLength) -> Self {
        Self {
            input_tokens,
            context_tokens: input_tokens,
            output,
            history: History::Live,
            is_tool_result: false,
            quantity: None,
        }
    }
}

/// What a dataset's row says about the length of a reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ReplyLength {
    /// The row asks for this many output tokens.
    Given(u32),
    /// The row holds a recorded reply of about this many tokens.
    Recorded(u32),
    /// The row says nothing about the length.
    Unknown,
}

#[derive(Debug)]
pub(super) struct Source {
    pub api: Api,
    pub class: Class,
    /// The dataset's lengths. It is empty for a synthetic class.
    pub rows: DatasetLengths,
    /// The shuffled order of the rows. It is empty without `shuffle`.
    order: Vec<usize>,
    /// No row has a second turn, so a conversation is made of consecutive rows.
    pub is_chained: bool,
}

impl Source {
    pub fn new(api: Api, class: &Class, rows: Option<DatasetLengths>, key: Key) -> Self {
        let rows = rows.unwrap_or_default();
        let mut order: Vec<usize> = (0..if class.is_shuffled() { rows.len() } else { 0 }).collect();
        order.shuffle(&mut key.rng(Purpose::Shuffle, 0));
        Self { api, class: class.clone(), is_chained: rows.iter().all(|row| row.len() == 1), rows, order }
    }

    /// Whether the class's requests are lists of texts that are put together from several rows, or drawn one by one.
    pub fn gathers_texts(&self) -> bool {
        let has_own_lists = self.rows.first().is_some_and(|row| row[0].quantity.is_some());
        self.api.has_items()
            && !has_own_lists
            && (self.api.has_query() || self.class.input_count(self.api).longest() > 1)
    }

    /// The index of the row that is sent in this `place`. After the last row, the dataset starts again.
    pub fn row_at(&self, place: u64) -> usize {
        let nth = (place % self.rows.len() as u64) as usize;
        self.order.get(nth).copied().unwrap_or(nth)
    }

    /// A length that the row asks for comes first, then the class's `output_tokens`, and then a recorded reply's
    /// length.
    pub fn output_length(&self, turn: RowTurn) -> Length {
        match (turn.output, &self.class.output_tokens) {
            (ReplyLength::Given(tokens), _) | (ReplyLength::Recorded(tokens), None) => Length::Fixed(tokens),
            _ => self.class.output_length(),
        }
    }

    pub fn mix(&self, share: f64) -> ClassMix {
        let (class, prefix) = (&self.class, self.class.prefix_length());
        let turns = class.turn_limit().cloned().unwrap_or(Length::Fixed(1));
        let mut mix = ClassMix {
            share,
            turns: turns.mean(),
            depth: turns.longest(),
            input_tokens: class.input_length().mean(),
            output_tokens: class.output_length().mean(),
            longest: u64::from(class.input_length().longest()) + u64::from(class.output_length().longest()),
            think: class.think.unwrap_or_default(),
        };
        if !self.rows.is_empty() {
            self.measure_rows(&mut mix);
        }
        let prefixes = if self.gathers_texts() { class.input_count(self.api).mean() } else { 1.0 };
        if self.gathers_texts() {
            let query = match self.api.has_query() {
                true if self.rows.is_empty() => QUERY_TOKENS.into(),
                true => mix.input_tokens,
                false => 0.0,
            };
            mix.input_tokens = mix.input_tokens * prefixes + query;
            mix.longest += query.round() as u64;
        } else if self.api.takes_audio() {
            (mix.input_tokens, mix.longest) = (1.0, 1);
        }
        let later_input =
            class.tool_tokens.as_ref().filter(|_| class.is_agent()).map_or(mix.input_tokens, Length::mean);
        let earlier = (later_input + mix.output_tokens) * (mix.turns - 1.0) / 2.0;
        mix.input_tokens += f64::from(prefix) * prefixes + earlier;
        let turns_in_longest = if self.is_chained && !class.compacts() { mix.depth } else { 1 };
        mix.longest = u64::from(prefix) + mix.longest * u64::from(turns_in_longest);
        if class.is_agent() {
            mix.depth = mix.turns.ceil() as u32;
        }
        if class.is_agent() || self.rows.iter().flatten().any(|turn| turn.is_tool_result) {
            mix.think = class.tool_time.unwrap_or(mix.think);
        }
        mix
    }

    fn measure_rows(&self, mix: &mut ClassMix) {
        let deepest = self.rows.iter().map(Vec::len).max().unwrap_or(1) as u32;
        let is_sent = |turn: u32| self.class.turn_limit().map_or(1.0, |most| most.share_above(turn));
        let chances: Vec<f64> = (0..deepest).map(is_sent).take_while(|&chance| chance > 0.0).collect();
        let usual = self.class.output_length();
        let usual_mean = usual.mean();
        let (mut by_turn, mut input, mut output) = (vec![0.0; chances.len()], 0.0, 0.0);
        mix.longest = 0;
        for row in &self.rows {
            let mut tokens = 0;
            for ((&turn, chance), sent) in row.iter().zip(&chances).zip(&mut by_turn) {
                let length = self.output_length(turn);
                *sent += chance;
                input += chance * f64::from(turn.input_tokens);
                output += chance * if length == usual { usual_mean } else { length.mean() };
                tokens += u64::from(turn.context_tokens) + u64::from(length.longest());
            }
            mix.longest = mix.longest.max(tokens);
        }
        let requests: f64 = by_turn.iter().sum();
        (mix.input_tokens, mix.output_tokens) = (input / requests, output / requests);
        if !self.is_chained {
            let so_far = by_turn.iter().scan(0.0, |sum, sent| Some(std::mem::replace(sum, *sum + sent)));
            mix.depth = so_far.take_while(|&before| before < COVERED_BY_DEPTH * requests).count() as u32;
            mix.turns = requests / self.rows.len() as f64;
        }
    }
}
