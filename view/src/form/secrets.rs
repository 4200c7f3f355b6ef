//! The credentials in a form: taking them out, and naming those that have to be typed again.
//!
//! A value that parses is judged by the code that saves a plan. A value that does not is judged in [`unparsed`].

mod unparsed;

use loadline_shared::plan::endpoint::Address;
use loadline_shared::plan::settings::{Control, Setting, setting};
use loadline_shared::plan::{
    Engine, EngineTarget, MIN_SECRET_LENGTH, Plan, PlanFile, is_provider_key, is_secret_header,
};

use super::{Form, Values};
use crate::protocol::ApiKey;

/// The name of the typed key in a list of credentials.
const API_KEY: &str = "the API key";

/// A credential that a form holds.
struct Found {
    /// The credential's name, such as `the header X-Api-Key`.
    what: String,
    /// Whether the chosen kind of run would send it.
    is_used: bool,
}

/// The name of a credential in text that does not parse.
pub(super) fn part_of(field: &Setting) -> String {
    format!("the part of “{}” that looked like a credential", field.label)
}

fn split_header(line: &str) -> (&str, &str) {
    line.split_once([':', '=']).unwrap_or((line, ""))
}

/// A value as a saved plan holds it, and the names of what that plan leaves out. Returns `None` if it does not parse.
fn as_saved(field: &Setting, value: &str, key: Option<&str>) -> Option<(String, Vec<String>)> {
    let mut plan = PlanFile::default();
    if field.name == "engine-option" {
        // An option parses only in a plan that has its engine.
        let name = value.split_once('=')?.0.rsplit_once('.')?.0.trim().into();
        let target = EngineTarget::Server(Address::Sim);
        plan.engines.push(Engine { name, target, options: Default::default() });
    }
    field.write(&mut plan, &[value]).ok()?;
    let (public, withheld) = Plan::unchecked(plan).without_secrets_or(key);
    let text = match withheld.is_empty() {
        true => value.into(),
        false => field.read(&public.to_file()).unwrap_or_default().trim_end().into(),
    };
    Some((text, withheld.into_iter().map(|secret| secret.what).collect()))
}

/// Removes the API key, which may have been pasted into any field.
fn without_key(text: &str, key: Option<&str>) -> String {
    key.filter(|key| key.len() >= MIN_SECRET_LENGTH).map_or_else(|| text.into(), |key| text.replace(key, ""))
}

/// Removes each word that looks like a provider's API key.
fn without_provider_keys(text: &str) -> String {
    let is_separator = |c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c);
    let kept = text.split_inclusive(is_separator).map(|piece| {
        let word = piece.trim_end_matches(is_separator);
        if is_provider_key(word) { &piece[word.len()..] } else { piece }
    });
    kept.collect()
}

/// One value of a field without its credentials, and their names.
fn public_value(field: &Setting, value: &str, key: Option<&str>) -> (String, Vec<String>) {
    let saved = as_saved(field, value, key).filter(|_| !unparsed::is_misread(field, value));
    let (text, mut withheld) = saved.unwrap_or_else(|| (unparsed::public(field, value), Vec::new()));
    let text = without_key(&text, key);
    // The name of a file may well begin with `hf_`.
    let text = if field.control == Control::File { text } else { without_provider_keys(&text) };
    if withheld.is_empty() && text != value {
        withheld.push(part_of(field));
    }
    (text, withheld)
}

/// Takes the credentials out of a field's text, and returns their names.
fn withhold(field: &Setting, text: &mut String, key: Option<&str>) -> Vec<String> {
    let values = if field.control == Control::Lines { text.split('\n').collect() } else { vec![&**text] };
    let (mut kept, mut withheld) = (Vec::new(), Vec::new());
    for value in values {
        let (public, names) = public_value(field, value, key);
        if !public.is_empty() || names.is_empty() {
            kept.push(public);
        }
        withheld.extend(names);
    }
    *text = kept.join("\n");
    withheld
}

