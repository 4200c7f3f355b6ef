//! An SLO as the rows of an editor.

use loadline_shared::base::text::Invalid;
use loadline_shared::base::units::to_ms;
use loadline_shared::plan::metric::Metric;
use loadline_shared::plan::slo::{DEFAULT_ERRORS, DEFAULT_PERCENTILE, Objective, PRESETS, Preset, Slo};

/// The percentiles that the editor offers. An SLO from a flag or a file may have any other.
pub const PERCENTILES: [&str; 5] = ["p50", "p90", "p95", "p99", "p99.9"];
/// The subject of the row for failed requests.
pub const ERRORS: &str = "errors";

/// One objective, as it is typed.
#[derive(Debug, Clone, PartialEq, Eq, Default)]
pub struct Rule {
    /// The name of a metric, or [`ERRORS`].
    pub subject: String,
    /// The percentile, such as `p99`.
    pub percentile: String,
    /// The limit. A latency is in milliseconds unless it names a unit, and errors are in percent.
    pub limit: String,
}

impl Rule {
    fn text(&self) -> String {
        let limit = self.limit.trim();
        match self.subject.as_str() {
            ERRORS => format!("errors={}%", limit.trim_end_matches('%')),
            metric if limit.ends_with(char::is_alphabetic) => format!("{metric}.{}={limit}", self.percentile),
            metric => format!("{metric}.{}={limit}ms", self.percentile),
        }
    }

    /// Parses the row.
    pub fn objective(&self) -> Result<Objective, Invalid> {
        self.text().parse().map_err(|_| match self.subject.as_str() {
            ERRORS => Invalid::value(&self.limit, "a share", "Give a percentage below 100, such as 0.5"),
            _ => Invalid::value(&self.limit, "a limit", "Give milliseconds above zero, such as 450 or 12.5"),
        })
    }
}

impl From<Objective> for Rule {
    fn from(objective: Objective) -> Self {
        let (subject, percentile, limit) = match objective {
            Objective::Latency { metric, percentile, limit } => {
                (metric.to_string(), percentile, to_ms(limit))
            }
            Objective::Errors(share) => (ERRORS.into(), DEFAULT_PERCENTILE, share.as_percent()),
        };
        Self { subject, percentile: format!("p{}", percentile.as_percent()), limit: limit.to_string() }
    }
}

/// The rows of the editor.
#[derive(Debug, Clone, PartialEq, Eq, Default)]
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

    /// The presets that have exactly these objectives.
    pub fn presets(&self) -> Vec<Preset> {
        let slo = self.slo().ok().flatten();
        PRESETS.into_iter().filter(|preset| slo.is_some() && preset.objectives.parse().ok() == slo).collect()
    }

    /// Adds a row for the first offered objective that has no row yet.
    pub fn add(&mut self) {
        let latency = |metric: Metric, percentile: &str, limit: &str| Rule {
            subject: metric.to_string(),
            percentile: percentile.into(),
            limit: limit.into(),
        };
        let metrics = [(Metric::Ttft, "500"), (Metric::Tpot, "50"), (Metric::E2el, "10000")];
        let at = |percentile: &'static str| metrics.map(|(metric, limit)| latency(metric, percentile, limit));
        let offers = at("p99")
            .into_iter()
            .chain([Objective::Errors(DEFAULT_ERRORS).into()])
            .chain(PERCENTILES.into_iter().flat_map(at));
        let is_taken = |offer: &Rule| {
            self.0.iter().any(|rule| {
                rule.subject == offer.subject
                    && (rule.subject == ERRORS || rule.percentile == offer.percentile)
            })
        };
        let offer = offers.into_iter().find(|offer| !is_taken(offer));
        self.0.extend(offer);
    }
}
