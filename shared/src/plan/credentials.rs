//! Recognises credentials, by their names and by the look of their values.

/// A shorter key may be a plain word, such as `ollama`, that a plan holds for another reason.
pub const MIN_SECRET_LENGTH: usize = 10;
/// The longest word in a value that a person wrote.
const MAX_WORD_LENGTH: usize = 15;
/// The longest number in a value that a person wrote. A date may be written as `20240731`.
const MAX_NUMBER_LENGTH: usize = 8;
/// The most capitals that follow a small letter in a word that a person wrote.
const MAX_INNER_CAPITALS: usize = 2;
/// The longest tag of both letters and digits, such as `8x22b` or `fp8`, in a value that a person wrote.
const MAX_TAG_LENGTH: usize = 5;
/// The most tags in a value that a person wrote.
const MAX_TAGS: usize = 3;
/// How the API keys of well-known providers begin.
const KEY_PREFIXES: [&str; 3] = ["sk-", "hf_", "gsk_"];

/// Whether a header or a query parameter is likely to hold a credential.
pub(crate) fn is_secret(name: &str, value: &str) -> bool {
    let (name, value) = (name.trim().to_lowercase(), value.trim().to_lowercase());
    let words = [
        "auth",
        "key",
        "token",
        "secret",
        "pass",
        "pwd",
        "cookie",
        "sig",
        "cred",
        "jwt",
        "assertion",
        "access",
    ];
    words.iter().any(|word| name.contains(word))
        || name == "code"
        || ["bearer ", "basic "].iter().chain(&KEY_PREFIXES).any(|start| value.starts_with(start))
}

/// Whether a parameter is long and has both letters and digits, and so may be a credential under any name.
pub(super) fn is_opaque(name: &str, value: &str) -> bool {
    let has = |kind: fn(&char) -> bool| value.chars().any(|c| kind(&c));
    name != "api-version"
        && value.len() >= MIN_SECRET_LENGTH
        && has(char::is_ascii_digit)
        && has(char::is_ascii_alphabetic)
}

/// Whether a header is likely to hold a credential, by its name or by the look of its value.
pub fn is_secret_header(name: &str, value: &str) -> bool {
    is_secret(name, value) || looks_random(value.trim())
}

/// Whether a text looks generated, like a key, rather than written, like `llama-3-70b` or `2024-07-31`.
pub(super) fn looks_random(text: &str) -> bool {
    let words = || text.split(|c: char| !c.is_ascii_alphanumeric());
    let is_mixed = |word: &str| word.contains(char::is_numeric) && word.contains(char::is_alphabetic);
    let is_random = |word: &str| {
        let is_inner_capital = |[a, b]: &[u8; 2]| a.is_ascii_lowercase() && b.is_ascii_uppercase();
        match word.contains(char::is_alphabetic) {
            true if is_mixed(word) => word.len() > MAX_TAG_LENGTH,
            true => {
                word.len() > MAX_WORD_LENGTH
                    || word.as_bytes().array_windows().filter(|pair| is_inner_capital(pair)).count()
                        > MAX_INNER_CAPITALS
            }
            false => word.len() > MAX_NUMBER_LENGTH,
        }
    };
    text.len() >= MIN_SECRET_LENGTH
        && (words().any(is_random) || words().filter(|word| is_mixed(word)).count() > MAX_TAGS)
}

/// Whether a field of a body is likely to hold a credential. A short value under a name such as `token` or `key` is
/// usually something else.
pub fn is_secret_field(name: &str, text: &str) -> bool {
    let plain = name.to_lowercase().replace(['_', '-'], "");
    ["apikey", "authorization", "secret", "password"].iter().any(|word| plain.contains(word))
        || (is_secret(name, text) && text.len() >= MIN_SECRET_LENGTH && !text.starts_with('<'))
}

/// Whether a word looks like the API key of a well-known provider.
pub fn is_provider_key(word: &str) -> bool {
    KEY_PREFIXES.iter().any(|start| word.starts_with(start)) && looks_random(word)
}

/// Whether `character` ends a name or a value in a command, such as `--api-key=KEY` or `{"token": "KEY"}`.
fn separates_words(character: char) -> bool {
    character.is_whitespace() || "=\"'{}".contains(character)
}

/// Whether a flag or a variable such as `--api-key` or `HF_TOKEN` is likely to have a credential as its `value`.
/// `--max-num-batched-tokens`, `--tokenizer` and `--max-token 512` are not.
pub fn is_secret_variable(name: &str, value: &str) -> bool {
    let name = name.trim_end_matches(':').to_lowercase();
    match name.rsplit(['-', '_', '.']).next() {
        Some("key" | "keys" | "apikey" | "secret" | "password" | "passwd" | "pass" | "bearer") => true,
        Some("token" | "auth" | "credentials") => value.len() >= MIN_SECRET_LENGTH,
        _ => false,
    }
}

/// The likely credentials in the `words` of a command. A word may itself be a command, as after `ssh` or `sh -c`.
pub(super) fn in_command(words: &[String]) -> Vec<String> {
    let pieces = words.iter().flat_map(|word| word.split(separates_words));
    let (mut secrets, mut previous, mut follows_secret) = (Vec::new(), "", false);
    for piece in pieces.filter(|piece| !["", ":", ","].contains(piece)) {
        // vLLM takes several keys after one flag.
        let is_named = is_secret_variable(previous, piece) || (follows_secret && looks_random(piece));
        follows_secret = (is_named && !piece.starts_with("--")) || is_provider_key(piece);
        let password = url::Url::parse(piece).ok().and_then(|url| url.password().map(String::from));
        secrets.extend(follows_secret.then(|| piece.into()).or(password));
        previous = if follows_secret { "" } else { piece };
    }
    secrets
}

/// `text` with `KEY` in place of each of the `secrets`. A short one is replaced only as a whole word, since it may occur
/// by chance.
pub(super) fn blanked(text: &str, secrets: &[String]) -> String {
    let mut longest_first: Vec<&String> = secrets.iter().collect();
    longest_first.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    longest_first.into_iter().fold(text.into(), |text: String, secret| {
        if secret.len() >= MIN_SECRET_LENGTH {
            return text.replace(secret, "KEY");
        }
        let is_secret =
            |word: &str| word.split(|c| separates_words(c) || ":@".contains(c)).any(|part| part == secret);
        let words = text.split_inclusive(separates_words);
        words.map(|word| if is_secret(word) { word.replace(secret, "KEY") } else { word.into() }).collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_generated_value_is_secret_under_any_header() {
        for value in [
            "q7Zt29mKpL04xWv8",
            "qZtwmKpLaxWvbNcd",
            "Token 0a1b2c3d4e",
            "3f2b8c1e-9d4a-4c6b-8e2f-1a7d5c9b3e0f",
            "ab12-cd34-ef56-gh78",
            "918273645546372819",
        ] {
            assert!(is_secret_header("X-Tenant", value), "{value}");
        }
    }

    #[test]
    fn a_written_value_is_not_secret() {
        for value in [
            "acme",
            "llama-3-70b-instruct",
            "prompt-caching-2024-07-31",
            "gpu-07.example.com:8000",
            "{conversation}",
        ] {
            assert!(!is_secret_header("X-Tenant", value), "{value}");
        }
    }
}
