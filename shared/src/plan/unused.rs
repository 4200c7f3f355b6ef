//! Settings that have no effect, given the rest of a plan.
//!
//! Such a setting is refused if the user typed it, as a flag or in the form. In a plan file it only gets a note,
//! since one file may serve several commands.

use super::class::Class;
use super::endpoint::{Api, ApiOutput};
use super::engines::{self, Engine};
use super::file::PlanFile;
use super::length::Length;
use super::metric::Metric;
use super::settings::{self, setting};
use super::turns::Turns;
use super::values::{By, Method, Mode, Peak};
use crate::base::text::Invalid;

/// A setting that can have no effect in one plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Unused {
    /// The setting's flag, without the dashes.
    pub flag: &'static str,
    /// The setting's key in a plan file, if the plan gave the key a value other than the default.
    pub key: Option<&'static str>,
    /// The reason, as words that follow "has no effect".
    pub why: &'static str,
}

impl Unused {
    /// The error for a user who typed the setting.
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

/// Settings that have no effect while a condition holds.
struct Rule {
    why: &'static str,
    holds: fn(&PlanFile) -> bool,
    affects: &'static [Affected],
}

#[derive(Clone, Copy)]
enum Affected {
    /// These settings of the table. Their keys are reset.
    Keys(&'static [&'static str]),
    /// These settings of the table, in the classes that pass the test.
    ClassKeys(&'static [&'static str], fn(&Class) -> bool),
    /// The settings that the table gives to sweeps alone.
    SweepKeys,
    /// A flag that is refused if it is typed. No key is reset.
    FlagOnly(&'static str),
}

use Affected::{ClassKeys, FlagOnly, Keys, SweepKeys};

