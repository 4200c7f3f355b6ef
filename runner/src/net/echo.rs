//! A server that refuses a request may quote it, and its message goes into pages that are passed on.

use memchr::memmem;

/// This many words in a row are no coincidence.
const SHORTEST_ECHO: usize = 4;

/// `message`, with `[prompt]` for each stretch of words that it has from the request's `body`.
pub fn without_echo(message: &str, body: &[u8]) -> String {
    let words: Vec<&str> = message.split(' ').collect();
    let mut is_echoed = vec![false; words.len()];
    for (first, stretch) in words.windows(SHORTEST_ECHO).enumerate() {
        // The words at an echo's ends have the server's own quotes on them.
        let stretch = stretch.join(" ");
        if memmem::find(body, stretch.trim_matches(|c: char| !c.is_alphanumeric()).as_bytes()).is_some() {
            is_echoed[first..first + SHORTEST_ECHO].fill(true);
        }
    }
    let marked: Vec<(&str, bool)> = words.into_iter().zip(is_echoed).collect();
    let stretches =
        marked.chunk_by(|a, b| a.1 && b.1).map(|same| if same[0].1 { "[prompt]" } else { same[0].0 });
    stretches.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quoted_prompt_is_blanked_and_the_rest_is_kept() {
        let body = br#"{"model":"meta-llama/Llama-3.1-8B-Instruct","prompt":"red cat sat on the warm mat"}"#;
        let quoted = "HTTP 400 Bad Request: 'input': 'red cat sat on the warm mat', is too long";
        assert_eq!(without_echo(quoted, body), "HTTP 400 Bad Request: 'input': [prompt] is too long");
        let own = "The model meta-llama/Llama-3.1-8B-Instruct does not exist on the server";
        assert_eq!(without_echo(own, body), own);
    }
}
