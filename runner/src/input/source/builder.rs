//! Collects the rows of a dataset while its file is read.

use loadline_shared::load::workload::{DatasetLengths, ReplyLength};
use loadline_shared::plan::endpoint::Api;
use serde_json::Value;

use super::row_lengths::lengths;
use super::shape::ParsedRow;
use super::stored::Dataset;
use super::{Notes, Result};
use crate::input::digest::Digest;
use crate::input::tokenizer::Estimator;

/// The rows that have been read so far.
#[derive(Default)]
pub struct DatasetBuilder {
    pub dataset: Dataset,
    pub outline: DatasetLengths,
    pub digest: Digest,
    /// Whether any row has an image, audio or video, as a file or as a URL.
    pub has_media: bool,
}

impl DatasetBuilder {
    /// Adds a row, which must have a turn.
    pub fn add(&mut self, parsed_row: ParsedRow, api: Api, estimator: &mut Estimator<'_>) -> Result<()> {
        let mut turns = lengths(&parsed_row, api, estimator);
        if !api.generates() {
            turns.iter_mut().for_each(|turn| turn.output = ReplyLength::Unknown);
        }
        self.outline.push(turns);
        for turn in &parsed_row.dataset_turns {
            self.digest.add_number(turn.output_tokens.unwrap_or(0).into());
            self.digest.add_text(&turn.reply.as_ref().map(Value::to_string).unwrap_or_default());
        }
        self.dataset.add(parsed_row, &mut self.digest)
    }
}

/// A dataset whose rows have all been read. It has at least one row.
pub struct ReadRows {
    pub rows: DatasetBuilder,
    pub notes: Notes,
    /// What the dataset holds, in words for the user.
    pub description: String,
}
