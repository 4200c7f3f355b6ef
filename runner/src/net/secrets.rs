//! Blanking credentials out of what a server says.

use std::collections::HashSet;

use url::form_urlencoded::byte_serialize;

/// A server may cut a secret short, or escape some of its characters. This much of one is blanked.
const PIECE: usize = 8;
/// A shorter secret is blanked only where it stands as a word, and one of a letter or two is none.
const SHORTEST: usize = 3;
const BLANK: &str = "[secret]";

#[derive(Debug)]
pub struct Secrets {
    /// In lower case, as are the short ones.
    pieces: HashSet<[u8; PIECE]>,
    short: Vec<String>,
}

impl Secrets {
    pub fn new<'a>(values: impl Iterator<Item = &'a str>) -> Self {
        // It may come back as it stood in a URL, or in JSON.
        let spellings = values.flat_map(|value| {
            [
                value.into(),
                value.replace(' ', "+"),
                value.replace('/', "\\/"),
                byte_serialize(value.as_bytes()).collect(),
            ]
        });
        let spellings: Vec<String> = spellings.map(|value| value.to_ascii_lowercase()).collect();
        // A server echoes the token of `Bearer token` without its scheme, and a cookie's value without its name.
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
            short: parts.filter(|part| (SHORTEST..PIECE).contains(&part.len())).map(Into::into).collect(),
        }
    }

    pub fn blank(&self, text: &str) -> String {
        let lower = text.to_ascii_lowercase();
        let mut is_secret = vec![false; text.len()];
        for (at, _) in
            lower.as_bytes().array_windows().enumerate().filter(|(_, piece)| self.pieces.contains(*piece))
        {
            is_secret[at..at + PIECE].fill(true);
        }
        for (at, found) in self.short.iter().flat_map(|short| lower.match_indices(short)) {
            let end = at + found.len();
            if !lower[..at].ends_with(char::is_alphabetic) && !lower[end..].starts_with(char::is_alphabetic) {
                is_secret[at..end].fill(true);
            }
        }
        let marked: Vec<(char, bool)> = text.char_indices().map(|(at, c)| (c, is_secret[at])).collect();
        let stretches = marked.chunk_by(|a, b| a.1 && b.1);
        stretches.map(|same| if same[0].1 { BLANK.into() } else { same[0].0.to_string() }).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_blanked_whole_cut_escaped_or_in_another_case() {
        let secrets =
            Secrets::new(["Bearer sk-Abcdefgh/ijklmnopq", "me:cat", "x", "ab/cd+ef/gh"].into_iter());
        for (said, kept) in [
            ("語 Bearer sk-Abcdefgh/ijklmnopq.", "語 Bearer [secret]."),
            ("key sk-abcdef...", "key [secret]..."),
            ("?k=ab%2Fcd%2Bef%2Fgh&", "?k=[secret]&"),
            (r#"{"k":"ab\/cd+ef\/gh"}"#, r#"{"k":"[secret]"}"#),
            ("password 'cat' in location x", "password '[secret]' in location x"),
        ] {
            assert_eq!(secrets.blank(said), kept);
        }
    }
}
