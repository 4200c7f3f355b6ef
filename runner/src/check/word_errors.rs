//! Counts the words that a transcript gets wrong.

use loadline_shared::log::check::WordErrors;
use unicode_segmentation::UnicodeSegmentation;

/// Counting takes a time that grows with the product of both lengths. Two hours of speech have fewer words than this.
const MAX_COMPARED_WORDS: usize = 20_000;

/// Compares a `transcript` with the text that was `spoken`. Letter case and punctuation do not count, and each Chinese
/// character is a word. Returns `None` if nothing was spoken, or too much.
pub fn count(spoken: &str, transcript: &str) -> Option<WordErrors> {
    let [spoken, transcript] = [spoken, transcript].map(|text| text.to_lowercase().replace('’', "'"));
    let [spoken, mut transcript] =
        [&spoken, &transcript].map(|text| text.unicode_words().collect::<Vec<&str>>());
    if !(1..=MAX_COMPARED_WORDS).contains(&spoken.len()) {
        return None;
    }
    // A model that loops may write without end, and each word so far past the spoken ones is an error.
    let surplus = transcript.split_off(transcript.len().min(2 * MAX_COMPARED_WORDS)).len();
    let errors = strsim::generic_levenshtein(&spoken, &transcript) + surplus;
    Some(WordErrors { spoken: spoken.len() as u32, errors: errors as u32 })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn errors(spoken: &str, transcript: &str) -> Option<(u32, u32)> {
        count(spoken, transcript).map(|words| (words.errors, words.spoken))
    }

    #[test]
    fn letter_case_and_punctuation_are_no_errors() {
        assert_eq!(errors("IT'S WELL KNOWN", " It’s well-known."), Some((0, 3)));
    }

    #[test]
    fn a_replaced_an_added_and_a_missing_word_are_one_error_each() {
        assert_eq!(errors("one two three four five six", "one too three and four five"), Some((3, 6)));
    }

    #[test]
    fn each_chinese_character_is_a_word() {
        assert_eq!(errors("今天天气很好", "今天天气真好。"), Some((1, 6)));
    }

    #[test]
    fn a_text_without_words_has_no_error_rate() {
        assert_eq!(errors("…", "you"), None);
    }
}
