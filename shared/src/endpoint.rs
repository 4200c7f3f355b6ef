//! Where a server is, from a URL as people paste it.

use std::fmt::{self, Display};
use std::str::FromStr;

use url::{Host, Url};

use crate::text::Invalid;

keywords! {
    pub enum Api: "a supported API" {
        Chat = "chat",
        Completions = "completions",
    }
}

impl Api {
    fn route(self) -> &'static str {
        match self {
            Self::Chat => "/chat/completions",
            Self::Completions => "/completions",
        }
    }
}

const MODELS: &str = "/models";

/// What a run is aimed at.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Address {
    /// The simulated server, started inside the process.
    Sim,
    Server(Endpoint),
}

/// An `http` or `https` URL with a host.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Endpoint(Url);

impl Endpoint {
    /// The API that the URL names, if it is a full endpoint.
    pub fn api(&self) -> Option<Api> {
        [Api::Chat, Api::Completions].into_iter().find(|api| self.path().ends_with(api.route()))
    }

    pub fn requests_url(&self, api: Api) -> Url {
        self.with_route(api.route())
    }

    pub fn models_url(&self) -> Url {
        self.with_route(MODELS)
    }

    /// `host:port`, or the host alone at its scheme's own port.
    pub fn authority(&self) -> &str {
        self.0.authority()
    }

    /// Takes out the query parameters of some names, and returns them.
    pub(crate) fn take_query(&mut self, is_taken: impl Fn(&str) -> bool) -> Vec<(String, String)> {
        let pairs = self.0.query_pairs().into_owned();
        let (taken, kept): (Vec<_>, Vec<_>) = pairs.partition(|(name, _)| is_taken(name));
        if !taken.is_empty() {
            self.0.set_query(None);
            for (name, value) in kept {
                self.0.query_pairs_mut().append_pair(&name, &value);
            }
        }
        taken
    }

    fn path(&self) -> &str {
        self.0.path().trim_end_matches('/')
    }

    fn with_route(&self, route: &str) -> Url {
        let path = self.path();
        let is_version = |part: &str| {
            part.strip_prefix('v').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
        };
        let base = match path.strip_suffix(self.api().map_or(MODELS, Api::route)) {
            Some(base) => base.to_owned(),
            None if path.split('/').any(is_version) => path.to_owned(),
            None => format!("{path}/v1"),
        };
        let mut url = self.0.clone();
        url.set_path(&(base + route));
        url
    }
}

/// Whether a header or a query parameter of this name is likely to hold a credential.
pub(crate) fn is_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    ["auth", "key", "token", "secret", "password", "cookie", "sig"].iter().any(|word| name.contains(word))
}

impl FromStr for Endpoint {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        // The text is never quoted back, since it may hold a password.
        let bad = |why: &dyn Display| {
            let remedy = "Write host:8000 or https://host/v1, or sim for the simulated server";
            Invalid::new(format!("the target is not a server's URL: {why}"), remedy)
        };
        let text = text.trim();
        let has_scheme = text.split('?').next().is_some_and(|start| start.contains("://"));
        let full = if has_scheme { text.to_owned() } else { format!("http://{text}") };
        let mut url = Url::parse(&full).map_err(|error| bad(&error))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(bad(&"only http and https are spoken"));
        }
        if text.starts_with(['/', '.']) || text.contains(char::is_whitespace) || url.path().starts_with("//")
        {
            return Err(bad(&"it has no host, or a space in it"));
        }
        if !url.username().is_empty() || url.password().is_some() {
            let remedy = "Put the key in LOADLINE_API_KEY, or pass --header 'Authorization: Basic …'";
            return Err(Invalid::new("the target's URL holds a user name or password", remedy));
        }
        // A bare public name is a hosted API, whose key must not travel in the clear.
        let is_public = matches!(url.host(), Some(Host::Domain(name)) if name.contains('.'));
        let names_port = text.split(['/', '?']).next().is_some_and(|host| host.contains(':'));
        if !has_scheme && (url.port() == Some(443) || (is_public && !names_port)) {
            url = Url::parse(&format!("https://{text}")).map_err(|error| bad(&error))?;
        }
        url.set_fragment(None);
        Ok(Self(url))
    }
}

impl Address {
    /// The scheme, host and port of a real server.
    pub fn origin(&self) -> Option<String> {
        match self {
            Self::Sim => None,
            Self::Server(Endpoint(url)) => Some(url.origin().ascii_serialization()),
        }
    }
}

impl FromStr for Address {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.trim().eq_ignore_ascii_case("sim") { Ok(Self::Sim) } else { text.parse().map(Self::Server) }
    }
}

impl Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sim => f.write_str("sim"),
            Self::Server(Endpoint(url)) if url.query().is_some() => f.write_str(url.as_str()),
            Self::Server(Endpoint(url)) => f.write_str(url.as_str().trim_end_matches('/')),
        }
    }
}

stored_as_text!(Address);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_taken_as_people_paste_them() {
        for (pasted, chat) in [
            ("host:8000", "http://host:8000/v1/chat/completions"),
            (" HTTP://Host:8000/v1/ ", "http://host:8000/v1/chat/completions"),
            ("host:8000/v1/models", "http://host:8000/v1/chat/completions"),
            ("host:8000/v1/completions", "http://host:8000/v1/chat/completions"),
            ("host/team/llm", "http://host/team/llm/v1/chat/completions"),
            ("[::1]:8000", "http://[::1]:8000/v1/chat/completions"),
            ("10.0.0.7", "http://10.0.0.7/v1/chat/completions"),
            ("api.example.com/v1beta/openai", "https://api.example.com/v1beta/openai/chat/completions"),
            ("gpu.example.com:80", "http://gpu.example.com/v1/chat/completions"),
            ("host:443", "https://host/v1/chat/completions"),
            ("https://h/d/chat/completions?api-version=1#x", "https://h/d/chat/completions?api-version=1"),
        ] {
            assert_eq!(pasted.parse::<Endpoint>().unwrap().requests_url(Api::Chat).as_str(), chat);
        }
    }

    #[test]
    fn a_full_endpoint_names_its_api() {
        let api = |text: &str| text.parse::<Endpoint>().unwrap().api();
        assert_eq!(api("h/v1/completions"), Some(Api::Completions));
        assert_eq!(api("h/v1/chat/completions/"), Some(Api::Chat));
        assert_eq!(api("h/v1"), None);
    }

    #[test]
    fn bad_urls_are_refused_without_being_repeated() {
        for text in
            ["", "ftp://h", "h:99999", "http://", "a b", "./plan.toml", "http//h:80", "http://me:hunter2@h"]
        {
            let error = text.parse::<Endpoint>().expect_err(text);
            assert!(!error.to_string().contains("hunter2"));
        }
    }
}
