//! The flags that say how to start and stop a server, which `tune` and `ui` share.

use clap::Args;
use loadline_shared::plan::tune::TunePlan;

#[derive(Debug, Args)]
#[command(next_help_heading = "Tuning")]
pub struct Serving {
    /// The command that starts a server to tune. {port} is a free port, and {NAME} the value of a setting. No shell runs it, but it may begin with VARIABLE=VALUE
    #[arg(long, value_name = "COMMAND")]
    pub serve: Option<String>,
    /// The command that stops the server, if --serve returns at once or the server runs elsewhere, as with Docker, Helm or Slurm
    #[arg(long, value_name = "COMMAND")]
    pub stop: Option<String>,
    /// Where the server to tune answers [default: http://127.0.0.1:{port}]
    #[arg(long, value_name = "URL")]
    pub url: Option<String>,
}

impl Serving {
    /// `plan`, in which these flags override their keys.
    pub fn over(&self, plan: TunePlan) -> TunePlan {
        let Self { serve, stop, url } = self;
        TunePlan {
            serve: serve.clone().or(plan.serve),
            stop: stop.clone().or(plan.stop),
            url: url.clone().or(plan.url),
            ..plan
        }
    }
}
