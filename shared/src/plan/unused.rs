//! Settings that have no effect, given the rest of a plan.
//!
//! One that a user has typed, as a flag or in the form, is refused. One in a plan file only gets a note,
//! since a plan serves several commands, and saved plans hold some.

use super::endpoint::Api;
use super::length::Length;
use super::{By, Class, EngineTarget, Peak, Plan};
use crate::base::text::Invalid;

/// A setting that can have no effect in one plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Unused {
    /// Its flag, without the dashes.
    pub flag: &'static str,
    /// Its key in a plan file, if the plan gave it a value other than the default.
    pub key: Option<&'static str>,
    /// Why it has no effect, as words that follow "has no effect".
    pub why: &'static str,
}

impl Unused {
    pub fn refusal(self) -> Invalid {
        no_effect(self.flag, self.why)
    }

    /// A sentence for each reason, which names the keys that the plan had set.
    pub fn notes(all: &[Self]) -> Vec<String> {
        let note = |same_reason: &[Self]| {
            let keys: Vec<&str> = same_reason.iter().filter_map(|unused| unused.key).collect();
            let verb = if keys.len() == 1 { "has" } else { "have" };
            (!keys.is_empty())
                .then(|| format!("The plan’s {} {verb} no effect {}.", keys.join(", "), same_reason[0].why))
        };
        all.chunk_by(|a, b| a.why == b.why).filter_map(note).collect()
    }
}

/// The refusal of a typed flag. `why` follows the words "has no effect".
pub fn no_effect(flag: &str, why: &str) -> Invalid {
    Invalid::new(format!("--{flag} has no effect {why}"), "Leave it out")
}

struct Setting {
    flag: &'static str,
    key: &'static str,
    reset: fn(&mut Plan),
}

struct Rule {
    why: &'static str,
    holds: fn(&Plan) -> bool,
    settings: &'static [Setting],
}

/// A flag with its key in some classes or in all, with its key in the plan, or with no key.
macro_rules! setting {
    ($flag:literal, class.$key:ident) => {
        setting!($flag, class.$key if |_| true)
    };
    ($flag:literal, class.$key:ident if $is_affected:expr) => {
        Setting {
            flag: $flag,
            key: concat!("class.", stringify!($key)),
            reset: |plan| {
                let is_affected: fn(&Class) -> bool = $is_affected;
                let affected = plan.classes.iter_mut().filter(|class| is_affected(class));
                affected.for_each(|class| class.$key = Class::default().$key);
            },
        }
    };
    ($flag:literal, $($key:ident).+) => {
        Setting { flag: $flag, key: stringify!($($key).+), reset: |plan| plan.$($key).+ = Plan::default().$($key).+ }
    };
    ($flag:literal) => {
        Setting { flag: $flag, key: "", reset: |_| () }
    };
}

/// A batch and an embedding resolve these two keys to 1, so that value is no setting of the user's.
const TURNS_ABOVE_ONE: Setting = Setting {
    flag: "turns",
    key: "class.turns",
    reset: |plan| plan.classes.iter_mut().for_each(|class| keep_only_one(&mut class.turns)),
};
const OUTPUT_ABOVE_ONE: Setting = Setting {
    flag: "output-tokens",
    key: "class.output_tokens",
    reset: |plan| plan.classes.iter_mut().for_each(|class| keep_only_one(&mut class.output_tokens)),
};

fn keep_only_one(length: &mut Option<Length>) {
    *length = length.filter(|length| length.longest() == 1);
}

