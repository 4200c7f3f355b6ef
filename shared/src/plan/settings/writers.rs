//! The reading and writing of the settings that are more than one plain key.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use crate::base::text::{Invalid, List};
use crate::plan::budget::Ceilings;
use crate::plan::chosen::{Chosen, PerClass};
use crate::plan::class::{self, Class};
use crate::plan::engines::{self, Engine};
use crate::plan::extra_body::ExtraBody;
use crate::plan::file::PlanFile;
use crate::plan::length::Length;
use crate::plan::values::Text;

type Written = Result<(), Invalid>;

/// Refuses a text that is not a `T`.
pub fn check<T: FromStr<Err = Invalid>>(text: &str) -> Written {
    text.parse::<T>().map(drop)
}

/// Each value on a line of its own.
pub fn lines(values: impl IntoIterator<Item = impl Display>) -> String {
    values.into_iter().map(|value| format!("{value}\n")).collect()
}

fn parse_all<T: FromStr<Err = Invalid>>(values: &[&str]) -> Result<Vec<T>, Invalid> {
    values.iter().map(|value| value.parse()).collect()
}

/// Splits a name from its value. An error never quotes the text, which may hold a secret.
fn split_pair(text: &str, separators: &[char], what: &str, remedy: &str) -> Result<(String, Text), Invalid> {
    match text.split_once(separators) {
        Some((name, value)) if !name.trim().is_empty() => Ok((name.trim().into(), Text(value.trim().into()))),
        _ => Err(Invalid::new(format!("{what} needs a name and a value"), remedy)),
    }
}

pub fn parse_weight(text: &str) -> Result<f64, Invalid> {
    text.parse().map_err(|_| Invalid::value(text, "a weight", "Give a number above zero, such as 1 or 0.25"))
}

pub fn read_headers(headers: &BTreeMap<String, Text>) -> String {
    lines(headers.iter().map(|(name, value)| format!("{name}: {}", value.0)))
}

/// Adds each `Name: value`, in place of any header of that name in any letter case.
pub fn add_headers(headers: &mut BTreeMap<String, Text>, values: &[&str]) -> Written {
    for text in values {
        let (name, value) = split_pair(text, &[':', '='], "a header", "Write it as 'X-Name: value'")?;
        headers.retain(|known, _| !known.eq_ignore_ascii_case(&name));
        headers.insert(name, value);
    }
    Ok(())
}

pub fn add_class_headers(plan: &mut PlanFile, values: &[&str]) -> Written {
    plan.classes.iter_mut().try_for_each(|class| add_headers(&mut class.headers, values))
}

pub fn read_labels(plan: &PlanFile) -> String {
    let labels: Vec<String> = plan.labels.iter().map(|(key, value)| format!("{key}={}", value.0)).collect();
    labels.join("\n")
}

/// Adds each `key=value`.
pub fn add_labels(plan: &mut PlanFile, values: &[&str]) -> Written {
    for text in values {
        let (key, value) = split_pair(text, &['='], "a label", "Write it as tp=4")?;
        plan.labels.insert(key, value);
    }
    Ok(())
}

pub fn set_engines(plan: &mut PlanFile, values: &[&str]) -> Written {
    plan.engines = parse_all(values)?;
    Ok(())
}

pub fn read_engine_options(plan: &PlanFile) -> String {
    lines(plan.engines.iter().flat_map(Engine::typed_options))
}

/// Adds each `NAME.KEY=V1,V2`, in place of any values that the engine has for the key.
pub fn add_engine_options(plan: &mut PlanFile, values: &[&str]) -> Written {
    for text in values {
        let parts = text.split_once('=').and_then(|(head, values)| Some((head.rsplit_once('.')?, values)));
        let Some(((name, key), option_values)) = parts else {
            let remedy = "Write it as vllm.max_num_seqs=16,64";
            return Err(Invalid::new("an option needs an engine, a key and a value", remedy));
        };
        let position = engines::position(&plan.engines, name.trim())?;
        plan.engines[position].options.insert(key.trim().replace('-', "_"), option_values.parse()?);
    }
    Ok(())
}

pub fn set_other_replicas(plan: &mut PlanFile, values: &[&str]) -> Written {
    plan.target.other_replicas = parse_all(values)?;
    Ok(())
}

