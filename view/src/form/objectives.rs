//! An SLO as the rows of an editor.

use loadline_shared::base::text::Invalid;
use loadline_shared::base::units::{to_ms, without_separators};
use loadline_shared::plan::endpoint::{Api, ApiOutput};
use loadline_shared::plan::metric::Metric;
use loadline_shared::plan::slo::{DEFAULT_ERRORS, DEFAULT_PERCENTILE, Objective, PRESETS, Preset, Slo};
use serde::{Deserialize, Serialize};

/// The percentiles that the editor offers. An SLO from a flag or a file may have any other.
pub const PERCENTILES: [&str; 5] = ["p50", "p90", "p95", "p99", "p99.9"];
/// The subject of the row for failed requests.
pub const ERRORS: &str = "errors";
/// The subject of the row for correct replies.
pub const CORRECT: &str = "correct";
pub(super) const TIME_REMEDY: &str =
    "Give a time above zero, with a point for decimals, such as 450, 12.5 or 1.2 s";

/// One objective, as it is typed.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Rule {
    /// The name of a metric, or [`ERRORS`] or [`CORRECT`].
    pub subject: String,
    /// The percentile, such as `p99`.
    pub percentile: String,
    /// The limit. A latency is in milliseconds unless it names a unit, and a share is in percent.
    pub limit: String,
    /// The objective from before the edit that is under way. It stays in force while the row is invalid.
    pub before: Option<Objective>,
}

impl Rule {
    fn text(&self) -> String {
        let limit = without_separators(self.limit.trim());
        match self.subject.as_str() {
            share @ (ERRORS | CORRECT) => format!("{share}={}%", limit.trim_end_matches('%')),
            metric if limit.ends_with(char::is_alphabetic) => format!("{metric}.{}={limit}", self.percentile),
            metric => format!("{metric}.{}={limit}ms", self.percentile),
        }
    }

    /// Parses the row.
    pub fn objective(&self) -> Result<Objective, Invalid> {
        self.text().parse().map_err(|_| match self.subject.as_str() {
            ERRORS => {
                let remedy = "Give a percentage below 100, with a point for decimals, such as 0.5";
                Invalid::value(&self.limit, "a share", remedy)
            }
            CORRECT => {
                let remedy = "Give a percentage above 0 and up to 100, with a point for decimals, such as 90";
                Invalid::value(&self.limit, "a share", remedy)
            }
            _ => Invalid::value(&self.limit, "a limit", TIME_REMEDY),
        })
    }

    /// Whether the row limits a share of the requests, and so has no percentile.
    pub fn is_share(&self) -> bool {
        [ERRORS, CORRECT].contains(&self.subject.as_str())
    }

    /// Whether both rows limit the same figure, which an SLO may do only once.
    fn has_same_figure(&self, other: &Self) -> bool {
        self.subject == other.subject && (self.is_share() || self.percentile == other.percentile)
    }
}

impl From<Objective> for Rule {
    fn from(objective: Objective) -> Self {
        let (subject, percentile, limit) = match objective {
            Objective::Latency { metric, percentile, limit } => {
                (metric.to_string(), percentile, to_ms(limit))
            }
            Objective::Errors(share) => (ERRORS.into(), DEFAULT_PERCENTILE, share.as_percent()),
            Objective::Correct(share) => (CORRECT.into(), DEFAULT_PERCENTILE, share.as_percent()),
        };
        let percentile = format!("p{}", percentile.as_percent());
        Self { subject, percentile, limit: limit.to_string(), before: Some(objective) }
    }
}

/// The rows of the editor.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Rules(pub Vec<Rule>);

impl Rules {
    /// A row for each objective that the user stated.
    pub fn of(slo: Option<&Slo>) -> Self {
        Self(slo.into_iter().flat_map(Slo::stated).map(Rule::from).collect())
    }

    /// Parses all rows. Returns `None` if there are no rows.
    pub fn slo(&self) -> Result<Option<Slo>, Invalid> {
        self.0.iter().try_for_each(|rule| rule.objective().map(drop))?;
        let text: Vec<String> = self.0.iter().map(Rule::text).collect();
        (!text.is_empty()).then(|| text.join(",").parse()).transpose()
    }

