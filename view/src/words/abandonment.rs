//! The wording of users who hang up.

use loadline_shared::analysis::{Abandonment, AbandonmentSource, StepReport};
use loadline_shared::base::format::{count, number};

use super::Fact;

/// A line on the users who hung up in `step`, and on whether the server went on with their requests.
pub fn abandonment(step: &StepReport) -> Option<Fact> {
    let requests = step.figures.requests;
    let source = |source: AbandonmentSource| match source {
        AbandonmentSource::Metrics => "its metrics",
        AbandonmentSource::Throughput => "its throughput",
    };
    let finding = match step.abandonment {
        Some(Abandonment { server_stops: true, source: by }) => format!("by {}, the server stops working on them", source(by)),
        Some(Abandonment { server_stops: false, source: by }) => {
            format!("by {}, the server goes on working on them, which wastes capacity", source(by))
        }
        None => "to tell whether the server stops working on them, run a longer step with its metrics, or at a load that fills it".into(),
    };
    let counts = format!(
        "users hung up on {} of {}",
        number(requests.abandoned as f64),
        count(requests.total(), "request")
    );
    (requests.abandoned > 0).then(|| ("Abandoned", format!("{counts}; {finding}")))
}
