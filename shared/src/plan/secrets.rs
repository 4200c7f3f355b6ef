//! Takes the credentials out of a plan, so that it can be saved and shown.

use serde_json::Value;

use super::credentials::{
    MIN_SECRET_LENGTH, is_opaque, is_provider_key, is_secret, is_secret_field, is_secret_header, looks_random,
};
use super::endpoint::{Address, Endpoint};
use super::engines::{Engine, EngineTarget, OptionValues};
use super::kind::RunKind;
use super::parsed::Plan;

/// A value that was taken out of a plan.
pub struct Withheld {
    /// What the value was, such as `the header X-Tenant`.
    pub what: String,
    /// The value itself, so that it can be blanked out of error messages.
    pub value: String,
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
        let replicas = self.target.other_replicas.iter_mut().map(|address| ("a replica’s URL", address));
        let addresses = self.target.url.iter_mut().map(|address| ("the URL", address)).chain(replicas);
        let of_target = addresses.filter_map(|(name, address)| match address {
            Address::Server(endpoint) => Some((name, endpoint)),
            Address::Sim => None,
        });
        let of_metrics = self.target.metrics_url.iter_mut().flat_map(|list| &mut list.0);
        let of_engines =
            engines_mut(&mut self.kind).iter_mut().filter_map(|engine| match &mut engine.target {
                EngineTarget::Server(Address::Server(endpoint)) => Some(("an engine’s URL", endpoint)),
                _ => None,
            });
        of_target.chain(of_engines).chain(of_metrics.map(|url| ("a metrics URL", &mut url.0)))
    }
}