impl Form {
    /// The form without its credentials, and those credentials.
    fn split_secrets(&self, key: &ApiKey) -> (Self, Vec<Found>) {
        let (mut public, mut found) = (self.clone(), Vec::new());
        let typed_key = key.typed();
        found.extend(typed_key.map(|_| Found { what: API_KEY.into(), is_used: true }));
        let mut take = |class: usize, name: &str, text: &mut String| {
            let field = setting(name);
            let is_used = self.applies(class, field.group);
            found.extend(withhold(field, text, typed_key).into_iter().map(|what| Found { what, is_used }));
        };
        public.values.iter_mut().for_each(|(name, text)| take(0, name, text));
        take(0, "target", &mut public.real_server.url);
        take(0, "model", &mut public.real_server.model);
        for (nth, class) in public.classes.iter_mut().enumerate() {
            class.values.iter_mut().for_each(|(name, text)| take(nth, name, text));
            for rule in class.rules.iter_mut().flat_map(|rules| &mut rules.0) {
                rule.limit = without_provider_keys(&without_key(&rule.limit, typed_key));
            }
        }
        (public, found)
    }

    /// The form without its credentials. It names them as [missing](Self::missing_secrets).
    pub(super) fn without_secrets(&self, key: &ApiKey) -> Self {
        let (mut public, found) = self.split_secrets(key);
        let used = found.into_iter().filter(|found| found.is_used).map(|found| found.what);
        public.set_missing_secrets(used.chain(self.missing_secrets(key)).collect());
        public
    }

    /// Notes the credentials that the form's source left out, by the names that a run's folder has for them.
    pub fn set_missing_secrets(&mut self, names: Vec<String>) {
        self.missing_secrets.clear();
        for name in names {
            if !self.missing_secrets.contains(&name) {
                self.missing_secrets.push(name);
            }
        }
    }

    /// The names of the credentials that were left out, and that have not been typed again.
    pub fn missing_secrets(&self, key: &ApiKey) -> Vec<String> {
        if self.missing_secrets.is_empty() {
            return Vec::new();
        }
        let mut given: Vec<String> = self.split_secrets(key).1.into_iter().map(|found| found.what).collect();
        given.extend((*key == ApiKey::Environment).then(|| API_KEY.into()));
        // A header counts as typed again even if its new value does not look like a credential.
        let all_values = self.classes.iter().map(|class| &class.values).chain([&self.values]);
        let headers = all_values.flat_map(header_lines).map(split_header);
        given.extend(headers.map(|(name, _)| format!("the header {}", name.trim())));
        let is_given = |name: &String| given.iter().any(|given| given.eq_ignore_ascii_case(name));
        self.missing_secrets.iter().filter(|name| !is_given(name)).cloned().collect()
    }

    /// Whether any field holds a credential.
    pub fn has_secrets(&self) -> bool {
        self.split_secrets(&ApiKey::None).1.iter().any(|found| found.is_used)
    }

    /// Removes the headers that look like credentials, and returns whether there were any.
    pub fn drop_secret_headers(&mut self) -> bool {
        let is_public = |line: &&str| {
            let (name, value) = split_header(line);
            !is_secret_header(name, value)
        };
        let class_headers = self.classes.iter_mut().filter_map(|class| class.values.get_mut("class-header"));
        let mut had_any = false;
        for headers in class_headers.chain(self.values.get_mut("header")) {
            let (open, secret): (Vec<&str>, Vec<&str>) = headers.lines().partition(is_public);
            if !secret.is_empty() {
                (*headers, had_any) = (open.join("\n"), true);
            }
        }
        had_any
    }
}

fn header_lines(values: &Values) -> impl Iterator<Item = &str> {
    ["header", "class-header"].into_iter().filter_map(|name| values.get(name)).flat_map(|text| text.lines())
}
