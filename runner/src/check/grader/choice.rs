//! Finds the choice that a reply picks.

use std::sync::LazyLock;

use regex::Regex;

use super::{Reply, has_words, pattern, plain};
use crate::input::expectation::index_of_letter;

/// The ways in which a reply picks a letter, with the surest first.
static PICKED: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    [
        r#"(?:\\boxed\{(?:\\text\{)?|(?i:answer|choice|option) is|(?i:answer)[*"]*[:>\n]|答案)[\s:：是*"(\[]*(?i:option )?([A-Z])\b"#,
        r"\b([A-Z])[*)]* is (?:the )?(?:correct|right)\b",
        // The reply opens with a letter.
        r"\A[\s*(\[]*(?i:option |choice )?([A-Za-z])(?:[*)\]:,]|\.(?:\s|\z)|[ \t]*(?:\n|\z))",
        // The reply ends with a letter.
        r"(?:\n|\bis|:)[\s*(\[]*([A-Z])[*)\].]*\z",
    ]
    .map(pattern)
});
/// Matches text whose first letter is not the reply's choice, as in "B or C", "A dog" and "I don't know".
static NO_PICK: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\A(?:[A-Z] (?:or|and) [A-Z]\b|[AI](?:['’]| [a-z]))"));
/// Text that begins with "A" or "I", and shows by its next word that the letter is meant.
static PICK_WITH_REASON: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\A[AI] (?:as|because|is|since|which)\b"));

/// The index of the choice that the reply picks: by its letter, or else by the text of exactly one choice.
pub fn picked_in(reply: &Reply<'_>, choices: &[String]) -> Option<usize> {
    let by_letter = |picked: &Regex| {
        let given = picked.captures_iter(reply.answer).last()?.get(1)?;
        let onwards = &reply.answer[given.start()..];
        let index = index_of_letter(given.as_str(), choices.len());
        index.filter(|_| !NO_PICK.is_match(onwards) || PICK_WITH_REASON.is_match(onwards))
    };
    let by_text = || {
        let text = plain(reply.answer);
        let is_named = |&index: &usize| {
            let choice = plain(&choices[index]);
            !choice.is_empty() && has_words(&text, &choice) && !has_words(&text, &format!("not {choice}"))
        };
        let named: Vec<usize> = (0..choices.len()).filter(is_named).collect();
        named.first().copied().filter(|_| named.len() == 1 && !reply.is_cut)
    };
    // The last pattern reads the end of the reply, which a reply that was cut does not have.
    let patterns = &PICKED[..PICKED.len() - usize::from(reply.is_cut)];
    patterns.iter().find_map(by_letter).or_else(by_text)
}

#[cfg(test)]
mod tests {
    use loadline_shared::log::check::Grade::{Correct, OutOfTokens, Wrong};

    use crate::check::grader::tests::assert_grades;
    use crate::input::expectation::Answer;

    fn animal(right: usize) -> Answer {
        Answer::Choice { right, choices: ["a cat", "a dog", "a cow"].map(String::from).into() }
    }

    #[test]
    fn a_letter_or_the_text_of_one_choice_is_taken() {
        let right = [
            "b",
            "(B)",
            "B. a dog",
            "Option B",
            "A dog barks, so the answer is B.",
            "The answer is option B",
            "**Answer:** B",
            "### Answer\nB",
            "<answer>B</answer>",
            r#"{"answer": "B"}"#,
            "答案:B",
            "Dogs bark, cats meow.\n\nB",
            "A. a cat - no\nB. a dog - yes\n\nSo **B** is correct.",
            "It is a dog.",
            "Answer: A dog",
        ];
        assert_grades(&animal(1), false, &right, Correct);
        let wrong = ["A", "C) a cow", "A cat or a dog", "Bees", "The answer is B or C", "It is not a dog."];
        assert_grades(&animal(1), false, &wrong, Wrong);
    }

    #[test]
    fn a_word_of_a_sentence_is_no_letter() {
        let ninth = Answer::Choice { right: 8, choices: vec![String::new(); 10] };
        assert_grades(&ninth, false, &["Answer: I don't know", "Answer: I'm not sure"], Wrong);
        assert_grades(&animal(0), false, &["The answer is A because it purrs"], Correct);
    }

    #[test]
    fn a_letter_decides_even_a_reply_that_was_cut() {
        assert_grades(&animal(1), true, &["B"], Correct);
        assert_grades(&animal(1), true, &["C"], Wrong);
        assert_grades(&animal(1), true, &["Let us think", "Go through them:\nA."], OutOfTokens);
    }
}
