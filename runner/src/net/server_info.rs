//! What a server's replies show about it: its engine, its provider, its rate limits and its context windows.

use http::HeaderMap;
use loadline_shared::load::billing::{AZURE, GROQ};
use loadline_shared::load::rate_limit::{RateLimits, is_rate_limit_header};

/// The role of a server that a header identifies.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// A server that forwards requests to other servers, which may be paid ones.
    Gateway,
    /// A hosted API that charges for requests.
    Provider,
    /// An inference engine.
    Engine,
}

/// Header prefixes that only one server sends, with that server's name. Gateways come first, because a gateway may
/// forward the headers of the server behind it.
const IDENTIFYING_HEADERS: [(&str, &str, Kind); 10] = [
    ("x-litellm-", "LiteLLM", Kind::Gateway),
    ("x-portkey-", "Portkey", Kind::Gateway),
    ("helicone-", "Helicone", Kind::Gateway),
    ("x-ms-region", AZURE, Kind::Provider),
    ("anthropic-organization", "Anthropic", Kind::Provider),
    ("anthropic-ratelimit-", "Anthropic", Kind::Provider),
    ("openai-processing-ms", "OpenAI", Kind::Provider),
    ("openai-organization", "OpenAI", Kind::Provider),
    ("x-groq-", GROQ, Kind::Provider),
    ("x-compute-type", "TGI", Kind::Engine),
];
/// LiteLLM passes on the headers of the server behind it under this prefix.
const FORWARDED_PREFIX: &str = "llm_provider-";
/// The `owned_by` value that an engine gives its models, and the engine's name.
const OWNERS: [(&str, &str); 5] = [
    ("vllm", "vLLM"),
    ("sglang", "SGLang"),
    ("llamacpp", "llama.cpp"),
    ("library", "Ollama"),
    ("tensorrt_llm", "TensorRT-LLM"),
];
/// The web server inside most engines. Its `server` header does not identify the engine.
const UVICORN: &str = "uvicorn";

/// What has been learnt about a server from its replies.
#[derive(Debug, Default)]
pub struct ServerInfo {
    /// The headers of the replies so far.
    pub headers: HeaderMap,
    /// The latest `system_fingerprint`.
    pub fingerprint: Option<String>,
    /// The id and the `owned_by` of the first model that the server lists.
    pub(super) first_model: Option<(String, String)>,
    /// Whether the list of models has been asked for.
    pub(super) were_models_requested: bool,
    /// Each listed model, with its context window in tokens if the server states it.
    pub(super) context_windows: Vec<(String, Option<u64>)>,
}

/// Whether a reply's headers show that the server may bill: they state a rate limit, or identify a provider.
pub fn is_metered(headers: &HeaderMap) -> bool {
    sends_rate_limits(headers) || provider(headers).is_some()
}

fn sends_rate_limits(headers: &HeaderMap) -> bool {
    headers.keys().any(|name| is_rate_limit_header(name.as_str()))
}

fn provider(headers: &HeaderMap) -> Option<&'static str> {
    identified_servers(headers).find(|(_, kind)| *kind == Kind::Provider).map(|(name, _)| name)
}

/// The servers that `headers` identify, outermost first.
fn identified_servers(headers: &HeaderMap) -> impl Iterator<Item = (&'static str, Kind)> {
    let has = |prefix: &str| {
        headers.keys().any(|name| name.as_str().trim_start_matches(FORWARDED_PREFIX).starts_with(prefix))
    };
    IDENTIFYING_HEADERS
        .into_iter()
        .filter(move |(prefix, ..)| has(prefix))
        .map(|(_, name, kind)| (name, kind))
}

impl ServerInfo {
    pub fn sends_rate_limits(&self) -> bool {
        sends_rate_limits(&self.headers)
    }

