//! The address of a server, read from a URL in any of the forms that people paste.

mod api;

use std::fmt::{self, Display};
use std::net::Ipv6Addr;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use url::{Host, Position, Url};

pub use self::api::{Api, ApiInput, ApiOutput};
use crate::base::text::Invalid;

const MODELS: &str = "/models";
const METRICS: &str = "/metrics";
/// Paths that lie beside `/v1`: other pages of a server, and Ollama's own routes.
const PATHS_BESIDE_API: [&str; 6] = ["/health", METRICS, "/docs", "/api/chat", "/api/generate", "/api/tags"];
/// Azure's model services. The rest of `azure.com` is left out, since it also names people's own machines.
const AZURE_SERVICES: [&str; 3] = [".openai.azure.", ".cognitiveservices.azure.", ".services.ai.azure."];

/// A provider that takes the API key in a header of its own, instead of as a bearer token.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Vendor {
    /// `api.anthropic.com`.
    Anthropic,
    /// One of Azure's model services.
    Azure,
}

/// The target of a run.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Address {
    /// The simulated server, started inside the process.
    Sim,
    /// A server at a URL.
    Server(Endpoint),
}

/// An `http` or `https` URL with a host.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Endpoint(Url);

impl Endpoint {
    /// The API that the URL implies, if any.
    pub fn api(&self) -> Option<Api> {
        self.named_api().or((self.vendor() == Some(Vendor::Anthropic)).then_some(Api::Messages))
    }

    /// The provider that the host belongs to, if it needs special headers.
    pub fn vendor(&self) -> Option<Vendor> {
        match self.0.domain()? {
            "api.anthropic.com" => Some(Vendor::Anthropic),
            host => AZURE_SERVICES.iter().any(|service| host.contains(service)).then_some(Vendor::Azure),
        }
    }

    /// Whether the URL is that of Azure, or of a gateway in front of Azure.
    pub fn is_like_azure(&self) -> bool {
        self.vendor() == Some(Vendor::Azure)
            || self.deployment().is_some()
            || self.0.query_pairs().any(|(name, _)| name == "api-version")
    }

    /// The Azure deployment that the path names. A deployment stands for one model, and has no list of models.
    pub(crate) fn deployment(&self) -> Option<&str> {
        self.path().split_once("/openai/deployments/")?.1.split('/').next()
    }

    /// Where requests of this API are posted.
    pub fn requests_url(&self, api: Api) -> Url {
        self.with_route(api.route())
    }

    /// Where the server lists its models.
    pub fn models_url(&self) -> Url {
        self.with_route(MODELS)
    }

    /// Where the server's metrics usually are: beside `/v1`, under any path prefix.
    pub fn metrics_url(&self) -> Url {
        let mut url = self.with_route("");
        let base = url.path().trim_end_matches('/');
        let root = base.strip_suffix("/v1").unwrap_or(base).to_owned();
        url.set_path(&(root + METRICS));
        url
    }

    /// `host:port`, or only the host if the port is the default of the scheme.
    pub fn authority(&self) -> &str {
        &self.0[Position::BeforeHost..Position::AfterPort]
    }

    /// `user:password`, if the URL has either.
    pub fn login(&self) -> Option<String> {
        let login = format!("{}:{}", self.0.username(), self.0.password().unwrap_or_default());
        (login != ":").then(|| percent_decode_str(&login).decode_utf8_lossy().into())
    }

    pub(crate) fn take_login(&mut self) -> Option<String> {
        let login = self.login();
        self.0 = without_login(self.0.clone());
        login
    }

    /// Removes the query parameters that pass the test, and returns them.
    pub(crate) fn take_query(&mut self, is_taken: impl Fn(&str, &str) -> bool) -> Vec<(String, String)> {
        let pairs = self.0.query_pairs().into_owned();
        let (taken, kept): (Vec<_>, Vec<_>) = pairs.partition(|(name, value)| is_taken(name, value));
        if !taken.is_empty() {
            self.0.set_query(None);
            for (name, value) in kept {
                self.0.query_pairs_mut().append_pair(&name, &value);
            }
        }
        taken
    }

    /// Replaces `text` in the path, and returns whether the path had it.
    pub(crate) fn replace_in_path(&mut self, text: &str, with: &str) -> bool {
        let path = self.0.path().to_owned();
        self.0.set_path(&path.replace(text, with));
        path.contains(text)
    }

    fn named_api(&self) -> Option<Api> {
        Api::ALL.iter().copied().find(|api| self.path().ends_with(api.route()))
    }

    fn path(&self) -> &str {
        self.0.path().trim_end_matches('/')
    }

    /// The URL of `route` on this server, whichever of the server's URLs was pasted.
    fn with_route(&self, route: &str) -> Url {
        let path = self.path();
        let root = PATHS_BESIDE_API.iter().find_map(|page| path.strip_suffix(page)).unwrap_or(path);
        let is_version = |part: &str| {
            part.strip_prefix('v').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
        };
        // Azure AI Inference has its routes below `/models`. On other servers, `/models` is the list of models, and
        // lies beside the routes.
        let is_below_models = |base: &str| {
            self.is_like_azure() && !base.split('/').any(|part| is_version(part) || part == "openai")
        };
        let base = match path.strip_suffix(self.named_api().map_or(MODELS, Api::route)) {
            Some(base) if self.named_api().is_none() && is_below_models(base) => path.to_owned(),
            Some(base) => base.to_owned(),
            None if root.split('/').any(is_version) || self.deployment().is_some() => root.to_owned(),
            None if root.is_empty() && self.vendor() == Some(Vendor::Azure) => "/openai/v1".into(),
            None => format!("{root}/v1"),
        };
        let mut url = without_login(self.0.clone());
        url.set_path(&(base + route));
        url
    }
}

