//! What a server's replies give away about it.

use http::HeaderMap;
use loadline_shared::warning::RateLimits;

/// The starts of headers that only one server sends. A gateway comes before what it may stand in front of.
const OWN_HEADERS: [(&str, &str); 5] = [
    ("x-litellm-", "LiteLLM"),
    ("x-compute-type", "TGI"),
    ("x-ms-region", "Azure OpenAI"),
    ("anthropic-organization", "Anthropic"),
    ("openai-processing-ms", "OpenAI"),
];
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
    pub(super) headers: HeaderMap,
    pub(super) fingerprint: Option<String>,
    /// The first model that it lists, and that one's owner.
    pub(super) listed: Option<(String, String)>,
    /// Whether it has been asked for its list.
    pub(super) was_asked: bool,
    /// The listed models, with the tokens that a prompt and its reply may take together, if it says.
    pub(super) contexts: Vec<(String, Option<u64>)>,
}

/// Whether a reply tells of a rate limit, as those of paid APIs do.
pub fn is_metered(headers: &HeaderMap) -> bool {
    headers.keys().any(|name| ["ratelimit", "rate-limit"].iter().any(|word| name.as_str().contains(word)))
}

impl Clues {
    pub fn is_metered(&self) -> bool {
        is_metered(&self.headers)
    }

    /// As OpenAI, Anthropic and the gateways that follow them state theirs.
    pub fn rate_limits(&self) -> RateLimits {
        let stated = |unit: &str| {
            let names = [format!("x-ratelimit-limit-{unit}"), format!("anthropic-ratelimit-{unit}-limit")];
            names.iter().find_map(|name| self.headers.get(name)?.to_str().ok()?.parse().ok())
        };
        RateLimits { requests: stated("requests"), tokens: stated("tokens") }
    }

    /// An adapter has the context of the model that it adapts, and a server of one model may take any name for it.
    pub fn context_of(&self, model: &str) -> Option<u64> {
        let own = self.contexts.iter().find(|(listed, _)| listed == model).and_then(|(_, context)| *context);
        let mut known = self.contexts.iter().filter_map(|(_, context)| *context);
        own.or_else(|| known.next().filter(|_| known.next().is_none()))
    }

    /// Such as `vLLM 0.32.0 behind nginx/1.22.1`. The server's own words go through `quote`.
    pub(super) fn name(&self, quote: impl Fn(&str) -> String) -> Option<String> {
        let version =
            self.fingerprint.as_deref().and_then(|build| build.strip_prefix("vllm-")?.split('-').next());
        let Some(engine) = self.engine() else { return self.front().map(quote) };
        let version = version.filter(|_| engine == "vLLM").map(|version| format!(" {}", quote(version)));
        let front = self.front().filter(|&front| front != UVICORN && front != engine);
        let front = front.map(|front| format!(" behind {}", quote(front)));
        Some([Some(engine.into()), version, front].into_iter().flatten().collect())
    }

    pub(super) fn engine(&self) -> Option<&'static str> {
        let (model, owner) = self.listed.as_ref().map_or(("", ""), |(model, owner)| (model, owner));
        let by_header =
            OWN_HEADERS.iter().find(|(start, _)| self.header_names().any(|name| name.starts_with(start)));
        let is_makers = model.split_once('/').is_some_and(|(maker, _)| maker == owner);
        match (by_header.or(OWNERS.iter().find(|known| known.0 == owner)), self.fingerprint.as_deref()) {
            (Some((_, name)), _) => Some(name),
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

    fn header_names(&self) -> impl Iterator<Item = &str> {
        self.headers.keys().map(|name| name.as_str())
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
            assert!(with_header(name, "1").is_metered(), "{name}");
        }
        assert!(!with_header("x-request-id", "1").is_metered());
    }
}
