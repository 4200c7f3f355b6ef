//! Takes the credentials out of a plan, so that it can be saved and shown.

use serde_json::Value;

use super::endpoint::{Address, Endpoint};
use super::engines::{Engine, EngineTarget, OptionValues};
use super::kind::RunKind;
use super::parsed::Plan;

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

/// A value that was taken out of a plan.
pub struct Withheld {
    /// What the value was, such as `the header X-Tenant`.
    pub what: String,
    /// The value itself, so that it can be blanked out of error messages.
    pub value: String,
}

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
fn is_opaque(name: &str, value: &str) -> bool {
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
fn looks_random(text: &str) -> bool {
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

/// The parts of a URL's path that look like a provider's API key.
fn keys_in_path(endpoint: &Endpoint) -> Vec<String> {
    endpoint.models_url().path().split('/').filter(|part| is_provider_key(part)).map(Into::into).collect()
}

/// Whether an engine's option is likely to hold a credential. The `token` in `tokenizer` does not count.
pub(super) fn is_secret_option(key: &str, values: &OptionValues) -> bool {
    let is_taken = |name: &str, text: &str| is_secret_field(&name.replace("tokenizer", ""), text);
    values.0.iter().any(|value| !texts_in(key, value, &is_taken).is_empty())
}

/// The strings within `value` that pass the test. Each is tested with the name of its innermost field.
fn texts_in<'a>(name: &str, value: &'a Value, is_taken: &impl Fn(&str, &str) -> bool) -> Vec<&'a str> {
    match value {
        Value::String(text) if is_taken(name, text) => vec![text],
        Value::Array(items) => items.iter().flat_map(|item| texts_in(name, item, is_taken)).collect(),
        Value::Object(fields) => {
            fields.iter().flat_map(|(name, field)| texts_in(name, field, is_taken)).collect()
        }
        _ => vec![],
    }
}

fn engines_mut(kind: &mut RunKind) -> &mut [Engine] {
    match kind {
        RunKind::Batch(batch) => &mut batch.engines,
        _ => &mut [],
    }
}

impl Plan {
    /// The plan as it may be saved and shown, and the credentials that were taken out of it.
    pub fn without_secrets(&self) -> (Self, Vec<Withheld>) {
        self.without_secrets_or(None)
    }

    /// Like [`without_secrets`](Self::without_secrets), and also removes the API key wherever the plan holds it.
    pub fn without_secrets_or(&self, key: Option<&str>) -> (Self, Vec<Withheld>) {
        let (mut plan, key) = (self.clone(), key.filter(|key| key.len() >= MIN_SECRET_LENGTH));
        let has_key = |text: &str| key.is_some_and(|key| text.contains(key));
        let is_taken = |name: &str, value: &str| is_secret(name, value) || has_key(name) || has_key(value);
        let mut taken = plan.withhold(
            |name, value| is_taken(name, value) || is_secret_header(name, value),
            |name, value| is_taken(name, value) || is_opaque(name, value) || looks_random(value),
        );
        taken.extend(plan.withhold_fields(|name, text| is_secret_field(name, text) || has_key(text)));
        for engine in engines_mut(&mut plan.kind) {
            let secret = engine.options.extract_if(.., |name, values| {
                is_secret_option(name, values) || (values.0.len() == 1 && has_key(&values.to_string()))
            });
            taken.extend(secret.map(|(name, values)| Withheld {
                what: format!("the option {name}"),
                value: values.to_string(),
            }));
        }
        if let Some(key) = key {
            let labels = plan.labels.values_mut().map(|label| &mut label.0);
            let models = plan
                .classes
                .iter_mut()
                .flat_map(|class| &mut class.model)
                .chain(&mut plan.target.model)
                .chain(&mut plan.inferred.model);
            let texts = labels.chain(models).chain(taken.iter_mut().map(|taken| &mut taken.what));
            texts.for_each(|text| *text = text.replace(key, "KEY"));
            for (url, endpoint) in plan.endpoints_mut() {
                if endpoint.replace_in_path(key, "KEY") {
                    taken.push(Withheld { what: format!("the key in {url}’s path"), value: key.into() });
                }
            }
        }
        for (url, endpoint) in plan.endpoints_mut() {
            for key in keys_in_path(endpoint) {
                endpoint.replace_in_path(&key, "KEY");
                taken.push(Withheld { what: format!("the key in {url}’s path"), value: key });
            }
        }
        (plan, taken)
    }

    /// Whether the plan puts a credential into a request's URL, headers or body.
    pub fn sends_a_credential(&self) -> bool {
        let mut plan = self.clone();
        plan.target.metrics_url = None;
        // A value that changes with each request or conversation is an id, whatever its header is called.
        let class_headers = plan.classes.iter_mut().map(|class| &mut class.headers);
        for headers in class_headers.chain([&mut plan.target.headers]) {
            headers.retain(|_, value| !["{conversation}", "{request}"].contains(&value.0.as_str()));
        }
        !plan.without_secrets().1.is_empty()
    }

    /// Removes and returns each field of an extra body that holds a string which passes the test.
    pub(crate) fn withhold_fields(&mut self, is_taken: impl Fn(&str, &str) -> bool) -> Vec<Withheld> {
        let mut taken = Vec::new();
        for body in self.classes.iter_mut().filter_map(|class| class.extra_body.as_mut()) {
            body.0.retain(|name, value| {
                let (texts, what) = (texts_in(name, value, &is_taken), format!("the extra body’s {name}"));
                taken.extend(texts.iter().map(|&text| Withheld { what: what.clone(), value: text.into() }));
                texts.is_empty()
            });
        }
        taken
    }

    /// Removes and returns the logins of all URLs, and the headers and query parameters that pass their tests.
    pub(crate) fn withhold(
        &mut self,
        header: impl Fn(&str, &str) -> bool,
        parameter: impl Fn(&str, &str) -> bool,
    ) -> Vec<Withheld> {
        let class_headers = self.classes.iter_mut().map(|class| &mut class.headers);
        let lists = [&mut self.target.headers].into_iter().chain(class_headers);
        let headers = lists.flat_map(|list| list.extract_if(.., |name, value| header(name, &value.0)));
        let mut taken: Vec<Withheld> = headers
            .map(|(name, value)| Withheld { what: format!("the header {name}"), value: value.0 })
            .collect();
        for (url, endpoint) in self.endpoints_mut() {
            let login = endpoint.take_login().map(|login| ("user and password".into(), login));
            let parts = login.into_iter().chain(endpoint.take_query(&parameter));
            taken.extend(parts.map(|(name, value)| Withheld { what: format!("{url}’s {name}"), value }));
        }
        taken
    }

    /// Every URL of the plan, with what a message calls it.
    fn endpoints_mut(&mut self) -> impl Iterator<Item = (&'static str, &mut Endpoint)> {
        let of_target = match &mut self.target.url {
            Some(Address::Server(endpoint)) => Some(("the URL", endpoint)),
            _ => None,
        };
        let of_metrics = self.target.metrics_url.iter_mut().flat_map(|list| &mut list.0);
        let of_engines =
            engines_mut(&mut self.kind).iter_mut().filter_map(|engine| match &mut engine.target {
                EngineTarget::Server(Address::Server(endpoint)) => Some(("an engine’s URL", endpoint)),
                _ => None,
            });
        of_target.into_iter().chain(of_engines).chain(of_metrics.map(|url| ("a metrics URL", &mut url.0)))
    }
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