fn without_login(mut url: Url) -> Url {
    // The setters fail only on a URL without a host.
    let _ = (url.set_username(""), url.set_password(None));
    url
}

impl FromStr for Endpoint {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        // An error never quotes the text, since it may hold a password.
        let bad = |why: &dyn Display| {
            let remedy = "Write host:8000 or https://host/v1, or sim for the simulated server";
            Invalid::new(format!("the target is not a server's URL: {why}"), remedy)
        };
        let text = text.trim().trim_matches(['"', '\'', '`', '<', '>', '“', '”']);
        if text.parse::<Ipv6Addr>().is_ok() {
            return Err(bad(&"an IPv6 address needs brackets, as in [::1]:8000"));
        }
        let has_scheme = text.split('?').next().is_some_and(|start| start.contains("://"));
        let full = if has_scheme { text.to_owned() } else { format!("http://{text}") };
        let mut url = Url::parse(&full).map_err(|error| bad(&error))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(bad(&"only http and https are supported"));
        }
        if text.starts_with(['/', '.']) || text.contains(char::is_whitespace) || url.path().starts_with("//")
        {
            return Err(bad(&"it has no host, or a space in it"));
        }
        // A public name without a scheme or a port is taken for a hosted API, whose key must be sent over HTTPS.
        let is_public = matches!(url.host(), Some(Host::Domain(name)) if name.contains('.'));
        let host = text.split(['/', '?']).next().and_then(|authority| authority.rsplit('@').next());
        let names_port = host.is_some_and(|host| host.contains(':'));
        if !has_scheme && (url.port() == Some(443) || (is_public && !names_port)) {
            url = Url::parse(&format!("https://{text}")).map_err(|error| bad(&error))?;
        }
        url.set_fragment(None);
        Ok(Self(url))
    }
}

impl Address {
    /// The URL, unless this is the simulated server.
    pub fn endpoint(&self) -> Option<&Endpoint> {
        let Self::Server(endpoint) = self else { return None };
        Some(endpoint)
    }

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

/// The URL of Prometheus metrics. A host without a path stands for its `/metrics`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MetricsUrl(pub Endpoint);

impl MetricsUrl {
    /// The URL without its user and password.
    pub fn url(&self) -> Url {
        without_login(self.0.0.clone())
    }
}

impl FromStr for MetricsUrl {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let Endpoint(mut url) = text.parse().map_err(|invalid: Invalid| {
            let why = invalid.cause.split_once(": ").map_or("", |parts| parts.1);
            Invalid::new(
                format!("a metrics URL cannot be read: {why}"),
                "Write host:9400 or http://host:8000/metrics",
            )
        })?;
        if url.path() == "/" {
            url.set_path(METRICS);
        }
        Ok(Self(Endpoint(url)))
    }
}

impl Display for MetricsUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.0.fmt(f)
    }
}

stored_as_text!(MetricsUrl);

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
            ("\"http://host:8000/docs#/\"", "http://host:8000/v1/chat/completions"),
            ("<host:11434/api/generate>", "http://host:11434/v1/chat/completions"),
            ("host:8000/v1/messages", "http://host:8000/v1/chat/completions"),
            ("me:p%40ss@api.example.com", "https://api.example.com/v1/chat/completions"),
            ("x.openai.azure.com", "https://x.openai.azure.com/openai/v1/chat/completions"),
            ("x.services.ai.azure.com/models", "https://x.services.ai.azure.com/models/chat/completions"),
            ("h/models/?api-version=1", "http://h/models/chat/completions?api-version=1"),
            ("h/models/chat/completions?api-version=1", "http://h/models/chat/completions?api-version=1"),
            ("h/openai/v1/models?api-version=1", "http://h/openai/v1/chat/completions?api-version=1"),
            ("h/models", "http://h/chat/completions"),
            ("vm.cloudapp.azure.com:8000", "http://vm.cloudapp.azure.com:8000/v1/chat/completions"),
            (
                "h/openai/deployments/d?api-version=1",
                "http://h/openai/deployments/d/chat/completions?api-version=1",
            ),
        ] {
            assert_eq!(pasted.parse::<Endpoint>().unwrap().requests_url(Api::Chat).as_str(), chat);
        }
    }

    #[test]
    fn a_full_endpoint_names_its_api() {
        let api = |text: &str| text.parse::<Endpoint>().unwrap().api();
        assert_eq!(api("h/v1/completions"), Some(Api::Completions));
        assert_eq!(api("h/v1/chat/completions/"), Some(Api::Chat));
        assert_eq!(api("h/openai/responses?api-version=1"), Some(Api::Responses));
        assert_eq!(api("api.anthropic.com"), Some(Api::Messages));
        assert_eq!(api("api.anthropic.com/v1/chat/completions"), Some(Api::Chat));
        assert_eq!(api("h/v1"), None);
    }

    #[test]
    fn bad_urls_are_refused_without_being_repeated() {
        for text in [
            "",
            "ftp://h",
            "h:99999",
            "http://",
            "a b",
            "./plan.toml",
            "http//h:80",
            "http://me:hunter2@",
            "::1",
        ] {
            let error = text.parse::<Endpoint>().expect_err(text);
            assert!(!error.to_string().contains("hunter2"));
        }
    }
}
