//! Removes prompts from error messages. A server that refuses a request may quote it, and the message ends up in
//! reports that people share.

use memchr::memmem;

/// A message that shares this many consecutive words with the request is quoting the request.
const MIN_ECHO_WORDS: usize = 4;

/// Returns `message` with `[prompt]` in place of each run of words that also occurs in the request's `body`.
pub fn without_echo(message: &str, body: &[u8]) -> String {
    let words: Vec<&str> = message.split(' ').collect();
    let mut is_echoed = vec![false; words.len()];
    for (first, phrase) in words.windows(MIN_ECHO_WORDS).enumerate() {
        // Punctuation is trimmed, because the server puts its own quotation marks around what it quotes.
        let phrase = phrase.join(" ");
        if memmem::find(body, phrase.trim_matches(|c: char| !c.is_alphanumeric()).as_bytes()).is_some() {
            is_echoed[first..first + MIN_ECHO_WORDS].fill(true);
        }
    }
    let marked: Vec<(&str, bool)> = words.into_iter().zip(is_echoed).collect();
    let runs = marked.chunk_by(|(_, left), (_, right)| *left && *right);
    let kept = runs.map(|run| match run[0] {
        (_, true) => "[prompt]",
        (word, false) => word,
    });
    kept.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    const BODY: &[u8] =
        br#"{"model":"meta-llama/Llama-3.1-8B-Instruct","prompt":"red cat sat on the warm mat"}"#;

    #[test]
    fn a_quoted_prompt_is_blanked() {
        let message = "HTTP 400 Bad Request: 'input': 'red cat sat on the warm mat', is too long";
        assert_eq!(without_echo(message, BODY), "HTTP 400 Bad Request: 'input': [prompt] is too long");
    }

    #[test]
    fn a_message_that_shares_only_a_few_words_is_kept() {
        let message = "The model meta-llama/Llama-3.1-8B-Instruct does not exist on the server";
        assert_eq!(without_echo(message, BODY), message);
    }
}
