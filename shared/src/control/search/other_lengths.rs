//! The last two steps of a sweep that has a model: a burst of shorter prompts, and one of longer prompts.
//!
//! The workload alone often cannot tell a cap on sequences from a full KV cache, nor the cost of a prompt from that of
//! its tokens. Predictions for other workloads depend on both. The sweep's own answer does not use these steps.

use std::collections::VecDeque;
use std::time::Duration;

use super::judged_steps::{FIT_TIME, Resources};
use crate::load::arrivals::Pace;
use crate::load::step::{Load, PromptScale, Step, Traffic, Window};
use crate::log::model::Fit;
use crate::log::step::StepKind;
use crate::log::workload_info::WorkloadInfo;
use crate::model::Fitter;
use crate::plan::{Class, Limits, Plan, SweepOptions};
use crate::summary::Summary;

/// Both steps together are planned to take at most this many unloaded latencies, which leaves a margin below 20.
const LATENCIES: f64 = 19.0;
/// The short prompts get the first of these shares of the time. They get the second if the KV cache seems to be the limit,
/// since they must then find the cap on sequences.
const SHORT_SHARES: (f64, f64) = (0.22, 0.5);
const SHORT_FACTOR: f64 = 0.25;
const LONG_FACTOR: f64 = 3.0;
/// Longer prompts are left out if the context window lets them grow by less than this factor.
const MIN_LONG_FACTOR: f64 = 1.25;
/// Prompts stay within this share of a stated context window, since the server may count them differently.
const CONTEXT_SHARE: f64 = 0.9;
/// A server that states no context window is taken to have this one, or to fit the workload's longest request. If it
/// refuses a longer prompt, the model is fitted to the others.
const ASSUMED_WINDOW: u32 = 8192;
/// A step begins at this many requests in each unloaded latency, and doubles its rate this often in each.
const FIRST_RATE: f64 = 2.0;
const DOUBLINGS: u32 = 3;
/// The rate stops rising at this multiple of the capacity.
const MAX_RATE_FACTOR: f64 = 10.0;
/// A step has at most this many times the requests that filled the server, plus `EXTRA_REQUESTS`.
const MAX_ROUNDS: f64 = 3.0;
const EXTRA_REQUESTS: f64 = 12.0;
const MIN_REQUESTS: u64 = 3;
/// A step may use this share of what is left of each of the plan's limits.
const LIMITS_SHARE: f64 = 0.5;

/// How the prompts of each step differ from the workload's. A step that is left out has `None`.
#[derive(Debug, Clone, Copy, Default)]
pub struct Scales {
    short: Option<PromptScale>,
    long: Option<PromptScale>,
}

impl Scales {
    /// Only synthetic text can be made shorter or longer.
    pub fn new(plan: &Plan, options: &SweepOptions, workload_info: &WorkloadInfo) -> Self {
        let is_plain_text = |class: &Class| class.data.is_none() && class.image_count() == 0;
        if options.skip_other_lengths || !plan.classes.iter().all(is_plain_text) {
            return Self::default();
        }
        let highest = |figure: fn(&Class) -> f64| plan.classes.iter().map(figure).fold(0.0, f64::max);
        let prefix = highest(|class| class.prefix_length().into());
        let template = f64::from(workload_info.lengths.template_tokens.unwrap_or(0));
        let within = |window: f64| window * CONTEXT_SHARE - template;
        let longest = highest(|class| {
            f64::from(
                class.prefix_length() + class.input_length().longest() + class.output_length().longest(),
            )
        });
        let max_tokens = match workload_info.context_window {
            Some(window) => within(window as f64),
            None => within(ASSUMED_WINDOW.into()).max(longest),
        } - prefix;
        let scale = |factor: f64| PromptScale { factor, max_tokens: max_tokens as u32 };
        let has_room = |class: &Class| {
            class.input_length().mean() * MIN_LONG_FACTOR + class.output_length().mean() <= max_tokens
        };
        // A request that fails for its length must not count against a limit on errors.
        let may_lengthen = plan.classes.iter().any(has_room) && plan.limits.max_errors.is_none();
        Self { short: Some(scale(SHORT_FACTOR)), long: may_lengthen.then(|| scale(LONG_FACTOR)) }
    }

