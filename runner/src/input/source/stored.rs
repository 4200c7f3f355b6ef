//! The rows of a dataset or a trace as they are kept for a run, ready to be sent.

use std::io;

use loadline_wire::Formats;
use loadline_wire::prompt::{self, Prompt};
use serde_json::Value;

use super::Result;
use super::media::MediaFiles;
use super::messages::DatasetTurn;
use super::shape::ParsedRow;
use super::spool::{Extent, Spool};
use crate::input::digest::Digest;
use crate::input::expectation::Answer;

/// A row stored as JSON text, which takes a fraction of the memory of parsed values.
#[derive(Debug)]
pub(super) struct StoredRow {
    turns: Box<[Box<str>]>,
    /// The row's settings. It is empty if the row has none.
    fields: Box<str>,
}

impl StoredRow {
    pub fn new(parsed_row: ParsedRow) -> Self {
        let json = |turn: DatasetTurn| Value::from(turn.messages).to_string().into();
        let fields = (!parsed_row.fields.is_empty()).then(|| Value::from(parsed_row.fields).to_string());
        Self {
            turns: parsed_row.dataset_turns.into_iter().map(json).collect(),
            fields: fields.unwrap_or_default().into(),
        }
    }

    /// The messages of the first turn, with the row's settings.
    pub fn prompt(&self) -> Prompt {
        parsed(self.turns[0].as_bytes(), self.fields.as_bytes())
    }

    /// The share of the row's first turn with which that of `other` begins too.
    pub fn share_in(&self, other: &Self) -> f64 {
        let [own, other] = [self, other].map(|row| prompt::flattened(&row.prompt().messages));
        let common = own.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
        common as f64 / own.len().max(1) as f64
    }

    pub fn add_to(&self, digest: &mut Digest) {
        digest.add_number(self.turns.len() as u64);
        self.turns.iter().for_each(|turn| digest.add_text(turn));
        digest.add_text(&self.fields);
    }
}

fn parsed(messages: &[u8], fields: &[u8]) -> Prompt {
    const VALID_JSON: &str = "it was written from a value that had been read";
    Prompt {
        messages: serde_json::from_slice(messages).expect(VALID_JSON),
        fields: if fields.is_empty() {
            Default::default()
        } else {
            serde_json::from_slice(fields).expect(VALID_JSON)
        },
        ..Prompt::default()
    }
}

/// The rows of one class's `--data`. Of a large dataset, only an index is in memory.
#[derive(Debug, Default)]
pub struct Dataset {
    spool: Spool,
    rows: Vec<IndexedRow>,
    /// The messages of each turn of each row.
    turns: Vec<Extent>,
    /// The answer of each row. It is empty unless the class is graded by answers.
    pub(super) answers: Vec<Answer>,
    pub(super) media: MediaFiles,
    /// Whether any row asks for a schema or offers tools, by which its reply can be graded.
    pub has_formats: bool,
}

/// Where the parts of one row are kept.
#[derive(Debug)]
struct IndexedRow {
    first_turn: usize,
    fields: Extent,
    /// The words in the row's audio. It is empty if they are not known.
    spoken: Extent,
}

impl Dataset {
    /// Adds a row, and adds its text to `digest`.
    pub(super) fn add(&mut self, parsed_row: ParsedRow, digest: &mut Digest) -> Result<()> {
        self.has_formats = self.has_formats || !Formats::of(&parsed_row.fields).is_empty();
        let spoken = self.spool.add(parsed_row.spoken.as_deref().unwrap_or_default().as_bytes())?;
        parsed_row.spoken.iter().for_each(|spoken| digest.add_text(spoken));
        let row = StoredRow::new(parsed_row);
        row.add_to(digest);
        let fields = self.spool.add(row.fields.as_bytes())?;
        self.rows.push(IndexedRow { first_turn: self.turns.len(), fields, spoken });
        for turn in &row.turns {
            self.turns.push(self.spool.add(turn.as_bytes())?);
        }
        Ok(())
    }

    /// Call this after the last row has been added.
    pub(super) fn finish(&mut self) -> Result<()> {
        self.spool.flush().and(self.media.finish())
    }

    fn read(&self, extent: Extent) -> Vec<u8> {
        self.spool.read(extent).expect("a temporary file that has been written can be read")
    }

    /// The messages that one turn of a row adds, with the row's settings. Each file of media is only a placeholder.
    pub fn prompt(&self, row: usize, turn: usize) -> Prompt {
        let row = &self.rows[row];
        parsed(&self.read(self.turns[row.first_turn + turn]), &self.read(row.fields))
    }

    /// Reads the files of media in place of their placeholders in `request_prompt`. With `as_upload`, a file becomes the
    /// prompt's upload, and otherwise a part of its message.
    pub fn load_media(&self, request_prompt: &mut Prompt, as_upload: bool) -> io::Result<()> {
        self.media.load(request_prompt, as_upload)
    }

    /// Whether any row has a file of media.
    pub fn has_media(&self) -> bool {
        !self.media.is_empty()
    }

    /// Whether any row names a file of media, as opposed to holding its bytes or its URL.
    pub fn names_media_files(&self) -> bool {
        self.media.has_separate_files()
    }

    /// The right answer to the last turn of a row, if the file gives answers.
    pub fn answer(&self, row: usize) -> Option<&Answer> {
        self.answers.get(row)
    }

    /// The number of rows that give the words in their audio.
    pub(super) fn rows_with_spoken_text(&self) -> usize {
        self.rows.iter().filter(|row| !row.spoken.is_empty()).count()
    }

    /// The words in the audio of a row, if the file gives them.
    pub fn spoken(&self, row: usize) -> Option<String> {
        let extent = Some(self.rows[row].spoken).filter(|extent| !extent.is_empty())?;
        String::from_utf8(self.read(extent)).ok()
    }
}
