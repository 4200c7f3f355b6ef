//! Compares a reply with its right answer.

use std::sync::LazyLock;

use loadline_shared::log::check::Grade;
use loadline_wire::ToolCall;
use regex::Regex;
use serde_json::{Value, json};

use crate::input::expectation::{Answer, letter};

/// Two numbers are equal if they differ by at most this share of the right one.
const NUMBER_TOLERANCE: f64 = 1e-6;
/// A number, with optional commas between thousands. A minus counts only if no word or digit comes just before it.
const NUMBER: &str = r"(?:\B[-−])?(?:[0-9]{1,3}(?:,[0-9]{3})+\b|[0-9]+)(?:\.[0-9]+)?";

static ANY_NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("({NUMBER})")));
/// A number that the reply marks as its result.
static MARKED_NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(
        r"(?:####|\\boxed\{{|(?i:answer)(?: is|\W*:))[\s:*$\\]*({NUMBER})(?:[*$]*(?:\.?\s*\z|\.\s|\n)|\}})"
    ))
});
/// A letter that the reply marks as its choice.
static MARKED_LETTER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?:\\boxed\{(?:\\text\{)?|(?i:answer|choice|option)(?: is|\W*:))[\s:*(\[]*([A-Z])\b")
});
/// A reply that is one letter, or begins with one that is not a word of a sentence.
static OPENING_LETTER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\A[\s*(\[]*([A-Za-z])(?:[*)\]:,]|\.(?:\s|\z)|[ \t]*(?:\n|\z))"));

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the patterns are written here, and tested")
}

/// A reply, as it is graded.
pub struct Reply<'a> {
    /// The text, without any reasoning and without white space at its ends.
    pub answer: &'a str,
    pub calls: &'a [ToolCall],
    /// The reply reached its limit on tokens.
    pub is_cut: bool,
    /// The model spent some of its tokens on reasoning.
    pub has_reasoned: bool,
}

impl Reply<'_> {
    /// The grade of a reply that `is_right` or not. It is `None` if the reply shows no answer, which more tokens might
    /// have changed.
    pub fn grade(&self, is_right: Option<bool>) -> Grade {
        match is_right {
            Some(true) => Grade::Correct,
            None if self.is_cut => Grade::OutOfTokens,
            Some(false) | None => Grade::Wrong,
        }
    }

    /// Reads `text` as JSON. `ignore_eos` drives a reply on past its end, so in a reply that was cut, anything may
    /// follow the value.
    pub fn json_in(&self, text: &str) -> Option<Value> {
        match self.is_cut {
            true => serde_json::Deserializer::from_str(text).into_iter().next()?.ok(),
            false => serde_json::from_str(text).ok(),
        }
    }

    /// The arguments of a call. A tool without parameters may be called with none.
    pub fn arguments(&self, call: &ToolCall) -> Option<Value> {
        if call.arguments.is_empty() && !self.is_cut {
            Some(json!({}))
        } else {
            self.json_in(&call.arguments)
        }
    }
}

pub fn grade(expected: &Answer, reply: &Reply<'_>) -> Grade {
    let found = |is_found: bool| is_found.then_some(true);
    let text = reply.answer;
    reply.grade(match expected {
        Answer::Exact(answers) => found(answers.iter().any(|answer| plain(answer) == plain(text))),
        Answer::Contains(answers) => {
            found(answers.iter().any(|answer| has_words(&plain(text), &plain(answer))))
        }
        Answer::Regex(pattern) => found(pattern.is_match(text)),
        Answer::Number(right) => {
            number(reply).map(|given| (given - right).abs() <= NUMBER_TOLERANCE * right.abs())
        }
        Answer::Choice { right, choices } => choice(reply, choices).map(|given| given == *right),
        Answer::Json(right) => json_answers(reply).map(|given| {
            right.as_ref().is_none_or(|right| given.iter().any(|given| is_same_json(given, right)))
        }),
        // A canary leaves room enough for its code, unless the model reasons first.
        Answer::Code(code) => {
            Some(text.contains(&code.to_string())).filter(|&has_code| has_code || !reply.has_reasoned)
        }
    })
}

/// The text in lower case, with single spaces, and without a full stop at its end.
fn plain(text: &str) -> String {
    text.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ").trim_end_matches(['.', '。']).into()
}

/// Whether `text` has `words` in it, and not as a part of a longer word or number. Scripts without spaces have no such
/// parts.
fn has_words(text: &str, words: &str) -> bool {
    let joins = |a: Option<char>, b: Option<char>| {
        [a, b].iter().all(|c| c.is_some_and(|c| c.is_numeric() || c.is_lowercase()))
    };
    text.match_indices(words).any(|(start, _)| {
        !joins(text[..start].chars().next_back(), words.chars().next())
            && !joins(words.chars().next_back(), text[start + words.len()..].chars().next())
    })
}

fn last_capture<'a>(pattern: &Regex, text: &'a str) -> Option<&'a str> {
    Some(pattern.captures_iter(text).last()?.get(1)?.as_str())
}

/// The number that the reply marks as its result, or else its last. In a reply that was cut, the last number may be
/// only a step of the working.
fn number(reply: &Reply<'_>) -> Option<f64> {
    let last =
        || last_capture(&ANY_NUMBER, reply.answer).filter(|&number| !reply.is_cut || number == reply.answer);
    last_capture(&MARKED_NUMBER, reply.answer).or_else(last)?.replace(',', "").replace('−', "-").parse().ok()
}

