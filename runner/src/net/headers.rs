//! The headers of every request: defaults, credentials, the user's own, and request ids.

use std::fmt::{self, Display};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use http::header::{CONTENT_LENGTH, HeaderMap, HeaderName, HeaderValue, TRANSFER_ENCODING};
use loadline_shared::load::step::Traffic;
use loadline_shared::plan::endpoint::{Api, Endpoint, Vendor};
use loadline_shared::plan::{Class, Plan};
use loadline_wire::multipart;

use crate::error::{Error, Result};

/// Identifies a request. It selects the class's headers, and fills their placeholders.
#[derive(Debug, Clone, Copy)]
pub struct RequestLabel {
    pub traffic: u32,
    pub class: usize,
    pub conversation: u64,
    pub request: u64,
}

impl RequestLabel {
    /// The label of requests that are not part of the load, such as probes and the listing of models.
    pub const OUTSIDE_THE_LOAD: Self =
        Self { traffic: Traffic::TRIAL.number, class: 0, conversation: 0, request: u64::MAX };
}

/// The headers of one class of requests.
#[derive(Debug)]
pub struct Headers {
    pub fixed: HeaderMap,
    /// The headers whose values contain `{conversation}` or `{request}`.
    templates: Vec<(HeaderName, String)>,
    /// A random number that makes this run's placeholder values differ from another run's.
    run_tag: u32,
}

impl Headers {
    /// Merges the headers. Among headers of one name, the class's wins over the target's, which wins over the default.
    pub fn new(
        plan: &Plan,
        class: &Class,
        endpoint: &Endpoint,
        credentials: &[(&str, String)],
    ) -> Result<Self> {
        let content_type =
            if plan.api().takes_audio() { multipart::content_type() } else { "application/json".into() };
        let defaults = [
            ("host", endpoint.authority()),
            ("user-agent", concat!("loadline/", env!("CARGO_PKG_VERSION"))),
            ("content-type", &content_type),
            ("accept", "*/*"),
            // A server that compresses its reply would buffer tokens.
            ("accept-encoding", "identity"),
        ];
        let version = is_anthropic(plan.api(), endpoint).then_some(("anthropic-version", "2023-06-01"));
        let credentials = credentials.iter().map(|(name, value)| (*name, value.as_str()));
        let from_user = plan
            .target
            .headers
            .iter()
            .chain(&class.headers)
            .map(|(name, value)| (name.as_str(), value.0.as_str()));
        let mut fixed = HeaderMap::new();
        for (name, value) in defaults.into_iter().chain(version).chain(credentials).chain(from_user) {
            let (name, value) = parse(name, value)?;
            fixed
                .try_insert(name, value)
                .map_err(|_| Error::bad_input("there are too many headers", "Send fewer"))?;
        }
        let has_placeholder = |value: &&str| value.contains("{conversation}") || value.contains("{request}");
        let templates = fixed.iter().filter_map(|(name, value)| {
            Some((name.clone(), str::from_utf8(value.as_bytes()).ok().filter(has_placeholder)?.to_owned()))
        });
        Ok(Self { templates: templates.collect(), fixed, run_tag: rand::random() })
    }

    /// The headers of one request, with the placeholders filled in.
    pub fn filled(&self, RequestLabel { traffic, conversation, request, .. }: RequestLabel) -> HeaderMap {
        let mut headers = self.fixed.clone();
        for (name, template) in &self.templates {
            let value = template
                .replace("{conversation}", &format!("{:08x}-{traffic}-{conversation}", self.run_tag))
                .replace("{request}", &format!("{:08x}-{request}", self.run_tag));
            headers.insert(name, HeaderValue::try_from(value).expect("ids keep a valid header valid"));
        }
        headers
    }
}

/// The id of an attempt in a server's logs and traces.
#[derive(Debug, Clone, Copy)]
pub struct RequestId(u128);

