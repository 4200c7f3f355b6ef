//! Gathering the evidence of whether a server may bill.

use std::time::Duration;

use loadline_shared::billing::{self, Evidence};
use loadline_shared::endpoint::{Address, Endpoint};
use loadline_shared::plan::Plan;
use tokio::net::lookup_host;
use tokio::time::timeout;

use crate::net::Clues;

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);

pub async fn evidence(plan: &Plan, endpoint: &Endpoint, api_key: Option<&str>, clues: &Clues) -> Evidence {
    if plan.target.url == Some(Address::Sim) {
        return Evidence { is_private_engine: true, ..Evidence::default() };
    }
    let provider = billing::provider_at(endpoint).or(clues.provider());
    Evidence {
        provider,
        sends_rate_limits: clues.sends_rate_limits(),
        is_given_a_key: api_key.is_some() || plan.sends_a_credential(),
        is_private_engine: provider.is_none() && clues.is_engine() && is_private(endpoint).await,
    }
}

/// Whether every address of the host is private. A name that only a proxy can resolve is taken to be public.
async fn is_private(endpoint: &Endpoint) -> bool {
    let url = endpoint.models_url();
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    match timeout(LOOKUP_TIMEOUT, lookup_host((host, 0))).await {
        Ok(Ok(mut addresses)) => addresses.all(|address| billing::is_private(address.ip())),
        Ok(Err(_)) | Err(_) => false,
    }
}
