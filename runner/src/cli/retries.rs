use clap::Args;
use loadline_shared::base::text::whole;
use loadline_shared::base::units::Span;
use loadline_shared::plan::Target;

use super::flags::set;

#[derive(Debug, Args)]
#[command(next_help_heading = "Retries")]
pub struct Retries {
    /// Send a refused or failed request again, up to this many times [default: 0]
    #[arg(long, value_name = "N", value_parser = whole::<u32>)]
    retries: Option<u32>,
    /// The wait before a first retry, which then doubles; a longer Retry-After goes first [default: 500ms]
    #[arg(long, value_name = "TIME")]
    backoff: Option<Span>,
    /// Do not spread retries out, so as to show a retry storm
    #[arg(long)]
    no_retry_jitter: bool,
}

impl Retries {
    pub fn apply(&self, target: &mut Target) {
        set(&mut target.retries, self.retries);
        set(&mut target.backoff, self.backoff);
        target.retry_jitter &= !self.no_retry_jitter;
    }
}
