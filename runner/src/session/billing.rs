//! Decides whether a server may bill, and checks what a run could cost there.

use std::time::Duration;

use futures_util::future::join_all;
use loadline_shared::analysis::warning::setup::rate_limit;
use loadline_shared::control::spending::Spending;
use loadline_shared::load::billing::{self, Evidence};
use loadline_shared::load::rate_limit::RequestSize;
use loadline_shared::log::record::Record;
use loadline_shared::plan::Plan;
use loadline_shared::plan::endpoint::{Address, Endpoint};
use loadline_view::words;
use tokio::net::lookup_host;
use tokio::time::timeout;

use super::caller::{Notice, Observer};
use crate::error::Result;
use crate::input::prompt::PromptSources;
use crate::net::ServerInfo;

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);

/// Collects the signs of a paid server from its URL, its headers, its address and the use of a key.
pub async fn evidence(
    plan: &Plan,
    endpoint: &Endpoint,
    api_key: Option<&str>,
    server_info: &ServerInfo,
) -> Evidence {
    if plan.target.url == Some(Address::Sim) {
        return Evidence { is_private_engine: true, ..Evidence::default() };
    }
    let replicas = || plan.target.replicas(endpoint).into_iter();
    let provider = replicas().find_map(billing::provider_at).or(server_info.provider());
    let are_private = async || !join_all(replicas().map(is_private)).await.contains(&false);
    Evidence {
        provider,
        sends_rate_limits: server_info.sends_rate_limits(),
        is_given_a_key: api_key.is_some() || plan.sends_a_credential(),
        is_private_engine: provider.is_none() && server_info.is_engine() && are_private().await,
    }
}

/// Notes the server's rate limits in `sources`, and refuses a sweep that has no limit if the server may bill.
pub fn check_cost(
    plan: &Plan,
    sources: &mut PromptSources,
    server_info: &ServerInfo,
    evidence: &Evidence,
    trials: &[Record],
    observer: &dyn Observer,
) -> Result<()> {
    let (mix, workload_info) = (&sources.workload.mix, &mut sources.workload_info);
    let size = RequestSize::mean(mix, workload_info);
    let rate_limits = server_info.rate_limits(evidence.provider);
    workload_info.rate_limits = rate_limits.in_requests(size);
    workload_info.is_private_engine = evidence.is_private_engine;
    if let Some(reason) = evidence.may_bill().filter(|_| plan.is_sweep()) {
        let latency = trials.iter().filter_map(|trial| trial.e2el).min();
        let spending = Spending::new(plan, mix, workload_info, latency);
        if plan.is_unbounded() {
            return Err(words::billing::refusal(&spending, reason, plan.api()).into());
        }
        if let Some(note) = words::billing::notice(&spending, reason, plan.api()) {
            observer.notify(Notice::ServerNote(&note));
        }
    }
    if let Some(warning) = rate_limit(plan, size, &rate_limits) {
        let warning = words::warning::setup::text(warning);
        observer.notify(Notice::Warning(&warning));
        workload_info.warnings.push(warning);
    }
    Ok(())
}

/// Whether every address of the host is private. A name that cannot be resolved here, as behind a proxy, counts as
/// public.
async fn is_private(endpoint: &Endpoint) -> bool {
    let url = endpoint.models_url();
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    match timeout(LOOKUP_TIMEOUT, lookup_host((host, 0))).await {
        Ok(Ok(mut addresses)) => addresses.all(|address| billing::is_private(address.ip())),
        Ok(Err(_)) | Err(_) => false,
    }
}
