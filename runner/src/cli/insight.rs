use clap::Args;
use loadline_shared::base::text::{Invalid, List};
use loadline_shared::plan::Target;

#[derive(Debug, Args)]
#[command(next_help_heading = "Metrics and tracing")]
pub struct Insight {
    /// Prometheus metrics of an engine or of DCGM; may be repeated [default: the target's /metrics]
    #[arg(long, value_name = "URL", conflicts_with = "no_metrics")]
    metrics_url: Vec<String>,
    /// Read no metrics
    #[arg(long)]
    no_metrics: bool,
    /// Split the figures by a reply header, such as x-replica; may be repeated
    #[arg(long, value_name = "NAME")]
    record_header: Vec<String>,
    /// Send no traceparent and x-request-id
    #[arg(long)]
    no_request_ids: bool,
}

impl Insight {
    /// The values are parsed here, since clap would repeat a secret in its error.
    pub fn apply(&self, target: &mut Target) -> Result<(), Invalid> {
        if self.no_metrics || !self.metrics_url.is_empty() {
            let urls = self.metrics_url.iter().map(|url| url.parse()).collect::<Result<_, _>>()?;
            (target.metrics, target.metrics_url) =
                (!self.no_metrics, (!self.no_metrics).then_some(List(urls)));
        }
        if !self.record_header.is_empty() {
            target.record_header = Some(self.record_header.join(",").parse()?);
        }
        target.request_ids &= !self.no_request_ids;
        Ok(())
    }
}