    /// The hosted API that the headers identify, even behind a gateway.
    pub fn provider(&self) -> Option<&'static str> {
        provider(&self.headers)
    }

    /// Whether the server is a known inference engine, with no sign of a gateway or a provider.
    pub fn is_engine(&self) -> bool {
        self.engine().is_some() && identified_servers(&self.headers).all(|(_, kind)| kind == Kind::Engine)
    }

    /// The rate limits that the headers state. `provider` is the provider that the URL or the headers identify.
    pub fn rate_limits(&self, provider: Option<&str>) -> RateLimits {
        let readable =
            self.headers.iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        RateLimits::from_headers(&readable.collect(), provider == Some(GROQ))
    }

    /// The context window of `model`. If the server states only one window, it applies to any name: a LoRA adapter has
    /// the window of its base model, and a server with one model may accept any name for it.
    pub fn context_window(&self, model: &str) -> Option<u64> {
        let exact = self
            .context_windows
            .iter()
            .find(|(first_model, _)| first_model == model)
            .and_then(|(_, context)| *context);
        let mut stated = self.context_windows.iter().filter_map(|(_, context)| *context);
        exact.or_else(|| stated.next().filter(|_| stated.next().is_none()))
    }

    /// A description such as `vLLM 0.32.0 behind nginx/1.22.1`. Any text that came from the server is passed through
    /// `sanitize`.
    pub fn name(&self, sanitize: impl Fn(&str) -> String) -> Option<String> {
        let version =
            self.fingerprint.as_deref().and_then(|build| build.strip_prefix("vllm-")?.split('-').next());
        let Some(engine) = self.engine() else { return self.web_server().map(sanitize) };
        let version = version.filter(|_| engine == "vLLM").map(|version| format!(" {}", sanitize(version)));
        let web_server =
            self.web_server().filter(|&web_server| web_server != UVICORN && web_server != engine);
        let web_server = web_server.map(|web_server| format!(" behind {}", sanitize(web_server)));
        Some([Some(engine.into()), version, web_server].into_iter().flatten().collect())
    }

    /// The name of the engine, gateway or provider, judged by the headers, the model's owner and the fingerprint.
    pub fn engine(&self) -> Option<&'static str> {
        let (model, owner) = self.first_model.as_ref().map_or(("", ""), |(model, owner)| (model, owner));
        let by_header = identified_servers(&self.headers).next().map(|(name, _)| name);
        let by_owner = OWNERS.into_iter().find(|&(owned_by, _)| owned_by == owner).map(|(_, engine)| engine);
        // Transformers gives the first part of a model's id as its owner.
        let is_owned_by_author = model.split_once('/').is_some_and(|(author, _)| author == owner);
        match (by_header.or(by_owner), self.fingerprint.as_deref()) {
            (Some(name), _) => Some(name),
            (_, Some(build)) if build.starts_with("vllm-") => Some("vLLM"),
            (_, Some("fp_ollama")) => Some("Ollama"),
            (_, build) => (is_owned_by_author && (build == Some("") || self.web_server() == Some(UVICORN)))
                .then_some("Transformers"),
        }
    }

    /// The `server` header, which names the outermost web server.
    fn web_server(&self) -> Option<&str> {
        self.headers.get("server")?.to_str().ok()
    }
}

#[cfg(test)]
mod tests {
    use http::header::{HeaderName, HeaderValue};

    use super::*;

    fn with_header(name: &'static str, value: &'static str) -> ServerInfo {
        let headers =
            HeaderMap::from_iter([(HeaderName::from_static(name), HeaderValue::from_static(value))]);
        ServerInfo { headers, ..ServerInfo::default() }
    }

    #[test]
    fn a_server_is_named_by_its_headers_fingerprint_or_model_owner() {
        for (header, fingerprint, owner, name) in [
            (("server", "uvicorn"), Some("vllm-0.32.0-0ad214bc"), "", Some("vLLM 0.32.0")),
            (("server", "nginx"), None, "sglang", Some("SGLang behind nginx")),
            (("server", "llama.cpp"), Some("b1-3c585b3"), "llamacpp", Some("llama.cpp")),
            (("server", "uvicorn"), Some(""), "maker", Some("Transformers")),
            (("server", "uvicorn"), None, "other", Some("uvicorn")),
            (("date", "-"), Some("fp_ollama"), "library", Some("Ollama")),
            (("x-litellm-version", "1"), Some("fp_ollama"), "openai", Some("LiteLLM")),
            (("date", "-"), None, "openai", None),
        ] {
            let fingerprint = fingerprint.map(Into::into);
            let first_model = Some(("maker/m".into(), owner.into()));
            assert_eq!(
                ServerInfo { fingerprint, first_model, ..with_header(header.0, header.1) }
                    .name(str::to_owned)
                    .as_deref(),
                name
            );
        }
    }

    #[test]
    fn rate_limits_are_known_in_each_spelling() {
        for name in [
            "x-ratelimit-limit-tokens",
            "anthropic-ratelimit-requests-limit",
            "ratelimit",
            "x-rate-limit-reset",
        ] {
            assert!(with_header(name, "1").sends_rate_limits(), "{name}");
        }
        assert!(!with_header("x-request-id", "1").sends_rate_limits());
    }
}