impl RequestId {
    /// A random id, because trace samplers decide by its digits. A trace id must not be zero.
    pub fn new() -> Self {
        Self(rand::random::<u128>().max(1))
    }

    /// Adds `traceparent` and `x-request-id`, unless the user has set a header of that name.
    pub fn add_to(self, headers: &mut HeaderMap) {
        let span = (self.0 as u64).rotate_left(32) | 1;
        for (name, value) in
            [("traceparent", format!("00-{self}-{span:016x}-01")), ("x-request-id", self.to_string())]
        {
            let value = HeaderValue::try_from(value).expect("digits and hyphens are a valid header");
            // If the user's headers have filled the map, the request goes without an id.
            let _ = headers.try_entry(name).map(|entry| entry.or_try_insert(value).map(drop));
        }
    }
}

impl Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

fn is_anthropic(api: Api, endpoint: &Endpoint) -> bool {
    api == Api::Messages || endpoint.vendor() == Some(Vendor::Anthropic)
}

/// The headers that carry the API key and the URL's login.
///
/// A known vendor gets the key only in the header that it documents. A gateway or an engine that imitates a vendor may
/// want either that header or a bearer token, so it gets both.
pub fn credentials(api: Api, endpoint: &Endpoint, key: Option<&str>) -> Vec<(&'static str, String)> {
    let mut headers = Vec::new();
    if let Some(key) = key {
        // Microsoft Entra's tokens are JWTs, which start with `eyJ` and are sent as bearer tokens.
        let is_jwt = key.starts_with("eyJ");
        let is_anthropic_chat = endpoint.vendor() == Some(Vendor::Anthropic) && api != Api::Messages;
        let candidates = [
            (
                "authorization",
                endpoint.vendor().is_none() || is_jwt || is_anthropic_chat,
                format!("Bearer {key}"),
            ),
            ("api-key", endpoint.is_like_azure() && !is_jwt, key.into()),
            ("x-api-key", is_anthropic(api, endpoint) && !is_jwt, key.into()),
        ];
        headers.extend(
            candidates.into_iter().filter_map(|(name, is_wanted, value)| is_wanted.then_some((name, value))),
        );
    }
    headers
        .extend(endpoint.login().map(|login| ("authorization", format!("Basic {}", BASE64.encode(login)))));
    headers
}

/// Checks one header, and refuses those that frame the body.
fn parse(name: &str, value: &str) -> Result<(HeaderName, HeaderValue)> {
    let name = HeaderName::try_from(name).map_err(|_| {
        Error::bad_input(
            "a header's name is not allowed",
            "Use letters, digits and hyphens, as in 'X-Name: value'",
        )
    })?;
    if [CONTENT_LENGTH, TRANSFER_ENCODING].contains(&name) {
        return Err(Error::bad_input(format!("the {name} header is set for each request"), "Leave it out"));
    }
    let value = HeaderValue::try_from(value).map_err(|_| {
        Error::bad_input(
            format!("the {name} header has a control character, or one that is not ASCII"),
            "Keep its value on one line, and copy it as plain text",
        )
    })?;
    Ok((name, value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_goes_in_the_header_that_the_server_wants() {
        for (url, key, names) in [
            ("host:8000", "k", "authorization"),
            ("host:8000/v1/messages", "k", "authorization x-api-key"),
            ("api.anthropic.com", "k", "x-api-key"),
            ("x.openai.azure.com", "k", "api-key"),
            ("x.openai.azure.com", "eyJ0", "authorization"),
            ("gateway/d/chat/completions?api-version=1", "k", "authorization api-key"),
        ] {
            let endpoint: Endpoint = url.parse().unwrap();
            let headers = credentials(endpoint.api().unwrap_or(Api::Chat), &endpoint, Some(key));
            assert_eq!(headers.iter().map(|header| header.0).collect::<Vec<_>>().join(" "), names, "{url}");
        }
    }
}