    /// The objective in force for each row: the typed one, or if that is invalid, the one from before the edit. A valid
    /// beginning of an invalid text, such as the `1` of `1,2`, therefore never stays in force.
    fn each_in_force(&self) -> Vec<Option<Objective>> {
        let in_force = |rule: &Rule| {
            let is_repeated = self.0.iter().filter(|other| rule.has_same_figure(other)).count() > 1;
            rule.objective().ok().filter(|_| !is_repeated).or(rule.before)
        };
        self.0.iter().map(in_force).collect()
    }

    /// The SLO that is in force while some rows may be invalid. Returns `None` if it has no objective.
    pub fn in_force(&self) -> Option<Slo> {
        let mut kept = Self::default();
        for rule in self.each_in_force().into_iter().flatten().map(Rule::from) {
            kept.0.push(rule);
            if kept.slo().is_err() {
                kept.0.pop();
            }
        }
        kept.slo().ok().flatten()
    }

    /// Ends an edit, so that the next one falls back on what is in force now.
    pub fn settle(&mut self) {
        let in_force = self.each_in_force();
        self.0.iter_mut().zip(in_force).for_each(|(rule, objective)| rule.before = objective);
    }

    /// The presets that have exactly these objectives.
    pub fn presets(&self) -> Vec<Preset> {
        let slo = self.slo().ok().flatten();
        PRESETS.into_iter().filter(|preset| slo.is_some() && preset.objectives.parse().ok() == slo).collect()
    }

    /// Replaces the objectives that a new form has in the API `from` by those that it has in `to`. Any others are kept.
    pub fn follow_api(&mut self, from: Api, to: Api) {
        let starting = |api: Api| starting_slo(api).parse::<Slo>().ok();
        if self.slo() == Ok(starting(from)) {
            *self = Self::of(starting(to).as_ref());
        }
    }

    /// Adds a row for the first offered objective of `api` that has no row yet.
    pub fn add(&mut self, api: Api) {
        let latency = |metric: Metric, percentile: &str, limit: &str| Rule {
            subject: metric.to_string(),
            percentile: percentile.into(),
            limit: limit.into(),
            before: None,
        };
        let metrics = [
            (Metric::Ttft, "500"),
            (Metric::Tpot, "50"),
            (Metric::Ttfa, "500"),
            (Metric::Underrun, "50"),
            (Metric::E2el, "10000"),
        ];
        let of_api = metrics.into_iter().filter(|(metric, _)| api.metrics().contains(metric));
        let at = |percentile: &'static str| {
            of_api.clone().map(move |(metric, limit)| latency(metric, percentile, limit))
        };
        let mut offers = at("p99")
            .chain([Objective::Errors(DEFAULT_ERRORS).into()])
            .chain(PERCENTILES.into_iter().flat_map(at));
        let offer = offers.find(|offer| !self.0.iter().any(|rule| rule.has_same_figure(offer)));
        self.0.extend(offer.map(|offer| Rule { before: offer.objective().ok(), ..offer }));
    }
}

/// The objectives that a new form has in `api`.
pub(super) fn starting_slo(api: Api) -> &'static str {
    match api.output() {
        ApiOutput::Tokens => "ttft=450ms,tpot=40ms",
        ApiOutput::Items => "e2el=500ms",
        ApiOutput::Transcript => "e2el=5s",
        ApiOutput::Audio => "ttfa=500ms,underrun=50ms",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rules(slo: &str) -> Rules {
        Rules::of(Some(&slo.parse().unwrap()))
    }

    fn in_force(rules: &Rules) -> String {
        rules.in_force().unwrap().brief()
    }

    #[test]
    fn a_limit_is_read_as_a_page_prints_it() {
        let mut rules = rules("ttft=450ms");
        for limit in ["1,200", "1,200 ms", "1.2 s"] {
            rules.0[0].limit = limit.into();
            assert_eq!(in_force(&rules), "ttft=1200ms", "{limit}");
        }
    }

    #[test]
    fn an_invalid_row_keeps_its_objective_from_before_the_edit_while_other_rows_change() {
        let mut rules = rules("ttft=450ms,tpot=40ms");
        rules.0[0].limit = "300".into();
        rules.settle();
        rules.0[0].limit = "1,2".into();
        rules.settle();
        rules.0[1].limit = "30".into();
        assert_eq!(in_force(&rules), "ttft=300ms,tpot=30ms");
    }

    #[test]
    fn a_row_that_repeats_another_keeps_its_objective_from_before_the_edit() {
        let mut rules = rules("ttft=450ms,tpot=40ms");
        rules.0[0].subject = "tpot".into();
        assert_eq!(in_force(&rules), "ttft=450ms,tpot=40ms");
    }
}
