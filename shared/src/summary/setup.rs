//! What was measured, and with which settings.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::text::Invalid;
use crate::base::units::{Count, Price};
use crate::load::workload::shares;
use crate::log::batch::Round;
use crate::log::import::Source;
use crate::log::record::Record;
use crate::log::workload_info::WorkloadInfo;
use crate::plan::arrival::Arrival;
use crate::plan::budget::Budgets;
use crate::plan::endpoint::{Address, Api};
use crate::plan::slo::Objectives;
use crate::plan::{Cost, Plan, RunKind, Text, Variant};

/// The most tokens that are put down to a chat template, which every prompt shares.
pub(super) const MAX_TEMPLATE_TOKENS: u32 = 128;

/// The facts about a run that its plan and its first events give, without any secret.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Setup {
    /// The version of loadline that made the run.
    pub version: String,
    /// The time of day at the start, counted from the Unix epoch.
    pub since_epoch: Duration,
    /// The server's address. A batch has none.
    pub target: Option<Address>,
    /// The model that was asked for.
    pub model: Option<String>,
    /// What the server seems to be, such as `vLLM 0.32.0`.
    pub server: Option<String>,
    /// The user's notes on what was measured.
    pub labels: BTreeMap<String, Text>,
    /// The classes, in the order of the plan.
    pub classes: Vec<ClassSetup>,
    /// What was learnt about the workload before the run.
    pub workload_info: WorkloadInfo,
    /// The credentials that were left out of the saved plan.
    pub withheld: Vec<String>,
    /// The API of the requests.
    pub api: Api,
    /// The name of each replica. It is empty if the target is a single server.
    pub replicas: Vec<String>,
    /// The requests asked for streamed replies.
    pub streams: bool,
    /// The requests asked the model not to stop before their length.
    pub ignores_eos: bool,
    /// The user chose the salt, so another run sends the same prompts.
    pub has_fixed_salt: bool,
    /// Some requests were canaries.
    pub has_canaries: bool,
    /// The run is a sweep.
    pub is_sweep: bool,
    /// The number of loads that the plan lists. A sweep lists none.
    pub listed_steps: usize,
    /// The rate of a pattern's highest segment, if any other is lower.
    pub burst_rate: Option<f64>,
    /// Steps are sized by a number of requests, and not by time.
    pub counts_requests: bool,
    /// The distribution of the gaps between requests.
    pub arrival: Arrival,
    /// The objectives that the run had. A report may judge it by others.
    pub slo: Objectives,
    /// The latency budgets that the run had.
    pub budgets: Budgets,
    /// The plan's figures for sizing.
    pub cost: Cost,
    /// Requests may be held back by `max_concurrency`.
    pub has_cap: bool,
    /// The plan's limit on tokens.
    pub max_total_tokens: Option<Count>,
    /// The plan's limit on cost.
    pub max_cost: Option<Price>,
    /// The flags of the plan's limits on time, requests, tokens and cost.
    pub spending_limits: Vec<String>,
    /// The names of the reply headers that were recorded.
    pub recorded_headers: Vec<String>,
    /// The host and port of each source of metrics that the plan names.
    pub metrics_hosts: Vec<String>,
    /// The engines of a batch, one for each combination of their options. It is empty for other runs.
    pub engines: Vec<Variant>,
    /// The sizes of a batch's rounds. It is empty for other runs.
    pub batch_sizes: Vec<u64>,
    /// The tool that made the run, if it was imported.
    pub imported: Option<Source>,
}

/// The facts about one class that a summary needs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ClassSetup {
    /// The name of the class.
    pub name: String,
    /// The class's planned share of the requests. It is `None` if a trace or a batch decides the shares.
    pub share: Option<f64>,
    /// The class's prompts come from a file, so their planned lengths may be only estimates.
    pub has_data: bool,
    /// The class's prompts have images, audio or video.
    pub has_media: bool,
    /// The class's replies end by themselves, so that they can be graded.
    pub is_graded: bool,
    /// The model that the class asks for, if it has one of its own.
    pub model: Option<String>,
}

