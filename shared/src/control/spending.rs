//! Upper bounds on the tokens that a sweep could spend, which a user of a paid API is told before it starts.

use std::time::Duration;

use super::search::expected_run_time;
use crate::load::rate_limit::RequestSize;
use crate::load::workload::Mix;
use crate::log::workload_info::{StatedLimit, WorkloadInfo};
use crate::plan::{Limits, Plan};

/// The latency that is assumed if no trial request has measured it.
const ASSUMED_LATENCY: Duration = Duration::from_secs(1);
/// The limits and sizes that bound the tokens of one sweep.
#[derive(Debug, Clone)]
pub struct Spending {
    limits: Limits,
    stated: Vec<StatedLimit>,
    /// The mean tokens of a request, in its prompt and its reply.
    pub mean_tokens: f64,
    /// The tokens of the largest request.
    max_request_tokens: f64,
    /// The unloaded latency, if it was measured.
    latency: Option<Duration>,
    /// How long such a sweep usually takes.
    pub expected_time: Duration,
}

impl Spending {
    /// `latency` is that of a trial request, if one was sent.
    pub fn new(plan: &Plan, mix: &Mix, workload_info: &WorkloadInfo, latency: Option<Duration>) -> Self {
        let longest = mix.classes.iter().map(|class| class.longest).max().unwrap_or(0);
        let latency = latency.filter(|latency| !latency.is_zero());
        Self {
            limits: plan.limits.clone(),
            stated: workload_info.rate_limits.clone(),
            mean_tokens: RequestSize::mean(mix, workload_info).tokens(),
            max_request_tokens: (longest + u64::from(workload_info.lengths.template_tokens.unwrap_or(0)))
                as f64,
            latency,
            expected_time: expected_run_time(plan, mix, latency.unwrap_or(ASSUMED_LATENCY))
                .unwrap_or_default(),
        }
    }

    /// Whether the plan itself limits the tokens, by their number or their cost.
    pub fn has_token_limit(&self) -> bool {
        self.limits.max_total_tokens.is_some() || self.limits.max_cost.is_some()
    }

    /// The most tokens that the whole sweep could spend; `None` if nothing bounds them.
    pub fn max_total(&self) -> Option<f64> {
        let by_count =
            self.limits.max_requests.map(|requests| requests.get() as f64 * self.max_request_tokens);
        let by_time = self.limits.max_time.and_then(|time| self.max_within(time.0.as_secs_f64()));
        by_count.into_iter().chain(by_time).reduce(f64::min)
    }

    /// The most tokens that the rate, the concurrency and the server's own limits allow in so many seconds.
    pub fn max_within(&self, seconds: f64) -> Option<f64> {
        let by_rate = self.limits.rate_cap() * seconds;
        // Each user also has one request in flight at the end.
        let by_users = (self.limits.max_concurrency.zip(self.latency))
            .map(|(users, latency)| users.get() as f64 * (seconds / latency.as_secs_f64() + 1.0));
        // A full period's allowance may be used at once, while the next one builds up.
        let by_server = self.stated.iter().map(|limit| limit.requests + limit.sustained_rps() * seconds);
        let requests = by_server.chain(by_users).fold(by_rate, f64::min);
        requests.is_finite().then_some(requests * self.mean_tokens)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::load::workload::Workload;
    use crate::plan::PlanFile;

    /// A sweep of requests of 100 tokens, whose replies take 2 s.
    fn spending(limits: &str, rate_limits: Vec<StatedLimit>) -> Spending {
        let text = format!(
            "target.url = 'sim'\nload.kind = 'sweep'\nlimits = {{ {limits} }}\n\
             [[class]]\ninput_tokens = 80\noutput_tokens = 20"
        );
        let plan = PlanFile::from_toml(&text).unwrap().resolve().unwrap();
        let workload_info = WorkloadInfo { rate_limits, ..WorkloadInfo::default() };
        Spending::new(&plan, &Workload::synthetic(&plan).mix, &workload_info, Some(Duration::from_secs(2)))
    }

    #[test]
    fn a_count_of_requests_or_a_time_with_a_rate_bounds_the_tokens() {
        for (limits, most) in [
            ("max_requests = 50", Some(5000.0)),
            ("max_time = '10s', max_rate = 3", Some(3000.0)),
            ("max_time = '10s', max_concurrency = 4", Some(2400.0)),
            ("max_time = '10s', max_rate = 3, max_requests = 7", Some(700.0)),
            ("max_time = '10s'", None),
            ("max_rate = 3", None),
        ] {
            assert_eq!(spending(limits, Vec::new()).max_total(), most, "{limits}");
        }
    }

    #[test]
    fn a_rate_alone_bounds_each_minute() {
        assert_eq!(spending("max_rate = 3", Vec::new()).max_within(60.0), Some(18_000.0));
    }

    #[test]
    fn a_stated_limit_allows_its_burst_and_then_its_rate() {
        let stated = vec![StatedLimit { requests: 600.0, period_s: 60.0 }];
        assert_eq!(spending("max_time = '30s'", stated).max_total(), Some(90_000.0));
    }
}
