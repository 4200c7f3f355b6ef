//! The notes that say why a table of a comparison lacks a run's figure.

use loadline_shared::report::compare::{Absence, Comparison, Member, Row};

use super::figure_name;

/// A sentence for each reason for which `rows` lack values, with the figures and the runs that it concerns.
pub(crate) fn missing_figures(comparison: &Comparison, rows: &[&Row]) -> Vec<String> {
    let gaps = comparison.members().enumerate().flat_map(|(nth, member)| {
        let name = if nth == 0 && comparison.base.len() > 1 { "the base" } else { &member.name };
        Absence::ALL.iter().filter_map(move |&absence| {
            let lacking = rows.iter().filter(|row| row.missing[nth] == Some(absence));
            let figures: Vec<String> = lacking.map(|row| figure_name(row.figure)).collect();
            let subject = match &figures[..] {
                [] => return None,
                [figure] => format!("{figure} is"),
                _ if figures.len() == rows.len() => "These figures are".into(),
                _ => format!("{} are", figures.join(", ")),
            };
            Some((name, (subject, reason(absence))))
        })
    });
    sentences(gaps)
}

/// A sentence for each reason for which the table of sizing lacks values.
pub(crate) fn missing_sizing(comparison: &Comparison) -> Vec<String> {
    let any = |has: fn(&Member) -> bool| comparison.members().any(has);
    let (any_gpus, any_price) =
        (any(|member| member.cost.gpus.is_some()), any(|member| member.cost.cost_per_hour.is_some()));
    let any_demand = any(|member| member.cost.demand.is_some());
    let gaps = comparison.members().flat_map(|member| {
        let no_replicas = match member {
            Member { capacity_rps: None, .. } => Some("only a sweep that finds a capacity can be sized"),
            _ if member.slo.is_empty() => Some("sizing needs objectives"),
            Member { replica_rps: None, .. } => Some("no load is sure to meet the objectives"),
            _ => (any_demand && member.cost.demand.is_none()).then_some("no demand is given"),
        };
        let gaps = [
            ("Replicas are", no_replicas),
            ("GPUs are", (any_gpus && member.cost.gpus.is_none()).then_some(reason(Absence::NoGpus))),
            (
                "Costs are",
                (any_price && member.cost.cost_per_hour.is_none()).then_some(reason(Absence::NoPrice)),
            ),
        ];
        gaps.into_iter()
            .filter_map(move |(subject, why)| Some((member.name.as_str(), (subject.to_owned(), why?))))
    });
    sentences(gaps)
}

/// Words the gaps of a table. Each gap is a run's name, with what it lacks and why. Runs with the same gap share a
/// sentence.
fn sentences<'a>(gaps: impl Iterator<Item = (&'a str, (String, &'static str))>) -> Vec<String> {
    let mut groups: Vec<((String, &str), Vec<&str>)> = Vec::new();
    for (name, gap) in gaps {
        match groups.iter_mut().find(|(known, _)| *known == gap) {
            Some((_, names)) => names.push(name),
            None => groups.push((gap, vec![name])),
        }
    }
    let sentence = |((subject, why), names): ((String, &str), Vec<&str>)| {
        format!("{subject} missing for {}: {why}.", names.join(", "))
    };
    groups.into_iter().map(sentence).collect()
}

pub(super) fn reason(absence: Absence) -> &'static str {
    match absence {
        Absence::NotASweep => "only a sweep measures that",
        Absence::NoCapacity => "the sweep found no capacity",
        Absence::NoSloLoad => "the sweep found no load that meets the objectives",
        Absence::NoPrice => "no price is given",
        Absence::NoGpus => "the number of GPUs is not given",
        Absence::NoTokenCounts => "the output tokens were not counted",
        Absence::NoLightStep => "the sweep has no step well below its capacity",
        Absence::LoadNotMeasured => "this load was not run, or its step was cut short or invalid",
        Absence::NotChecked => "no reply was checked for that, as in a run by an earlier version",
        Absence::NoCommonPrompt => "it has no prompt at temperature 0 in common with the base",
        Absence::NotInReplies => {
            "the replies at this load did not give that, for example because they failed or were not streamed"
        }
    }
}