/// The rules, in the order in which they are applied and reported.
#[rustfmt::skip]
static RULES: &[Rule] = &[
    Rule {
        why: "in a batch, which sends its prompts at once and measures throughput",
        holds: PlanFile::is_batch,
        affects: &[
            Keys(&["duration", "requests", "warmup", "arrival", "retries", "metrics-url", "no-metrics", "slo", "budget"]),
            Keys(&["canaries", "expect-field", "grader"]),
            FlagOnly("budget-note"),
            ClassKeys(&["turns"], |class| class.turns.as_ref().is_some_and(|turns| *turns != Turns::ONE)),
            Keys(&["think", "tool-tokens", "tool-time", "context-window", "cancel", "patience"]),
        ],
    },
    Rule {
        why: "outside a sweep",
        holds: |plan| !plan.load.is_sweep(),
        affects: &[SweepKeys],
    },
    Rule {
        why: "without --peak ramp",
        holds: |plan| plan.load.peak != Some(Peak::Ramp),
        affects: &[Keys(&["shortfall"])],
    },
    Rule {
        why: "with --method steps, which fits no model",
        holds: |plan| plan.load.method == Some(Method::Steps),
        affects: &[Keys(&["skip-other-lengths"])],
    },
    Rule {
        why: "with --peak fixed, which has no ramp",
        holds: |plan| plan.load.peak == Some(Peak::Fixed),
        affects: &[Keys(&["doubling"])],
    },
    Rule {
        why: "in a sweep with no steps and no objectives, which only finds capacity",
        holds: |plan| plan.load.steps == Some(0) && plan.classes.iter().all(|class| class.slo.is_none()),
        affects: &[Keys(&["duration", "requests", "warmup", "arrival", "think", "canaries", "cancel", "patience"]), FlagOnly("by"), FlagOnly("method")],
    },
    Rule {
        why: "where a pattern says how long each of its steps lasts",
        holds: |plan| plan.load.pattern.is_some(),
        affects: &[Keys(&["duration", "requests"])],
    },
    Rule {
        why: "unless a trace is replayed",
        holds: |plan| plan.load.replays() == 0,
        affects: &[Keys(&["speed"])],
    },
    Rule {
        why: "unless requests are sent at a fixed rate",
        holds: |plan| !has_paced_arrivals(plan),
        affects: &[Keys(&["arrival"])],
    },
    Rule {
        why: "without conversations or a fixed number of users",
        holds: |plan| !has_users(plan) && !has_sessions(plan),
        affects: &[Keys(&["think"])],
    },
    Rule {
        why: "without --turns, a dataset of conversations or a trace",
        holds: |plan| !has_sessions(plan),
        affects: &[Keys(&["tool-tokens", "tool-time", "context-window"])],
    },
    Rule {
        why: "with a trace, which gives each request’s lengths",
        holds: |plan| plan.load.trace.is_some(),
        affects: &[Keys(&["tool-tokens", "context-window"])],
    },
    Rule {
        why: "with a dataset, whose conversations are sent as they are",
        holds: |plan| plan.classes.iter().all(|class| class.data.is_some()),
        affects: &[Keys(&["context-window"])],
    },
    Rule {
        why: "without --data",
        holds: |plan| plan.classes.iter().any(has_no_data),
        affects: &[ClassKeys(&["prompt-field", "expect-field", "shuffle"], has_no_data)],
    },
    Rule {
        why: "without --prefix-tokens",
        holds: |plan| plan.classes.iter().any(has_no_prefix),
        affects: &[ClassKeys(&["prefixes"], has_no_prefix)],
    },
    Rule {
        why: "without --images",
        holds: |plan| plan.classes.iter().any(has_no_images),
        affects: &[ClassKeys(&["image-size"], has_no_images)],
    },
    Rule {
        why: "without --retries",
        holds: |plan| plan.target.retries.unwrap_or(0) == 0,
        affects: &[Keys(&["backoff", "no-retry-jitter"])],
    },
    Rule {
        why: "without --distributed",
        holds: |plan| !plan.distributed,
        affects: &[Keys(&["join-timeout"])],
    },
    Rule {
        why: "with this API, whose replies are not counted in tokens",
        holds: |plan| !uses_api(plan, Api::generates),
        affects: &[
            ClassKeys(&["output-tokens"], |class| is_above_one(class.output_tokens.as_ref())),
            Keys(&["no-ignore-eos", "canaries", "expect-field", "grader"]),
        ],
    },
    Rule {
        why: "with this API, whose replies have no first token",
        holds: |plan| !uses_api(plan, |api| api.metrics().contains(&Metric::Ttft)),
        affects: &[Keys(&["budget", "budget-note"])],
    },
    Rule {
        why: "with this API, whose replies have no text",
        holds: |plan| !uses_api(plan, |api| matches!(api.output(), ApiOutput::Tokens | ApiOutput::Transcript)),
        affects: &[Keys(&["save-replies"])],
    },
    Rule {
        why: "with this API, whose replies are never streamed",
        holds: |plan| !uses_api(plan, Api::can_stream),
        affects: &[FlagOnly("no-stream")],
    },
    Rule {
        why: "outside the embeddings and the rerank API",
        holds: |plan| !uses_api(plan, Api::has_items),
        affects: &[Keys(&["inputs"])],
    },
    Rule {
        why: "outside the rerank API",
        holds: |plan| !uses_api(plan, Api::has_query),
        affects: &[Keys(&["use-texts"])],
    },
    Rule {
        why: "with the rerank API, whose query opens each pair of texts",
        holds: |plan| uses_api(plan, Api::has_query),
        affects: &[Keys(&["prefix-tokens", "prefixes"])],
    },
    Rule {
        why: "outside the transcriptions API",
        holds: |plan| !uses_api(plan, Api::takes_audio),
        affects: &[Keys(&["audio-seconds"])],
    },
    Rule {
        why: "with the transcriptions API, which is sent no text",
        holds: |plan| uses_api(plan, Api::takes_audio),
        affects: &[Keys(&["workload", "input-tokens", "prefix-tokens", "prefixes", "tokenizer"])],
    },
    Rule {
        why: "outside the speech API",
        holds: |plan| !uses_api(plan, |api| api.output() == ApiOutput::Audio),
        affects: &[Keys(&["voice"])],
    },
    Rule {
        why: "outside the chat API",
        holds: |plan| !uses_api(plan, |api| api == Api::Chat),
        affects: &[Keys(&["use-max-completion-tokens"])],
    },
    Rule {
        why: "outside the Messages API",
        holds: |plan| !uses_api(plan, |api| api == Api::Messages),
        affects: &[Keys(&["no-cache-marks"])],
    },
    Rule {
        why: "outside a stream of the chat or the completions API",
        holds: |plan| !plan.target.stream || !uses_api(plan, |api| matches!(api, Api::Chat | Api::Completions)),
        affects: &[Keys(&["no-stream-options"])],
    },
    Rule {
        why: "where every class names its own model",
        holds: |plan| plan.classes.iter().all(|class| class.model.is_some()),
        affects: &[FlagOnly("model")],
    },
    Rule {
        why: "without an in-process engine",
        holds: |plan| !plan.engines.iter().any(Engine::is_in_process),
        affects: &[FlagOnly("python")],
    },
    Rule {
        why: "where every engine is in-process",
        holds: |plan| !plan.engines.is_empty() && plan.engines.iter().all(Engine::is_in_process),
        affects: &[
            Keys(&["model", "header", "http2", "wait", "no-probe", "no-stream", "no-stream-options"]),
            Keys(&["no-request-ids", "record-header", "threads", "save-replies"]),
            FlagOnly("api-key-env"),
        ],
    },
];