pub fn set_metrics_urls(plan: &mut PlanFile, values: &[&str]) -> Written {
    plan.target.metrics_url = Some(List(parse_all(values)?));
    Ok(())
}

pub fn set_token_limit(plan: &mut PlanFile, values: &[&str]) -> Written {
    plan.limits.set_token_limit(Some(values.concat().parse()?));
    Ok(())
}

pub fn merge_extra_body(plan: &mut PlanFile, values: &[&str]) -> Written {
    let fields: ExtraBody = values.concat().parse()?;
    plan.classes.iter_mut().for_each(|class| class.extra_body.get_or_insert_default().merge(&fields));
    Ok(())
}

/// Parses one length, or a list of them. The commas between weighted lengths do not make a list.
pub fn input_lengths(text: &str) -> Result<Vec<Length>, Invalid> {
    let is_weighted = text.contains(':') && !text.contains('~');
    if is_weighted { Ok(vec![text.parse()?]) } else { text.parse().map(|List(lengths)| lengths) }
}

/// Sets the prompt length of the only class. A batch may have several lengths, and gets a class for each.
pub fn set_input_lengths(plan: &mut PlanFile, values: &[&str]) -> Written {
    let lengths = input_lengths(&values.concat())?;
    let is_batch = plan.is_batch();
    let Some(first) = plan.classes.first_mut() else { return Ok(()) };
    if let [length] = &lengths[..] {
        first.input_tokens = Some(length.clone());
        return Ok(());
    }
    if !is_batch {
        let remedy = "Give one without separators, such as 1024, or a range such as 128..1024";
        return Err(Invalid::new("only a batch takes several lengths of prompts", remedy));
    }
    let class =
        |length| Class { name: format!("prompt-{length}"), input_tokens: Some(length), ..first.clone() };
    plan.classes = lengths.into_iter().map(class).collect();
    Ok(())
}

/// Applies the values of a flag such as `--slo`, each of which may name a class.
pub fn choose<T: PerClass>(plan: &mut PlanFile, values: &[&str]) -> Written {
    let chosen: Chosen<T> = values.join("|").parse()?;
    chosen.check_names(&plan.classes)?;
    chosen.apply(&mut plan.classes);
    Ok(())
}

pub fn choose_ceilings(plan: &mut PlanFile, values: &[&str]) -> Written {
    choose::<Ceilings>(plan, values)?;
    class::check_budgets(&plan.classes)
}

pub fn set_ceilings(plan: &mut PlanFile, values: &[&str]) -> Written {
    let ceilings: Ceilings = values.concat().parse()?;
    plan.classes.iter_mut().for_each(|class| class.budget.set_ceilings(ceilings.clone()));
    Ok(())
}

pub fn read_budget_notes(plan: &PlanFile) -> String {
    plan.classes[0].budget.notes().collect::<Vec<_>>().join("\n")
}

pub fn add_budget_notes(plan: &mut PlanFile, values: &[&str]) -> Written {
    plan.classes
        .iter_mut()
        .try_for_each(|class| values.iter().try_for_each(|note| class.budget.add_note(note)))
}

/// Clears the keys that `--workload` replaces.
pub fn clear_sources(plan: &mut PlanFile) {
    for class in &mut plan.classes {
        // An agent's turns and tools come from its preset, as its lengths do.
        if class.is_agent() {
            (class.turns, class.tool_tokens, class.tool_time) = (None, None, None);
        }
        class.clear_source();
    }
}

/// Clears the keys that `--trace` replaces.
pub fn clear_sources_and_turns(plan: &mut PlanFile) {
    clear_sources(plan);
    plan.classes.iter_mut().for_each(|class| class.turns = None);
}

/// Clears the keys that `--data` replaces.
pub fn clear_input_lengths(plan: &mut PlanFile) {
    for class in &mut plan.classes {
        (class.workload, class.input_tokens, class.audio_seconds) = (None, None, None);
    }
}

/// Clears the keys that `--input-tokens` replaces.
pub fn clear_datasets(plan: &mut PlanFile) {
    plan.classes.iter_mut().for_each(Class::clear_data);
}
