//! Reads the choices of a multiple-choice question, and which of them is right.

use loadline_shared::base::text::Invalid;
use loadline_shared::plan::Grader;
use serde_json::Value;

use super::Result;
use super::row::{Position, Row, as_written};
use super::settings::parse_embedded_json;
use crate::input::expectation::{Answer, index_of_letter, letter};

/// The fields that may hold a list of choices, as in MMLU and MMLU-Pro.
const CHOICE_FIELDS: [&str; 2] = ["choices", "options"];
const MAX_CHOICES: usize = 26;
/// A question that has its choices in its own text is taken to have at least this many.
const ASSUMED_CHOICES: usize = 5;

/// Takes out a list of choices, or the columns A, B, C and so on. A blank choice keeps its place.
pub fn take(row: &mut Row) -> Result<Vec<String>> {
    if let Some((name, list)) = row.take(&CHOICE_FIELDS)? {
        return match parse_embedded_json(name, list)? {
            Value::Array(list) if list.len() <= MAX_CHOICES => Ok(list.iter().map(as_written).collect()),
            other => {
                let remedy =
                    format!("Give a JSON list of up to {MAX_CHOICES} texts, or columns A, B, C and D");
                Err(Invalid::value(&as_written(&other), "a list of choices", remedy).at(name))
            }
        };
    }
    let letters = (0..MAX_CHOICES).map(|index| letter(index).to_string());
    let columns: Vec<String> = letters.take_while(|name| row.has(&[name]) && row.has(&["B"])).collect();
    let mut choices = Vec::new();
    for name in &columns {
        choices.push(row.take(&[name])?.map(|(_, choice)| as_written(&choice)).unwrap_or_default());
    }
    while choices.pop_if(|last| last.is_empty()).is_some() {}
    Ok(choices)
}

/// The text that lists the choices under their question.
pub fn listed(choices: &[String], grader: Grader) -> String {
    let filled = choices.iter().enumerate().filter(|(_, text)| !text.is_empty());
    let lines: String = filled.map(|(index, text)| format!("{}. {text}\n", letter(index))).collect();
    let request = if grader == Grader::Choice { "Reply with the letter of the right choice.\n" } else { "" };
    format!("\n\n{lines}\n{request}Answer:")
}

/// Whether an answer is one capital letter, as for a question that has its choices in its own text.
pub fn is_a_letter(value: &Value) -> bool {
    matches!(as_written(value).trim().as_bytes(), [b'A'..=b'J'])
}

fn by_letter(value: &Value) -> Option<usize> {
    index_of_letter(as_written(value).trim().trim_matches(['(', ')', '.']), MAX_CHOICES)
}

/// The answer that `value` gives: a letter, an index from 0 as in MMLU, or the text of one of `choices`.
pub fn answer(value: &Value, mut choices: Vec<String>) -> Result<Answer> {
    if let Some(right) = by_letter(value).filter(|_| choices.is_empty()) {
        choices.resize(ASSUMED_CHOICES.max(right + 1), String::new());
    }
    let Meanings { as_index, as_text } = Meanings::of(value, &choices);
    match by_letter(value).filter(|&right| right < choices.len()).or(as_index).or(as_text) {
        Some(right) => Ok(Answer::Choice { right, choices }),
        None => {
            let remedy = "Give its letter, or with a list of choices its text or its index, counted from 0";
            Err(Invalid::value(&as_written(value), "one of the choices", remedy))
        }
    }
}

/// The choices that an answer could stand for, if it is not the letter of one.
#[derive(Debug, Clone, Copy, Default)]
pub struct Meanings {
    as_index: Option<usize>,
    as_text: Option<usize>,
}

impl Meanings {
    pub fn of(value: &Value, choices: &[String]) -> Self {
        if by_letter(value).is_some_and(|right| right < choices.len()) {
            return Self::default();
        }
        let written = as_written(value);
        let index = written.trim().parse::<f64>().ok().filter(|index| index.fract() == 0.0 && *index >= 0.0);
        Self {
            as_index: index.map(|index| index as usize).filter(|&index| index < choices.len()),
            as_text: choices.iter().position(|choice| choice.trim().eq_ignore_ascii_case(written.trim())),
        }
    }
}

/// Works out whether a file gives its answers by index or by text. Where the choices are small numbers, a row alone
/// does not show that.
#[derive(Debug, Default)]
pub struct Convention {
    has_index: bool,
    has_text: bool,
    /// The rows that could be read in both ways: the number of each among the answers, its place in the file, and the
    /// choice that it names as text.
    ambiguous: Vec<(usize, Position, usize)>,
}

impl Convention {
    pub fn add(&mut self, nth: usize, position: Position, meanings: Meanings) {
        match (meanings.as_index, meanings.as_text) {
            (Some(_), None) => self.has_index = true,
            (None, Some(_)) => self.has_text = true,
            (Some(index), Some(text)) if index != text => self.ambiguous.push((nth, position, text)),
            _ => {}
        }
    }

    /// Settles the ambiguous `answers`, which have so far been read as indexes. They are read as texts if the file's
    /// other rows give texts. The file is refused if those rows give both forms, or neither.
    pub fn apply(self, answers: &mut [Answer]) -> Result<()> {
        for (nth, position, as_text) in self.ambiguous {
            if self.has_index == self.has_text {
                let cause = "the answer may be the index of one choice or the text of another";
                return Err(
                    Invalid::new(cause, "Give the letter of the right choice").at(position.to_string())
                );
            }
            if let (true, Answer::Choice { right, .. }) = (self.has_text, &mut answers[nth]) {
                *right = as_text;
            }
        }
        Ok(())
    }
}
