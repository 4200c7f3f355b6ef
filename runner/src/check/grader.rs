//! Compares a reply with its right answer.

mod choice;
mod number;

use loadline_shared::log::check::Grade;
use loadline_wire::ToolCall;
use regex::Regex;
use serde_json::{Value, json};

use crate::input::expectation::Answer;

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
    /// Turns a comparison with the right answer into a grade. `is_right` is `None` if the reply shows no answer. Such a
    /// reply is out of tokens if it was cut, and is otherwise wrong.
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
        Answer::Number(right) => number::given_in(reply).map(|given| number::equals(given, *right)),
        Answer::Choice { right, choices } => choice::picked_in(reply, choices).map(|given| given == *right),
        Answer::Json(right) => json_answers(reply).map(|given| {
            right.as_ref().is_none_or(|right| given.iter().any(|given| is_same_json(given, right)))
        }),
        // A canary leaves room enough for its code, unless the model reasons first.
        Answer::Code(code) => Some(text.replace(',', "").contains(&code.to_string()))
            .filter(|&has_code| has_code || !reply.has_reasoned),
    })
}

/// The text in lower case, with single spaces and straight apostrophes, and without Markdown's bold type or a full
/// stop at its end.
fn plain(text: &str) -> String {
    let text = text.to_lowercase().replace("**", "").replace('’', "'");
    text.split_whitespace().collect::<Vec<_>>().join(" ").trim_end_matches(['.', '。']).into()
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

/// The JSON values that could be meant as the reply's answer: its text, or its first tool call with and without the
/// tool's name.
fn json_answers(reply: &Reply<'_>) -> Option<Vec<Value>> {
    if let Some(call) = reply.calls.first() {
        let arguments = reply.arguments(call)?;
        return Some(vec![json!({"name": call.name, "arguments": arguments}), arguments]);
    }
    let fenced = || Some(reply.answer.split_once("```")?.1.split_once('\n')?.1.rsplit_once("```")?.0);
    Some(vec![reply.json_in(reply.answer).or_else(|| reply.json_in(fenced()?))?])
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
    pub fn assert_grades(expected: &Answer, is_cut: bool, replies: &[&str], wanted: Grade) {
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
        assert_grades(&expected, false, &["new  york.", "NYC", "**New** York"], Correct);
        assert_grades(&expected, false, &["It is New York", "York", ""], Wrong);
    }

    #[test]
    fn contains_needs_whole_words() {
        assert_grades(&Answer::Contains(vec!["4".into()]), false, &["It is 4.", "(4)"], Correct);
        assert_grades(&Answer::Contains(vec!["4".into()]), false, &["It is 14.", "4th"], Wrong);
        assert_grades(&Answer::Contains(vec!["北京".into()]), false, &["首都是北京市"], Correct);
    }

    #[test]
    fn json_ignores_the_order_of_keys_and_a_code_fence() {
        let expected = Answer::Json(Some(json!({"a": 1, "b": [2]})));
        assert_grades(
            &expected,
            false,
            &[r#"{"b": [2.0], "a": 1}"#, "Here:\n```json\n{\"a\":1,\"b\":[2]}\n```\nDone."],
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