/// A saved run without output tokens has `output_tokens = 1`, so a length of 1 gets no note.
fn is_above_one(length: Option<&Length>) -> bool {
    length.is_some_and(|length| length.longest() > 1)
}

/// Whether the target's API, or the API of any engine of a batch, passes the test.
fn uses_api(plan: &PlanFile, test: fn(Api) -> bool) -> bool {
    if plan.engines.is_empty() {
        return test(plan.target.api());
    }
    engines::variants(&plan.engines).iter().any(|variant| test(variant.aim(&plan.target).api()))
}

fn has_users(PlanFile { load, .. }: &PlanFile) -> bool {
    load.concurrency.is_some() || load.by == Some(By::Concurrency)
}

fn has_paced_arrivals(plan: &PlanFile) -> bool {
    let load = &plan.load;
    load.pattern.is_some() || load.rates().any(f64::is_finite) || (load.is_sweep() && !has_users(plan))
}

/// Whether any conversation may have a second turn.
fn has_sessions(plan: &PlanFile) -> bool {
    let may_have_turns = |class: &Class| {
        class.expanded().turn_limit().map_or(class.data.is_some(), |turns| turns.longest() > 1)
    };
    plan.load.trace.is_some() || plan.classes.iter().any(may_have_turns)
}

fn has_no_data(class: &Class) -> bool {
    class.data.is_none()
}

fn has_no_images(class: &Class) -> bool {
    class.image_count() == 0
}

fn has_no_prefix(class: &Class) -> bool {
    class.expanded().prefix_length() == 0
}

impl PlanFile {
    /// Resets every setting that can have no effect in this plan, and lists them all, whether set or not.
    /// Until the plan has a load, no setting is known to be unused.
    pub fn drop_unused(&mut self) -> Vec<Unused> {
        let mut unused = Vec::new();
        if !self.is_batch() && !self.load.is_sweep() && self.load.listed_steps() == 0 {
            return unused;
        }
        for &Rule { why, holds, affects } in RULES {
            if !holds(self) {
                continue;
            }
            for &affected in affects {
                let (flags, is_affected): (Vec<&'static str>, fn(&Class) -> bool) = match affected {
                    Keys(flags) => (flags.into(), |_| true),
                    ClassKeys(flags, is_affected) => (flags.into(), is_affected),
                    SweepKeys => (settings::flags_only_for(Mode::Sweep), |_| true),
                    FlagOnly(flag) => {
                        unused.push(Unused { flag, key: None, why });
                        continue;
                    }
                };
                for flag in flags {
                    unused.push(Unused { flag, key: setting(flag).reset(self, is_affected), why });
                }
            }
        }
        unused
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_that_a_rule_resets_is_in_the_table() {
        for affected in RULES.iter().flat_map(|rule| rule.affects) {
            if let Keys(flags) | ClassKeys(flags, _) = affected {
                flags.iter().for_each(|flag| assert_eq!(setting(flag).name, *flag));
            }
        }
    }
}
