//! Reads the right answer of a row.

use loadline_shared::base::text::Invalid;
use loadline_shared::plan::{Class, Grader};
use regex::RegexBuilder;
use serde_json::Value;

use super::Result;
use super::choices::{self, Meanings};
use super::number::parse_number;
use super::row::{Row, as_written, quoted_names};
use super::settings::parse_embedded_json;
use crate::input::expectation::Answer;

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
    /// A row need not have an answer, and any JSON is then right. Only an object or a list counts as an answer.
    is_optional: bool,
}

/// The answer of one row.
#[derive(Debug)]
pub struct RowAnswer {
    pub answer: Answer,
    /// The text that lists the row's choices, and follows its question.
    pub listed_choices: Option<String>,
    /// What the answer could mean, if it picks a choice and is no letter.
    pub meanings: Meanings,
}

impl<'a> AnswerField<'a> {
    /// The field with the answers of `class`, or `None` if it is not graded.
    pub fn of(class: &'a Class) -> Option<Self> {
        let named = class.answer_field();
        class.is_graded().then(|| Self {
            name: named.unwrap_or(Class::ANSWER_FIELD),
            grader: class.grader,
            is_optional: named.is_none(),
        })
    }

    /// Takes the answer and any choices out of `row`. Returns `None` if the answer is blank.
    pub fn take(self, row: &mut Row) -> Result<Option<RowAnswer>> {
        if self.is_optional {
            let value =
                row.take(&[self.name])?.and_then(|(name, value)| parse_embedded_json(name, value).ok());
            let answer = Answer::Json(value.filter(|value| value.is_object() || value.is_array()));
            return Ok(Some(RowAnswer { answer, listed_choices: None, meanings: Meanings::default() }));
        }
        if !row.has(&[self.name]) {
            let cause =
                format!("there is no field {} with the answer", quoted_names([self.name].into_iter()));
            let remedy =
                format!("The line has {}. Name one of those with --expect-field", quoted_names(row.names()));
            return Err(Invalid::new(cause, remedy));
        }
        let Some((_, value)) = row.take(&[self.name])? else { return Ok(None) };
        let choices = choices::take(row)?;
        let grader = self.grader.unwrap_or_else(|| grader_for(&value, &choices));
        let listed_choices = (!choices.is_empty()).then(|| choices::listed(&choices, grader));
        let meanings =
            if grader == Grader::Choice { Meanings::of(&value, &choices) } else { Meanings::default() };
        let answer = read(grader, value, choices).map_err(|invalid| invalid.at(self.name))?;
        Ok(Some(RowAnswer { answer, listed_choices, meanings }))
    }
}

/// The grader that suits the form of an answer.
fn grader_for(value: &Value, choices: &[String]) -> Grader {
    match parse_embedded_json("", value.clone()) {
        _ if !choices.is_empty() || choices::is_a_letter(value) => Grader::Choice,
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
        Grader::Choice => choices::answer(&value, choices),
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