/// The index of the choice that the reply picks: by a marked letter, by an opening letter, or by one choice's text.
fn choice(reply: &Reply<'_>, choices: &[String]) -> Option<usize> {
    let by_letter = |pattern: &Regex| {
        let given = last_capture(pattern, reply.answer)?;
        (0..choices.len()).find(|&index| given.eq_ignore_ascii_case(&letter(index).to_string()))
    };
    let by_text = || {
        let text = plain(reply.answer);
        let is_named =
            |&index: &usize| !choices[index].trim().is_empty() && has_words(&text, &plain(&choices[index]));
        let named: Vec<usize> = (0..choices.len()).filter(is_named).collect();
        named.first().copied().filter(|_| named.len() == 1 && !reply.is_cut)
    };
    by_letter(&MARKED_LETTER).or_else(|| by_letter(&OPENING_LETTER)).or_else(by_text)
}

/// The JSON values that could be meant as the reply's answer: its text, or its first tool call with and without the
/// tool's name.
fn json_answers(reply: &Reply<'_>) -> Option<Vec<Value>> {
    if let Some(call) = reply.calls.first() {
        let arguments = reply.arguments(call)?;
        return Some(vec![json!({"name": call.name, "arguments": arguments}), arguments]);
    }
    let fenced = reply
        .answer
        .strip_prefix("```")
        .and_then(|rest| Some(rest.split_once('\n')?.1.rsplit_once("```")?.0));
    Some(vec![reply.json_in(fenced.unwrap_or(reply.answer))?])
}

/// Whether two values are equal, with 1 equal to 1.0.
fn is_same_json(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same_json(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| is_same_json(a, b)))
        }
        _ => a == b,
    }
}

#[cfg(test)]
mod tests {
    use loadline_shared::log::check::Grade::{Correct, OutOfTokens, Wrong};

    use super::*;

    #[track_caller]
    fn assert_grades(expected: &Answer, is_cut: bool, replies: &[&str], wanted: Grade) {
        for answer in replies {
            assert_eq!(
                grade(expected, &Reply { answer, calls: &[], is_cut, has_reasoned: false }),
                wanted,
                "{answer}"
            );
        }
    }

    #[test]
    fn exact_ignores_only_case_spacing_and_a_full_stop() {
        let expected = Answer::Exact(vec!["New York".into(), "NYC".into()]);
        assert_grades(&expected, false, &["new  york.", "NYC"], Correct);
        assert_grades(&expected, false, &["It is New York", "York", ""], Wrong);
    }

    #[test]
    fn contains_needs_whole_words() {
        assert_grades(&Answer::Contains(vec!["4".into()]), false, &["It is 4.", "(4)"], Correct);
        assert_grades(&Answer::Contains(vec!["4".into()]), false, &["It is 14.", "4th"], Wrong);
        assert_grades(&Answer::Contains(vec!["北京".into()]), false, &["首都是北京市"], Correct);
    }

    #[test]
    fn number_takes_the_marked_result_or_else_the_last_number() {
        let right = [
            "3 + 4 = 7, so she has $1,200.",
            "1200.00",
            "So \\boxed{1200} after 3 days",
            "#### 1200\nThat took 2 steps.",
            "The answer is **1,200**. It took 2 steps.",
            "The answer is 3 * 400 = 1200",
            "It is 1300-1200",
        ];
        assert_grades(&Answer::Number(1200.0), false, &right, Correct);
        assert_grades(
            &Answer::Number(1200.0),
            false,
            &["1200 - 1 = 1199", "It is -1200", "12000", "None"],
            Wrong,
        );
    }

    #[test]
    fn a_step_of_the_working_in_a_cut_reply_is_no_answer() {
        assert_grades(
            &Answer::Number(72.0),
            true,
            &["First, 48 + 24 = 72, and then", "She has 48"],
            OutOfTokens,
        );
        assert_grades(&Answer::Number(72.0), true, &["72", "#### 72\nNext question: 5"], Correct);
    }

    #[test]
    fn choice_takes_a_letter_or_the_text_of_one_choice() {
        let expected =
            Answer::Choice { right: 1, choices: ["a cat", "a dog", "a cow"].map(String::from).into() };
        let right = [
            "B",
            "b",
            "(B)",
            "B. a dog",
            "A dog barks, so the answer is B.",
            "**Answer:** B",
            "It is a dog.",
        ];
        assert_grades(&expected, false, &right, Correct);
        assert_grades(&expected, false, &["A", "C) a cow", "A cat or a dog", "Bees"], Wrong);
    }

    #[test]
    fn a_letter_decides_even_a_reply_that_was_cut() {
        let expected = Answer::Choice { right: 1, choices: vec![String::new(); 4] };
        assert_grades(&expected, true, &["B"], Correct);
        assert_grades(&expected, true, &["C"], Wrong);
        assert_grades(&expected, true, &["Let us think"], OutOfTokens);
    }

    #[test]
    fn json_ignores_the_order_of_keys_and_a_code_fence() {
        let expected = Answer::Json(Some(json!({"a": 1, "b": [2]})));
        assert_grades(
            &expected,
            false,
            &[r#"{"b": [2.0], "a": 1}"#, "```json\n{\"a\":1,\"b\":[2]}\n```"],
            Correct,
        );
        assert_grades(&expected, false, &[r#"{"a": 1}"#, r#"{"a":1,"b":[2]} and more"#], Wrong);
        assert_grades(&expected, true, &[r#"{"a": 1, "b"#], OutOfTokens);
    }

    #[test]
    fn a_canary_runs_out_of_tokens_only_by_reasoning() {
        let cut = |has_reasoned| {
            grade(&Answer::Code(12), &Reply { answer: "Well", calls: &[], is_cut: true, has_reasoned })
        };
        assert_eq!([cut(false), cut(true)], [Wrong, OutOfTokens]);
    }
}
