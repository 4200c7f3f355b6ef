//! Taking credentials out of a plan, so that it can be saved and shown.

use serde_json::Value;

use super::{EngineTarget, OptionValues, Plan};
use crate::endpoint::{Address, Endpoint};

/// A shorter key may be a plain word, such as `ollama`, that a plan holds for another reason.
const SHORTEST_SOUGHT: usize = 10;

/// A value that was taken out of a plan.
pub struct Withheld {
    /// Such as `the header X-Tenant`.
    pub what: String,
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
        || ["bearer ", "basic ", "sk-", "hf_"].iter().any(|start| value.starts_with(start))
}

/// A long parameter of letters and digits may be a credential under any name.
fn is_opaque(name: &str, value: &str) -> bool {
    let has = |kind: fn(&char) -> bool| value.chars().any(|c| kind(&c));
    name != "api-version"
        && value.len() >= SHORTEST_SOUGHT
        && has(char::is_ascii_digit)
        && has(char::is_ascii_alphabetic)
}

/// In a body, a short "token" or "key" is mostly something else.
fn is_secret_field(name: &str, text: &str) -> bool {
    let plain = name.to_lowercase().replace(['_', '-'], "");
    ["apikey", "authorization", "secret", "password"].iter().any(|word| plain.contains(word))
        || (is_secret(name, text) && text.len() >= SHORTEST_SOUGHT && !text.starts_with('<'))
}

/// A tokenizer's name is no token.
pub(super) fn is_secret_option(key: &str, values: &OptionValues) -> bool {
    let is_taken = |name: &str, text: &str| is_secret_field(&name.replace("tokenizer", ""), text);
    values.0.iter().any(|value| !texts_in(key, value, &is_taken).is_empty())
}

/// The texts within `value` that `is_taken`, each under the name of its innermost field.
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

impl Plan {
    /// The plan as it may be saved and shown, and the credentials that were taken out of it.
    pub fn without_secrets(&self) -> (Self, Vec<Withheld>) {
        self.without_secrets_or(None)
    }

    /// The same, and also without the API key, under whatever name the plan has it.
    pub fn without_secrets_or(&self, key: Option<&str>) -> (Self, Vec<Withheld>) {
        let (mut plan, key) = (self.clone(), key.filter(|key| key.len() >= SHORTEST_SOUGHT));
        let has_key = |text: &str| key.is_some_and(|key| text.contains(key));
        let is_taken = |name: &str, value: &str| is_secret(name, value) || has_key(name) || has_key(value);
        let mut taken =
            plan.withhold(is_taken, |name, value| is_taken(name, value) || is_opaque(name, value));
        taken.extend(plan.withhold_fields(|name, text| is_secret_field(name, text) || has_key(text)));
        for engine in &mut plan.engines {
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
            let models =
                plan.classes.iter_mut().flat_map(|class| &mut class.model).chain(&mut plan.target.model);
            let texts = labels.chain(models).chain(taken.iter_mut().map(|taken| &mut taken.what));
            texts.for_each(|text| *text = text.replace(key, "KEY"));
            for (url, endpoint) in plan.endpoints_mut() {
                if endpoint.replace_in_path(key, "KEY") {
                    taken.push(Withheld { what: format!("the key in {url}’s path"), value: key.into() });
                }
            }
        }
        (plan, taken)
    }

    /// Takes out each field of an extra body that holds a text which `is_taken`.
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

    /// Takes out the URLs' logins, and some headers and parameters by their names and values.
    pub(crate) fn withhold(
        &mut self,
        header: impl Fn(&str, &str) -> bool,
        parameter: impl Fn(&str, &str) -> bool,
    ) -> Vec<Withheld> {
        let own = self.classes.iter_mut().map(|class| &mut class.headers);
        let lists = [&mut self.target.headers].into_iter().chain(own);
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

    /// Each with what it is called.
    fn endpoints_mut(&mut self) -> impl Iterator<Item = (&'static str, &mut Endpoint)> {
        let own = match &mut self.target.url {
            Some(Address::Server(endpoint)) => Some(("the URL", endpoint)),
            _ => None,
        };
        let of_metrics = self.target.metrics_url.iter_mut().flat_map(|list| &mut list.0);
        let of_engines = self.engines.iter_mut().filter_map(|engine| match &mut engine.target {
            EngineTarget::Server(Address::Server(endpoint)) => Some(("an engine’s URL", endpoint)),
            _ => None,
        });
        own.into_iter().chain(of_engines).chain(of_metrics.map(|url| ("a metrics URL", &mut url.0)))
    }
}
