//! Which servers may bill for their tokens. A sweep of such a server needs a limit.

use std::net::IpAddr;

use crate::plan::endpoint::{Endpoint, Vendor};

/// The name of the provider Groq, whose limits on requests are for a day.
pub const GROQ: &str = "Groq";
/// The name of the provider Azure OpenAI.
pub const AZURE: &str = "Azure OpenAI";

/// The domains of hosted APIs. Each also stands for its subdomains.
const PROVIDER_DOMAINS: [(&str, &str); 24] = [
    ("openai.com", "OpenAI"),
    ("anthropic.com", "Anthropic"),
    ("googleapis.com", "Google"),
    ("groq.com", GROQ),
    ("cerebras.ai", "Cerebras"),
    ("mistral.ai", "Mistral"),
    ("deepseek.com", "DeepSeek"),
    ("x.ai", "xAI"),
    ("openrouter.ai", "OpenRouter"),
    ("together.ai", "Together"),
    ("together.xyz", "Together"),
    ("fireworks.ai", "Fireworks"),
    ("deepinfra.com", "DeepInfra"),
    ("sambanova.ai", "SambaNova"),
    ("perplexity.ai", "Perplexity"),
    ("cohere.ai", "Cohere"),
    ("cohere.com", "Cohere"),
    ("moonshot.ai", "Moonshot"),
    ("moonshot.cn", "Moonshot"),
    ("router.huggingface.co", "Hugging Face"),
    ("api.nvidia.com", "NVIDIA"),
    ("ollama.com", "Ollama’s cloud"),
    ("dashscope.aliyuncs.com", "Alibaba Cloud"),
    ("dashscope-intl.aliyuncs.com", "Alibaba Cloud"),
];

/// A provider among `endpoints`, and the index of one that is not that provider's. One key cannot be meant for both.
pub fn provider_and_other(endpoints: &[&Endpoint]) -> Option<(&'static str, usize)> {
    let provider = endpoints.iter().find_map(|endpoint| provider_at(endpoint))?;
    Some((provider, endpoints.iter().position(|endpoint| provider_at(endpoint) != Some(provider))?))
}

/// The provider whose hosted API the URL names.
pub fn provider_at(endpoint: &Endpoint) -> Option<&'static str> {
    let url = endpoint.models_url();
    let host = url.domain()?.trim_end_matches('.');
    let is_under =
        |domain: &str| host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    // Other hosts under these two domains are people's own machines on AWS, and do not bill for tokens.
    let is_bedrock = host.starts_with("bedrock") && (is_under("amazonaws.com") || is_under("api.aws"));
    match endpoint.vendor() {
        Some(Vendor::Azure) => Some(AZURE),
        _ if is_bedrock => Some("Amazon Bedrock"),
        _ => PROVIDER_DOMAINS.iter().find(|(domain, _)| is_under(domain)).map(|(_, provider)| *provider),
    }
}

/// Whether the public internet cannot reach the address.
pub fn is_private(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            // 100.64.0.0/10 is shared address space, which VPNs and some clusters use.
            let is_shared = matches!(address.octets(), [100, 64..128, ..]);
            let is_local = address.is_loopback() || address.is_link_local() || address.is_unspecified();
            is_local || is_shared || address.is_private()
        }
        IpAddr::V6(address) => {
            let is_local = address.is_loopback() || address.is_unicast_link_local();
            is_local || address.is_unspecified() || address.is_unique_local()
        }
    }
}

/// The signs that a server may bill, as they are known before a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Evidence {
    /// The provider of a hosted API, as the URL's host or the reply headers show it.
    pub provider: Option<&'static str>,
    /// The server's replies have rate-limit headers.
    pub sends_rate_limits: bool,
    /// The requests carry an API key or another credential.
    pub is_given_a_key: bool,
    /// The server is a recognised inference engine, and not a gateway, at a private address.
    pub is_private_engine: bool,
}

/// Why a server may bill.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    /// The server is the hosted API of this provider.
    Provider(&'static str),
    /// The server's replies have rate-limit headers.
    RateLimits,
    /// The requests carry an API key or another credential.
    Key,
    /// A reply during the run had a provider's headers or rate-limit headers, though no reply before the run did.
    Reply,
}

impl Evidence {
    /// The strongest reason to think that the server bills, if there is any.
    pub fn may_bill(self) -> Option<Reason> {
        match self.provider {
            Some(provider) => Some(Reason::Provider(provider)),
            None if self.is_private_engine => None,
            None if self.sends_rate_limits => Some(Reason::RateLimits),
            None => self.is_given_a_key.then_some(Reason::Key),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_provider_is_known_by_its_domain_and_not_by_a_name_that_resembles_it() {
        for (url, provider) in [
            ("api.openai.com", Some("OpenAI")),
            ("https://API.Groq.com./openai/v1", Some(GROQ)),
            ("team.openai.azure.com", Some(AZURE)),
            ("bedrock-runtime.us-east-1.amazonaws.com/openai/v1", Some("Amazon Bedrock")),
            ("ec2-1-2-3-4.compute-1.amazonaws.com:8000", None),
            ("max.ai", None),
            ("api.openai.com.example.com", None),
            ("localhost:8000", None),
        ] {
            assert_eq!(provider_at(&url.parse().unwrap()), provider, "{url}");
        }
    }

    #[test]
    fn only_addresses_off_the_public_internet_are_private() {
        let is_private = |text: &str| is_private(text.parse().unwrap());
        let private =
            ["127.0.0.1", "10.1.2.3", "172.31.0.1", "100.100.0.1", "::1", "fd00::7", "::ffff:10.0.0.1"];
        assert!(private.into_iter().all(is_private));
        assert!(!["203.0.113.5", "172.32.0.1", "100.128.0.1", "2001:db8::1"].into_iter().any(is_private));
    }

    #[test]
    fn a_private_engine_does_not_bill_even_with_a_key_and_rate_limits() {
        let keyed = Evidence { is_given_a_key: true, sends_rate_limits: true, ..Evidence::default() };
        assert_eq!(keyed.may_bill(), Some(Reason::RateLimits));
        assert_eq!(Evidence { is_private_engine: true, ..keyed }.may_bill(), None);
    }
}
