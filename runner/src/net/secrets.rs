//! Removes credentials from the text that a server sends back.

use std::collections::HashSet;

use loadline_shared::plan::MIN_SECRET_LENGTH;
use url::form_urlencoded::byte_serialize;

/// Any run of this many bytes of a secret is blanked, because a server may truncate a secret or escape a part of it.
const PIECE_BYTES: usize = 8;
/// A secret that is shorter than a piece is blanked only as a whole word, and only if it has at least this many bytes.
const MIN_SECRET_BYTES: usize = 3;
const BLANK: &str = "[secret]";

/// The credentials of a run, in every spelling that a server might echo.
#[derive(Debug)]
pub struct Secrets {
    /// Every run of `PIECE_BYTES` bytes of every secret, in lower case.
    pieces: HashSet<[u8; PIECE_BYTES]>,
    /// The secrets and the parts of secrets that are shorter than a piece, in lower case.
    short: Vec<String>,
    /// The secrets that are too long to occur in a text by chance.
    long: Vec<String>,
}

impl Secrets {
    pub fn new<'a>(values: impl Iterator<Item = &'a str>) -> Self {
        let values: Vec<&str> = values.collect();
        // A secret may come back URL-encoded, or escaped for JSON.
        let spellings = values.iter().flat_map(|&value| {
            [
                value.into(),
                value.replace(' ', "+"),
                value.replace('/', "\\/"),
                byte_serialize(value.as_bytes()).collect(),
            ]
        });
        let spellings: Vec<String> = spellings.map(|value| value.to_ascii_lowercase()).collect();
        // A server may echo the token of `Bearer token` without its scheme, and a cookie's value without its name.
        let tokens = spellings.iter().map(|value| {
            ["bearer", "basic"]
                .iter()
                .find_map(|scheme| value.strip_prefix(scheme)?.strip_prefix([' ', '+']))
                .unwrap_or(value)
        });
        let words: Vec<&str> = tokens.flat_map(str::split_whitespace).collect();
        let parts = words.iter().flat_map(|&word| word.split([':', '=', ';']).chain([word]));
        Self {
            pieces: words.iter().flat_map(|word| word.as_bytes().array_windows().copied()).collect(),
            short: parts
                .filter(|part| (MIN_SECRET_BYTES..PIECE_BYTES).contains(&part.len()))
                .map(Into::into)
                .collect(),
            long: values
                .iter()
                .flat_map(|value| value.split([' ', ':', ';', '=']))
                .filter(|part| part.len() >= MIN_SECRET_LENGTH)
                .map(Into::into)
                .collect(),
        }
    }

    /// Returns a prompt or a reply with `[secret]` in place of each whole secret. [`blank`](Self::blank) would also
    /// change ordinary words, such as "empty" if the key is `EMPTY`.
    pub fn blank_in_prose(&self, text: &str) -> String {
        self.long.iter().fold(text.into(), |text: String, secret| text.replace(secret, BLANK))
    }

    /// Returns `text` with `[secret]` in place of each secret.
    pub fn blank(&self, text: &str) -> String {
        let lower = text.to_ascii_lowercase();
        let mut is_secret = vec![false; text.len()];
        for (at, _) in
            lower.as_bytes().array_windows().enumerate().filter(|(_, piece)| self.pieces.contains(*piece))
        {
            is_secret[at..at + PIECE_BYTES].fill(true);
        }
        for (at, secret) in self.short.iter().flat_map(|short| lower.match_indices(short)) {
            let end = at + secret.len();
            if !lower[..at].ends_with(char::is_alphabetic) && !lower[end..].starts_with(char::is_alphabetic) {
                is_secret[at..end].fill(true);
            }
        }
        let marked: Vec<(char, bool)> = text.char_indices().map(|(at, c)| (c, is_secret[at])).collect();
        let runs = marked.chunk_by(|(_, left), (_, right)| *left && *right);
        runs.map(|run| match run[0] {
            (_, true) => BLANK.into(),
            (character, false) => character.to_string(),
        })
        .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prose_loses_only_whole_long_secrets() {
        let secrets = Secrets::new(["EMPTY", "Bearer sk-document-12345"].into_iter());
        assert_eq!(
            secrets.blank_in_prose("An empty document: sk-document-12345."),
            "An empty document: [secret]."
        );
    }

    #[test]
    fn prose_loses_the_bare_value_of_a_cookie() {
        let secrets = Secrets::new(["id=0123456789abcdef0123; theme=dark"].into_iter());
        assert_eq!(secrets.blank_in_prose("A dark 0123456789abcdef0123."), "A dark [secret].");
    }

    #[test]
    fn a_secret_is_blanked_whole_cut_escaped_or_in_another_case() {
        let secrets =
            Secrets::new(["Bearer sk-Abcdefgh/ijklmnopq", "me:cat", "x", "ab/cd+ef/gh"].into_iter());
        for (echoed, expected) in [
            ("語 Bearer sk-Abcdefgh/ijklmnopq.", "語 Bearer [secret]."),
            ("key sk-abcdef...", "key [secret]..."),
            ("?k=ab%2Fcd%2Bef%2Fgh&", "?k=[secret]&"),
            (r#"{"k":"ab\/cd+ef\/gh"}"#, r#"{"k":"[secret]"}"#),
            ("password 'cat' in location x", "password '[secret]' in location x"),
        ] {
            assert_eq!(secrets.blank(echoed), expected);
        }
    }
}
