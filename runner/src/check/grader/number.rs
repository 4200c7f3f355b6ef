//! Finds the number that a reply gives as its result.

use std::sync::LazyLock;

use regex::Regex;

use super::{Reply, last_capture, pattern};

/// A number that is not whole may differ from the right one by this share.
const TOLERANCE: f64 = 1e-6;
/// A number, such as `-$1,200.50`, `.5`, `3/4` or `2 million`. A minus counts only if no word or digit comes just before
/// it.
const NUMBER: &str = r"(?:\B-[$€£]?)?(?:(?:[0-9]{1,3}(?:,[0-9]{3})+\b|[0-9]+)(?:\.[0-9]+|/[1-9][0-9]*\b)?|\B\.[0-9]+)(?: (?:thousand|million|billion)\b)?";
const MULTIPLES: [(&str, f64); 3] = [(" thousand", 1e3), (" million", 1e6), (" billion", 1e9)];

/// Other ways to write numbers, above all in LaTeX, each with its plain form.
static SPELLINGS: LazyLock<[(Regex, &str); 5]> = LazyLock::new(|| {
    [
        (r"\\[!,$]", ""),
        (r"\{,\}", ","),
        ("−", "-"),
        (r"\\[dt]?frac\{(-?[0-9]+)\}\{([0-9]+)\}", "$1/$2"),
        // The 2 of square metres is no result.
        (r"(\p{L}\}?)\^\{?[23]\}?", "$1"),
    ]
    .map(|(written, plain)| (pattern(written), plain))
});
static ANY: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("({NUMBER})")));
/// The ways in which a reply marks a number as its result, with the surest first.
static MARKED: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    let answer = r"(?i:answer)(?: is|[*\s]*:)";
    [
        // After `####`, a number with a word behind it is a heading in Markdown.
        format!(r"(?:\\boxed\{{(?:\\text\{{)?|(?m:^)####)[\s$]*({NUMBER})(?:\s*\\text|\\?%|\s*\}}|\.?[ \t]*(?:\n|\z))"),
        format!(r"{answer}[^\n]*?\*\*[$€£]?({NUMBER})[^*\n0-9]*\*\*"),
        // The number must not be the start of a sum.
        format!(r"{answer}[\s:*$€£\\(]*({NUMBER})[*$%]*(?:\.?\s*\z|[.,]\s|\n| \(| \p{{L}}{{2}}[^=\n]*(?:\n|\z))"),
    ]
    .map(|text| pattern(&text))
});

/// The number that the reply marks as its result, or else its last. In a reply that was cut, the last number may be
/// only a step of the working.
pub fn given_in(reply: &Reply<'_>) -> Option<f64> {
    let respell =
        |text: String, (written, plain): &(Regex, &str)| written.replace_all(&text, *plain).into_owned();
    let text = SPELLINGS.iter().fold(reply.answer.to_owned(), respell);
    let last = || last_capture(&ANY, &text).filter(|&number| !reply.is_cut || number == text);
    value(MARKED.iter().find_map(|marked| last_capture(marked, &text)).or_else(last)?)
}

fn value(number: &str) -> Option<f64> {
    let multiple = MULTIPLES.iter().find_map(|&(word, factor)| Some((number.strip_suffix(word)?, factor)));
    let (digits, factor) = multiple.unwrap_or((number, 1.0));
    let digits = digits.replace([',', '$', '€', '£'], "");
    let (numerator, denominator) = digits.split_once('/').unwrap_or((&digits, "1"));
    Some(numerator.parse::<f64>().ok()? * factor / denominator.parse::<f64>().ok()?)
}

pub fn equals(given: f64, right: f64) -> bool {
    let are_whole = given.fract() == 0.0 && right.fract() == 0.0;
    (given - right).abs() <= if are_whole { 0.0 } else { TOLERANCE * right.abs() }
}

#[cfg(test)]
mod tests {
    use loadline_shared::log::check::Grade::{Correct, OutOfTokens, Wrong};

    use crate::check::grader::tests::assert_grades;
    use crate::input::expectation::Answer;

    #[test]
    fn the_marked_result_is_taken_or_else_the_last_number() {
        let right = [
            "3 + 4 = 7, so she has $1,200.",
            "So \\boxed{1200} after 3 days",
            "#### 1200\nThat took 2 steps.",
            "#### 1. April\n400\n#### 2. May\n800\n\nTotal: 1200",
            "The answer is **1,200**. It took 2 steps.",
            "The answer is 3 * 400 = 1200",
            "The answer is 3 times 400 = 1200",
            "**Final Answer:** She sold **1200** clips in 2 months.",
            "**Answer: 1200 clips** (400 in April and 800 in May)",
            "The answer is 1200 clips in 2 months.",
            "It is 1300-1200",
            "The area is 1200 m^2",
        ];
        assert_grades(&Answer::Number(1200.0), false, &right, Correct);
        let wrong = ["1200 - 1 = 1199", "It is -1200", "12000", "None", "1200? No, the answer is 7."];
        assert_grades(&Answer::Number(1200.0), false, &wrong, Wrong);
    }

    #[test]
    fn a_number_may_be_written_in_the_usual_ways() {
        let spellings =
            ["1200.00", "\\boxed{1{,}200}", "\\boxed{\\$1,\\!200}", "\\boxed{1\\,200}", "1.2 thousand"];
        assert_grades(&Answer::Number(1200.0), false, &spellings, Correct);
        assert_grades(
            &Answer::Number(0.5),
            false,
            &["It is .5", "\\boxed{\\frac{1}{2}}", "The answer is 2/4"],
            Correct,
        );
        assert_grades(&Answer::Number(-5.0), false, &["The answer is -$5", "−5"], Correct);
    }

    #[test]
    fn whole_numbers_must_be_equal() {
        assert_grades(&Answer::Number(1_234_567.0), false, &["1234568"], Wrong);
        assert_grades(&Answer::Number(0.333_333_3), false, &["1/3"], Correct);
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
}
