//! Reads the right answer of a row, and the choices of a multiple-choice question.

use loadline_shared::base::text::Invalid;
use loadline_shared::plan::Grader;
use regex::RegexBuilder;
use serde_json::Value;

use super::Result;
use super::number::parse_number;
use super::row::{Row, as_written, quoted_names};
use super::settings::parse_embedded_json;
use crate::input::expectation::{Answer, letter};

/// The fields that may hold a list of choices, as in MMLU and MMLU-Pro.
const CHOICE_FIELDS: [&str; 2] = ["choices", "options"];
const MAX_CHOICES: usize = 26;
/// A question that has its choices in its own text is taken to have at least this many.
const ASSUMED_CHOICES: usize = 5;
/// GSM8K has the worked solution before this mark, and the number after it.
const RESULT_MARK: &str = "####";
/// The limit on the memory of one compiled pattern.
const MAX_PATTERN_BYTES: usize = 1 << 20;

/// Where a dataset's answers are, and how they are graded.
#[derive(Debug, Clone, Copy)]
pub struct AnswerField<'a> {
    pub name: &'a str,
    /// `None` leaves the grader to the form of each answer.
    pub grader: Option<Grader>,
}

/// The answer of one row.
#[derive(Debug)]
pub struct RowAnswer {
    pub answer: Answer,
    /// The text that lists the row's choices, and follows its question.
    pub listed_choices: Option<String>,
}

impl AnswerField<'_> {
    /// Takes the answer and any choices out of `row`. Returns `None` if the answer is blank.
    pub fn take(self, row: &mut Row) -> Result<Option<RowAnswer>> {
        if !row.has(&[self.name]) {
            let cause =
                format!("there is no field {} with the answer", quoted_names([self.name].into_iter()));
            let remedy =
                format!("The line has {}. Name one of those with --expect-field", quoted_names(row.names()));
            return Err(Invalid::new(cause, remedy));
        }
        let Some((_, value)) = row.take(&[self.name])? else { return Ok(None) };
        let choices = take_choices(row)?;
        let listed_choices = (!choices.is_empty()).then(|| listed(&choices));
        let answer = read(self.grader.unwrap_or_else(|| grader_for(&value, &choices)), value, choices);
        Ok(Some(RowAnswer { answer: answer.map_err(|invalid| invalid.at(self.name))?, listed_choices }))
    }
}

/// Takes out a list of choices, or the columns A, B, C and so on.
fn take_choices(row: &mut Row) -> Result<Vec<String>> {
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
    let mut choices = Vec::new();
    while (!choices.is_empty() || row.has(&["B"]))
        && choices.len() < MAX_CHOICES
        && let Some((_, choice)) = row.take(&[&letter(choices.len()).to_string()])?
    {
        choices.push(as_written(&choice));
    }
    Ok(choices)
}

fn listed(choices: &[String]) -> String {
    let lines: String =
        choices.iter().enumerate().map(|(index, text)| format!("{}. {text}\n", letter(index))).collect();
    format!("\n\n{lines}\nReply with the letter of the right choice.\nAnswer:")
}

/// The grader that suits the form of an answer.
fn grader_for(value: &Value, choices: &[String]) -> Grader {
    match parse_embedded_json("", value.clone()) {
        _ if !choices.is_empty() => Grader::Choice,
        Ok(Value::Object(_)) => Grader::Json,
        _ if number(value).is_some() => Grader::Number,
        _ => Grader::Contains,
    }
}

fn number(value: &Value) -> Option<f64> {
    let text = as_written(value);
    let text = text.rsplit(RESULT_MARK).next()?.trim();
    parse_number(text, '.').or_else(|| parse_number(text, ','))
}

fn read(grader: Grader, value: Value, choices: Vec<String>) -> Result<Answer> {
    let written = as_written(&value);
    // A list gives several answers, of which any is right.
    let texts = || match parse_embedded_json("", value.clone()) {
        Ok(Value::Array(list)) if !list.is_empty() => list.iter().map(as_written).collect(),
        _ => vec![written.clone()],
    };
    match grader {
        Grader::Exact => Ok(Answer::Exact(texts())),
        Grader::Contains => Ok(Answer::Contains(texts())),
        Grader::Number => number(&value).map(Answer::Number).ok_or_else(|| {
            Invalid::value(&written, "a number", format!("Give the number alone, or after {RESULT_MARK}"))
        }),
        Grader::Choice => choice(written.trim(), choices),
        Grader::Regex => {
            RegexBuilder::new(&written).size_limit(MAX_PATTERN_BYTES).build().map(Answer::Regex).map_err(
                |error| {
                    let error = error.to_string();
                    Invalid::value(
                        &written,
                        "a regular expression",
                        format!("Correct it ({})", error.lines().last().unwrap_or_default()),
                    )
                },
            )
        }
        Grader::Json => Ok(Answer::Json(Some(parse_embedded_json("the answer", value)?))),
    }
}

/// Reads a choice as a letter, as an index from 0 as in MMLU, or as the text of one of `choices`.
fn choice(written: &str, mut choices: Vec<String>) -> Result<Answer> {
    let bare = written.trim_matches(['(', ')', '.']);
    let by_letter = (0..MAX_CHOICES).find(|&index| bare.eq_ignore_ascii_case(&letter(index).to_string()));
    if let Some(right) = by_letter.filter(|_| choices.is_empty()) {
        choices.resize(ASSUMED_CHOICES.max(right + 1), String::new());
    }
    let by_index = written.parse::<f64>().ok().filter(|index| index.fract() == 0.0 && *index >= 0.0);
    let by_text = || choices.iter().position(|choice| choice.trim().eq_ignore_ascii_case(written));
    let right = by_letter.or(by_index.map(|index| index as usize)).filter(|&right| right < choices.len());
    match right.or_else(by_text) {
        Some(right) => Ok(Answer::Choice { right, choices }),
        None => {
            let remedy = "Give its letter, or with a list of choices its text or its index, counted from 0";
            Err(Invalid::value(written, "one of the choices", remedy))
        }
    }
}
