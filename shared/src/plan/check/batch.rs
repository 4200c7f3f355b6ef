//! The checks of a batch: what it needs, and what it cannot have.

use super::{at_most, first_set, has_duplicates, refuse};
use crate::base::text::{Invalid, excerpt};
use crate::base::units::Count;
use crate::plan::bounds::{MAX_IN_FLIGHT, MAX_STEPS};
use crate::plan::endpoint::{Address, Api};
use crate::plan::engines::{Engine, EngineTarget, MAX_VARIANTS, MODEL_OPTION};
use crate::plan::file::PlanFile;
use crate::plan::load::LoadPlan;
use crate::plan::secrets::is_secret_option;

const MAX_REPEATS: u64 = 100;
const MAX_NAME_CHARS: usize = 64;

pub(super) fn check(plan: &PlanFile) -> Result<(), Invalid> {
    let PlanFile { load, limits, engines, .. } = plan;
    refuse(
        engines.is_empty(),
        "there is no engine to measure",
        "Name some, as in `loadline batch a=localhost:8000`",
    )?;
    refuse(
        plan.target.url.is_some(),
        "the plan has both a server URL and engines",
        "Give each server as an engine, with `loadline batch NAME=URL`",
    )?;
    if let Some(key) = contradicting_key(plan) {
        let cause = format!(
            "{key} cannot be used in a batch, which sends its prompts at once and measures throughput"
        );
        return Err(Invalid::new(cause, "Leave it out, or use `loadline run` or `loadline sweep`"));
    }
    at_most("repeats", load.repeats.map(Count::get), MAX_REPEATS)?;
    let sizes = load.batch_sizes();
    at_most("batch_size", sizes.iter().copied().max(), MAX_IN_FLIGHT)?;
    refuse(
        sizes.is_empty() || has_duplicates(&sizes),
        "the list of batch sizes is empty or has a size twice",
        "List each size once",
    )?;
    refuse(
        sizes.iter().any(|&size| size > limits.concurrency_cap()),
        "a batch size is above the limit on requests in flight",
        "Lower the size, or raise --max-concurrency",
    )?;
    refuse(
        has_duplicates(&engines.iter().map(|engine| &engine.name).collect::<Vec<_>>()),
        "two engines have the same name",
        "Give each a different name, as NAME=TARGET",
    )?;
    engines.iter().try_for_each(|engine| {
        check_engine(plan, engine).map_err(|invalid| invalid.at(excerpt(&engine.name, MAX_NAME_CHARS)))
    })?;
    let variants = engines.iter().map(Engine::variant_count).fold(0, usize::saturating_add);
    at_most(
        "the number of engines, with each value of their options,",
        Some(variants as u64),
        MAX_VARIANTS as u64,
    )?;
    let workloads = variants * plan.classes.len() * plan.load.batch_sizes().len();
    let rounds = workloads.saturating_mul(plan.load.repeats() as usize + 1);
    at_most("the number of batches, with their warm-ups and repeats,", Some(rounds as u64), MAX_STEPS.into())
}

/// The first key that asks for something that a batch cannot do. Keys that only have no effect are in `unused.rs`.
fn contradicting_key(plan: &PlanFile) -> Option<&'static str> {
    let LoadPlan { kind, rate, concurrency, pattern, trace, .. } = &plan.load;
    let keys = [
        ("a trace", trace.is_some()),
        ("another load", kind.is_some() || rate.is_some() || concurrency.is_some() || pattern.is_some()),
        ("distributed", plan.distributed),
        ("max_rate", plan.limits.max_rate.is_some()),
        ("other_replicas", !plan.target.other_replicas.is_empty()),
        ("an API that generates no tokens", !plan.target.api().generates()),
    ];
    first_set(&keys)
}

fn check_engine(plan: &PlanFile, Engine { name, target, options }: &Engine) -> Result<(), Invalid> {
    refuse(
        !(1..=MAX_NAME_CHARS).contains(&name.chars().count())
            || name.trim() != name
            || name.contains(|c: char| c.is_control() || ":=/\\?".contains(c)),
        "that is not a name for an engine",
        format!("Give it 1 to {MAX_NAME_CHARS} characters, without : = / \\ or ?"),
    )?;
    for (key, values) in options {
        if key.is_empty() || !key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err(Invalid::value(
                key,
                "the key of an option",
                "Use the engine’s own, such as max_num_seqs",
            ));
        }
        let texts: Vec<String> = values.0.iter().map(ToString::to_string).collect();
        refuse(has_duplicates(&texts), format!("{key} has a value twice"), "List each value once")?;
        refuse(
            texts.len() > 1 && is_secret_option(key, values),
            format!("{key} looks like a credential, and has several values, which the report would show"),
            "Give it one value",
        )?;
    }
    match target {
        EngineTarget::Server(Address::Server(endpoint))
            if let Some(api) = endpoint.api().filter(|api| !api.generates()) =>
        {
            Err(Invalid::new(
                format!("the {api} API has no output tokens"),
                "Measure it with `loadline sweep`",
            ))
        }
        EngineTarget::Server(_) => refuse(
            options.keys().any(|key| key != MODEL_OPTION),
            "an engine that is a URL takes only the option model",
            "Start one server for each setting, and list each server as an engine",
        ),
        EngineTarget::InProcess(..) => refuse(
            !matches!(plan.target.api(), Api::Chat | Api::Completions)
                || plan.classes.iter().any(|class| class.image_count() > 0),
            "an in-process engine takes only text, through the chat or the completions API",
            "Leave out --api and --images",
        ),
    }
}