#[rustfmt::skip]
static RULES: &[Rule] = &[
    Rule {
        why: "in a batch, which sends its prompts at once and measures throughput",
        holds: is_batch,
        settings: &[
            setting!("duration", load.duration), setting!("requests", load.requests), setting!("warmup", load.warmup),
            setting!("arrival", load.arrival), setting!("retries", target.retries),
            setting!("metrics-url", target.metrics_url), setting!("no-metrics", target.metrics),
            setting!("slo", class.slo), setting!("budget", class.budget), setting!("budget-note"),
            TURNS_ABOVE_ONE, setting!("think", class.think),
        ],
    },
    Rule {
        why: "outside a sweep",
        holds: |plan| !plan.load.is_sweep(),
        settings: &[
            setting!("steps", load.steps), setting!("by", load.by), setting!("peak", load.peak),
            setting!("effort", load.effort), setting!("doubling", load.doubling), setting!("shortfall", load.shortfall),
            setting!("gpus", cost.gpus), setting!("cost-per-hour", cost.cost_per_hour), setting!("demand", cost.demand),
        ],
    },
    Rule {
        why: "without --peak ramp",
        holds: |plan| plan.load.peak != Some(Peak::Ramp),
        settings: &[setting!("shortfall", load.shortfall)],
    },
    Rule {
        why: "with --peak fixed, which has no ramp",
        holds: |plan| plan.load.peak == Some(Peak::Fixed),
        settings: &[setting!("doubling", load.doubling)],
    },
    Rule {
        why: "in a sweep with no steps and no SLO, which only finds capacity",
        holds: |plan| plan.load.steps == Some(0) && plan.objectives().is_empty(),
        settings: &[
            setting!("duration", load.duration), setting!("requests", load.requests), setting!("warmup", load.warmup),
            setting!("arrival", load.arrival), setting!("think", class.think), setting!("by"),
        ],
    },
    Rule {
        why: "where a pattern says how long each of its steps lasts",
        holds: |plan| plan.load.pattern.is_some(),
        settings: &[setting!("duration", load.duration), setting!("requests", load.requests)],
    },
    Rule {
        why: "without the replay of a trace",
        holds: |plan| plan.load.speeds().is_empty(),
        settings: &[setting!("speed", load.speed)],
    },
    Rule {
        why: "unless requests are sent at a rate that loadline paces",
        holds: |plan| !has_paced_arrivals(plan),
        settings: &[setting!("arrival", load.arrival)],
    },
    Rule {
        why: "without conversations or a fixed number of users",
        holds: |plan| !has_users(plan) && !plan.classes.iter().any(may_converse),
        settings: &[setting!("think", class.think)],
    },
    Rule {
        why: "without --data",
        holds: |plan| plan.classes.iter().any(has_no_data),
        settings: &[setting!("prompt-field", class.prompt_field if has_no_data), setting!("shuffle", class.shuffle if has_no_data)],
    },
    Rule {
        why: "without --prefix-tokens",
        holds: |plan| plan.classes.iter().any(has_no_prefix),
        settings: &[setting!("prefixes", class.prefixes if has_no_prefix)],
    },
    Rule {
        why: "without --images",
        holds: |plan| plan.classes.iter().any(has_no_images),
        settings: &[setting!("image-size", class.image_size if has_no_images)],
    },
    Rule {
        why: "without --retries",
        holds: |plan| plan.target.retries.unwrap_or(0) == 0,
        settings: &[setting!("backoff", target.backoff), setting!("no-retry-jitter", target.retry_jitter)],
    },
    Rule {
        why: "without --distributed",
        holds: |plan| !plan.distributed,
        settings: &[setting!("join-timeout", join_timeout)],
    },
    Rule {
        why: "with the embeddings API, which generates no tokens",
        holds: |plan| !uses_api(plan, Api::generates),
        settings: &[OUTPUT_ABOVE_ONE, setting!("no-stream"), setting!("no-ignore-eos", target.ignore_eos)],
    },
    Rule {
        why: "outside the chat API",
        holds: |plan| !uses_api(plan, |api| api == Api::Chat),
        settings: &[setting!("use-max-completion-tokens", target.use_max_completion_tokens)],
    },
    Rule {
        why: "outside a stream of the chat or the completions API",
        holds: |plan| !plan.target.stream || !uses_api(plan, |api| matches!(api, Api::Chat | Api::Completions)),
        settings: &[setting!("no-stream-options", target.stream_options)],
    },
    Rule {
        why: "where every class names its own model",
        holds: |plan| plan.classes.iter().all(|class| class.model.is_some()),
        settings: &[setting!("model")],
    },
    Rule {
        why: "without an in-process engine",
        holds: |plan| !plan.engines.iter().any(|engine| is_in_process(&engine.target)),
        settings: &[setting!("python")],
    },
    Rule {
        why: "where every engine is in-process",
        holds: |plan| plan.is_batch() && plan.engines.iter().all(|engine| is_in_process(&engine.target)),
        settings: &[
            setting!("model", target.model), setting!("header", target.headers), setting!("http2", target.http2),
            setting!("wait", target.wait), setting!("no-probe", target.probe), setting!("no-stream", target.stream),
            setting!("no-stream-options", target.stream_options), setting!("no-request-ids", target.request_ids),
            setting!("record-header", target.record_header), setting!("threads", threads), setting!("api-key-env"),
        ],
    },
];

fn is_batch(plan: &Plan) -> bool {
    plan.is_batch() || plan.load.is_of_a_batch()
}

fn is_in_process(target: &EngineTarget) -> bool {
    matches!(target, EngineTarget::InProcess(..))
}

/// Whether the target's API, or that of any engine of a batch, is `wanted`.
fn uses_api(plan: &Plan, wanted: fn(Api) -> bool) -> bool {
    match plan.is_batch() {
        true => plan.variants().iter().any(|variant| wanted(plan.aimed_at(variant).api())),
        false => wanted(plan.api()),
    }
}

fn has_users(Plan { load, .. }: &Plan) -> bool {
    load.concurrency.is_some() || load.by == Some(By::Concurrency)
}

fn has_paced_arrivals(plan: &Plan) -> bool {
    let load = &plan.load;
    load.pattern.is_some() || load.rates().any(f64::is_finite) || (load.is_sweep() && !has_users(plan))
}

fn may_converse(class: &Class) -> bool {
    class.turns.map_or(class.data.is_some(), |turns| turns.longest() > 1)
}

fn has_no_data(class: &Class) -> bool {
    class.data.is_none()
}

fn has_no_images(class: &Class) -> bool {
    class.image_count() == 0
}

fn has_no_prefix(class: &Class) -> bool {
    let mut class = class.clone();
    class.spell_out();
    class.prefix_length() == 0
}

impl Plan {
    /// Resets every setting that can have no effect in this plan, and lists them all, set or not.
    /// Until the plan has a load, nothing is known to be unused.
    pub fn drop_unused(&mut self) -> Vec<Unused> {
        let has_load = is_batch(self) || self.load.is_sweep() || self.load.listed_steps() > 0;
        let mut unused = Vec::new();
        for rule in RULES.iter().filter(|_| has_load) {
            if !(rule.holds)(self) {
                continue;
            }
            for &Setting { flag, key, reset } in rule.settings {
                let before = self.clone();
                reset(self);
                unused.push(Unused { flag, key: (*self != before).then_some(key), why: rule.why });
            }
        }
        unused
    }
}
