use clap::Args;
use loadline_shared::text::List;
use loadline_shared::units::{Count, Rate};

use super::flags::Flags;
use crate::exit::{Exit, Result};

/// Measure at rates or concurrencies that you choose, or repeat a plan
#[derive(Debug, Args)]
pub struct Run {
    /// Requests a second, a step for each: 5,10; inf sends --requests at once
    #[arg(long, value_name = "RATES", conflicts_with = "concurrency")]
    rate: Option<List<Rate>>,
    /// Users who each send again when their reply ends, a step for each: 1,8
    #[arg(long, value_name = "COUNTS")]
    concurrency: Option<List<Count>>,
    #[command(flatten)]
    flags: Flags,
}

impl Run {
    pub fn execute(self) -> Result<Exit> {
        self.flags.execute(|load| {
            if self.rate.is_some() || self.concurrency.is_some() {
                (load.kind, load.rate, load.concurrency) = (None, self.rate, self.concurrency);
            }
        })
    }
}