    /// About how long the steps take on a server with this unloaded `latency`.
    pub fn time(self, latency: Duration) -> Duration {
        if self.short.is_some() { latency.mul_f64(LATENCIES) } else { Duration::ZERO }
    }
}

pub struct OtherLengths {
    fitter: Fitter,
    fit: Fit,
    /// The indexes of the judged steps that the model was fitted to.
    judged: Vec<usize>,
    /// The steps that are still to run, each with the share that it may take of the time that is left.
    planned: VecDeque<(StepKind, PromptScale, f64)>,
    pace: Pace,
    max_in_flight: u64,
    /// The time that is left for the steps that have not begun.
    time_left: Duration,
}

impl OtherLengths {
    /// `model` is what the judged steps leave. The server has this unloaded `latency`, and a capacity of `rps`.
    pub fn new(
        (fitter, fit, judged): (Fitter, Fit, Vec<usize>),
        scales: Scales,
        limits: &Limits,
        latency: Duration,
        rps: f64,
    ) -> Self {
        let short_share = match scales.long {
            None => 1.0,
            Some(_) if fitter.is_kv_limited() => SHORT_SHARES.1,
            Some(_) => SHORT_SHARES.0,
        };
        let short = scales.short.map(|scale| (StepKind::ShortPrompts, scale, short_share));
        let long = scales.long.map(|scale| (StepKind::LongPrompts, scale, 1.0));
        let ceiling = (rps * MAX_RATE_FACTOR).min(limits.rate_cap());
        Self {
            fitter,
            fit,
            judged,
            planned: short.into_iter().chain(long).collect(),
            pace: Pace::Doubling {
                from: FIRST_RATE / latency.as_secs_f64(),
                every: latency / DOUBLINGS,
                ceiling,
            },
            max_in_flight: limits.user_cap(),
            time_left: scales.time(latency),
        }
    }

    /// The next step, with as many requests as the model expects the server to serve in the step's time.
    pub fn next_step(&mut self, summary: &Summary, available: Resources) -> Option<Step> {
        let has_failed =
            summary.steps.iter().any(|step| step.kind.has_other_lengths() && step.has_failed_attempt());
        while let Some((kind, scale, share)) = self.planned.pop_front().filter(|_| !has_failed) {
            let within_limits = available.time.saturating_sub(FIT_TIME).mul_f64(LIMITS_SHARE);
            let seconds = self.time_left.mul_f64(share).min(within_limits).as_secs_f64();
            let step_of = |requests: u64| Step {
                prompt_scale: Some(scale),
                ..Step::new(kind, Load::Open(self.pace), Window::Counted { warmup: Duration::ZERO, requests })
            };
            let seconds_of = |requests: u64| {
                let traffic = Traffic::new(summary.steps.len() as u32, step_of(requests));
                self.fitter.seconds_to_serve(traffic, requests as usize)
            };
            let affordable = available.requests * LIMITS_SHARE / scale.factor.max(1.0);
            let useful = self.fitter.most_sequences() * MAX_ROUNDS + EXTRA_REQUESTS;
            let counts: Vec<u64> =
                (MIN_REQUESTS..=(affordable.min(useful) as u64).min(self.max_in_flight)).collect();
            if let Some(&requests) =
                counts[..counts.partition_point(|&count| seconds_of(count) <= seconds)].last()
            {
                self.time_left = self.time_left.saturating_sub(Duration::from_secs_f64(seconds_of(requests)));
                return Some(step_of(requests));
            }
        }
        None
    }

    /// The sweep's fit, with the engines that predict other workloads. Returns `None` if there is no time to fit those,
    /// or none explains the run.
    pub fn final_fit(&self, summary: &Summary, available: Resources) -> Option<Fit> {
        let ensemble =
            (available.time > FIT_TIME).then(|| self.fitter.ensemble(summary, &self.judged))?.ok()?;
        Some(Fit { ensemble: Some(ensemble), ..self.fit.clone() })
    }

    /// The expected time after the step that is running.
    pub fn time_left(&self) -> Duration {
        if self.planned.is_empty() { Duration::ZERO } else { self.time_left }
    }
}
