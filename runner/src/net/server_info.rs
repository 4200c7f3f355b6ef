//! What a server's replies give away about it.

use http::HeaderMap;
use loadline_shared::load::billing::{AZURE, GROQ};
use loadline_shared::load::rate_limit::{RateLimits, is_rate_limit_header};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// It passes requests on to other servers, which may be paid ones.
    Gateway,
    Provider,
    Engine,
}

/// The starts of headers that only one server sends. A gateway comes before what it may stand in front of.
const OWN_HEADERS: [(&str, &str, Kind); 10] = [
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
const FORWARDED: &str = "llm_provider-";
/// What engines give as a model's `owned_by`.
const OWNERS: [(&str, &str); 5] = [
    ("vllm", "vLLM"),
    ("sglang", "SGLang"),
    ("llamacpp", "llama.cpp"),
    ("library", "Ollama"),
    ("tensorrt_llm", "TensorRT-LLM"),
];
/// The web server inside most engines, which says nothing about which.
const UVICORN: &str = "uvicorn";

#[derive(Debug, Default)]
pub struct Clues {
    pub headers: HeaderMap,
    pub fingerprint: Option<String>,
    /// The first model that it lists, and that one's owner.
    pub(super) listed: Option<(String, String)>,
    /// Whether it has been asked for its list.
    pub(super) was_asked: bool,
    /// The listed models, with the tokens that a prompt and its reply may take together, if it says.
    pub(super) contexts: Vec<(String, Option<u64>)>,
}

/// Whether a reply's headers show that its server may bill: they state a rate limit, or are a provider's.
pub fn is_metered(headers: &HeaderMap) -> bool {
    sends_rate_limits(headers) || provider(headers).is_some()
}

fn sends_rate_limits(headers: &HeaderMap) -> bool {
    headers.keys().any(|name| is_rate_limit_header(name.as_str()))
}

fn provider(headers: &HeaderMap) -> Option<&'static str> {
    senders(headers).find(|(_, kind)| *kind == Kind::Provider).map(|(name, _)| name)
}

/// The servers whose own headers a reply has, the outermost first.
fn senders(headers: &HeaderMap) -> impl Iterator<Item = (&'static str, Kind)> {
    let has = |start: &str| {
        headers.keys().any(|name| name.as_str().trim_start_matches(FORWARDED).starts_with(start))
    };
    OWN_HEADERS.into_iter().filter(move |(start, ..)| has(start)).map(|(_, name, kind)| (name, kind))
}

impl Clues {
    pub fn sends_rate_limits(&self) -> bool {
        sends_rate_limits(&self.headers)
    }

    /// The provider of a hosted API whose headers the replies have, even through a gateway.
    pub fn provider(&self) -> Option<&'static str> {
        provider(&self.headers)
    }

    /// Whether the server is a recognised inference engine, and no gateway or provider.
    pub fn is_engine(&self) -> bool {
        self.engine().is_some() && senders(&self.headers).all(|(_, kind)| kind == Kind::Engine)
    }

    /// `provider` is the one that the URL or the headers name.
    pub fn rate_limits(&self, provider: Option<&str>) -> RateLimits {
        let readable =
            self.headers.iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        RateLimits::from_headers(&readable.collect(), provider == Some(GROQ))
    }

    /// An adapter has the context of the model that it adapts, and a server of one model may take any name for it.
    pub fn context_of(&self, model: &str) -> Option<u64> {
        let own = self.contexts.iter().find(|(listed, _)| listed == model).and_then(|(_, context)| *context);
        let mut known = self.contexts.iter().filter_map(|(_, context)| *context);
        own.or_else(|| known.next().filter(|_| known.next().is_none()))
    }

    /// Such as `vLLM 0.32.0 behind nginx/1.22.1`. The server's own words go through `quote`.
    pub fn name(&self, quote: impl Fn(&str) -> String) -> Option<String> {
        let version =
            self.fingerprint.as_deref().and_then(|build| build.strip_prefix("vllm-")?.split('-').next());
        let Some(engine) = self.engine() else { return self.front().map(quote) };
        let version = version.filter(|_| engine == "vLLM").map(|version| format!(" {}", quote(version)));
        let front = self.front().filter(|&front| front != UVICORN && front != engine);
        let front = front.map(|front| format!(" behind {}", quote(front)));
        Some([Some(engine.into()), version, front].into_iter().flatten().collect())
    }

    pub fn engine(&self) -> Option<&'static str> {
        let (model, owner) = self.listed.as_ref().map_or(("", ""), |(model, owner)| (model, owner));
        let by_header = senders(&self.headers).next().map(|(name, _)| name);
        let by_owner = OWNERS.iter().find(|known| known.0 == owner).map(|known| known.1);
        let is_makers = model.split_once('/').is_some_and(|(maker, _)| maker == owner);
        match (by_header.or(by_owner), self.fingerprint.as_deref()) {
            (Some(name), _) => Some(name),
            (_, Some(build)) if build.starts_with("vllm-") => Some("vLLM"),
            (_, Some("fp_ollama")) => Some("Ollama"),
            (_, build) => {
                (is_makers && (build == Some("") || self.front() == Some(UVICORN))).then_some("Transformers")
            }
        }
    }

    fn front(&self) -> Option<&str> {
        self.headers.get("server")?.to_str().ok()
    }
}

#[cfg(test)]
mod tests {
    use http::header::{HeaderName, HeaderValue};

    use super::*;

    fn with_header(name: &'static str, value: &'static str) -> Clues {
        let headers =
            HeaderMap::from_iter([(HeaderName::from_static(name), HeaderValue::from_static(value))]);
        Clues { headers, ..Clues::default() }
    }

    #[test]
    fn a_server_is_named_by_whatever_it_gives_away() {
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
            let (fingerprint, listed) = (fingerprint.map(Into::into), Some(("maker/m".into(), owner.into())));
            assert_eq!(
                Clues { fingerprint, listed, ..with_header(header.0, header.1) }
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