impl Setup {
    pub(super) fn new(plan: &Plan) -> Self {
        let (open, _) = plan.without_secrets();
        let engines = open.variants();
        let Plan { target, labels, kind, cost, .. } = open;
        let classes = plan.classes.iter().zip(shares(plan)).map(|(class, share)| ClassSetup {
            name: class.name.clone(),
            share: ((kind.trace().is_none() && !plan.is_batch()) || plan.classes.len() == 1).then_some(share),
            has_data: class.data.is_some(),
            has_media: class.image_count() > 0,
            is_graded: class.is_graded(),
            model: class.model.clone(),
        });
        let spending_limits = [
            plan.limits.max_time.map(|_| "--max-time"),
            plan.limits.max_requests.map(|_| "--max-requests"),
            plan.limits.max_total_tokens.map(|_| "--max-total-tokens"),
            plan.limits.max_cost.map(|_| "--max-cost"),
        ];
        let rates = || kind.segments().iter().map(|segment| segment.rate);
        Self {
            engines,
            batch_sizes: if let RunKind::Batch(batch) = &kind { batch.sizes.clone() } else { Vec::new() },
            budgets: plan.budgets(),
            has_cap: plan.limits.max_concurrency.is_some(),
            max_total_tokens: plan.limits.max_total_tokens,
            max_cost: plan.limits.max_cost,
            spending_limits: spending_limits.into_iter().flatten().map(String::from).collect(),
            recorded_headers: target.recorded_headers().iter().map(ToString::to_string).collect(),
            metrics_hosts: target.metrics_urls().iter().map(|url| url.0.authority().into()).collect(),
            replicas: target.replica_names(),
            target: target.url,
            model: target.model,
            labels,
            classes: classes.collect(),
            api: plan.api(),
            streams: target.stream,
            ignores_eos: target.ignore_eos,
            has_fixed_salt: plan.salt.is_some(),
            has_canaries: plan.classes.iter().any(|class| class.canaries.is_some()),
            is_sweep: plan.is_sweep(),
            listed_steps: kind.listed_steps(),
            burst_rate: rates().reduce(f64::max).filter(|&highest| rates().any(|rate| rate < highest)),
            counts_requests: kind.timing().requests().is_some(),
            arrival: kind.arrival(),
            slo: plan.objectives(),
            cost,
            ..Self::default()
        }
    }

    /// The name of the source of metrics at `index`. It is `None` for the metrics of a target that is a single server.
    pub fn metrics_host(&self, index: usize) -> Option<&str> {
        let hosts = if self.metrics_hosts.is_empty() { &self.replicas } else { &self.metrics_hosts };
        hosts.get(index).map(String::as_str)
    }

    /// Whether the run compared engines in batches.
    pub fn is_batch(&self) -> bool {
        !self.engines.is_empty()
    }

    /// The name of a round, such as `vllm, batch of 4, repeat 2`. It includes the class if there are several.
    pub(crate) fn round_name(&self, round: Round) -> String {
        let engine = self.engines.get(round.engine).map_or("", |engine| &engine.label);
        let class = self.classes.get(round.class).filter(|_| self.classes.len() > 1);
        let class = class.map(|class| format!("{}, ", class.name)).unwrap_or_default();
        let repeat = if round.is_warm_up() { "warm-up".into() } else { format!("repeat {}", round.repeat) };
        format!("{engine}, {class}batch of {}, {repeat}", round.size)
    }

    pub(crate) fn class_index(&self, class: &str) -> Result<usize, Invalid> {
        self.classes.iter().position(|known| known.name == class).ok_or_else(|| super::unknown_class(class))
    }

    /// The class with this name.
    pub fn class(&self, name: &str) -> Option<&ClassSetup> {
        self.classes.iter().find(|class| class.name == name)
    }
}

impl ClassSetup {
    /// The tokens of a prompt that no earlier request had. Returns `None` for a class with media,
    /// because only the server knows how many tokens an image is.
    pub(super) fn new_in_prompt(&self, record: &Record, template: Option<u32>) -> Option<u32> {
        let planned = Some(record.planned_input_tokens).filter(|&planned| planned > 0 && !self.has_media)?;
        let new = planned.saturating_sub(record.reusable_tokens);
        Some(match record.input_tokens {
            None => new,
            Some(counted) => {
                let beyond =
                    if self.has_data { 0 } else { counted.saturating_sub(planned).min(MAX_TEMPLATE_TOKENS) };
                // Each turn has a template of its own, and the planned length may be only an estimate. So the planned
                // share of new tokens is applied to the counted text.
                let text = counted.saturating_sub(template.unwrap_or(0).max(beyond));
                (u64::from(text) * u64::from(new) / u64::from(planned)) as u32
            }
        })
    }
}
