//! `loadline kubernetes`: prints the manifests of a distributed run.

use std::path::PathBuf;

use clap::Args;
use loadline_shared::base::units::Count;
use loadline_shared::plan::{Unused, no_effect};

use super::exit::Exit;
use crate::error::Result;
use crate::modes::cluster::kubernetes::Job;
use crate::{store, terminal};

const DEFAULT_CPUS: u64 = 2;

const EXAMPLES: &str = "\
Examples:
  loadline kubernetes plan.toml --workers 8 --image IMAGE > job.yaml
  loadline kubernetes plan.toml --workers 8 --image IMAGE --results-claim results > job.yaml";

/// Print the manifests that run a plan on several pods: an Indexed Job, its Service and a ConfigMap
#[derive(Debug, Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
pub struct Kubernetes {
    /// A TOML plan that names the server. Its `threads` key sets the cores that each pod requests [default: 2]
    plan: PathBuf,
    /// How many pods make the load
    #[arg(long, value_name = "N")]
    workers: Count,
    /// An image that was built from loadline's Dockerfile
    #[arg(long)]
    image: String,
    /// The name of the Job and the Service, and the prefix of the ConfigMap's name
    #[arg(long, default_value = "loadline")]
    name: String,
    /// The namespace of the Job, the Service and the ConfigMap [default: kubectl's]
    #[arg(long, value_name = "NAME")]
    namespace: Option<String>,
    /// The Secret with LOADLINE_CLUSTER_SECRET, and any LOADLINE_API_KEY and HF_TOKEN
    #[arg(long, value_name = "NAME", default_value = "loadline")]
    secret: String,
    /// Save the run on this ReadWriteMany claim [default: the first pod keeps it until it is fetched]
    #[arg(long, value_name = "NAME")]
    results_claim: Option<String>,
    /// A claim whose root folder holds the plan's datasets and traces [default: up to 1 MB go in the ConfigMap]
    #[arg(long, value_name = "NAME")]
    files_claim: Option<String>,
}

impl Kubernetes {
    pub fn execute(self) -> Result<Exit> {
        let Self { plan, workers, image, name, namespace, secret, results_claim, files_claim } = self;
        let mut plan = store::read_plan(&plan)?;
        plan.remove_inferred();
        plan.distributed = true;
        Unused::notes(&plan.drop_unused()).iter().for_each(|note| terminal::note(note));
        let names_files = plan.files_mut().next().is_some()
            || plan.target.tokenizer.is_some()
            || plan.target.ca_cert.is_some();
        if files_claim.is_some() && !names_files {
            return Err(no_effect("files-claim", "for a plan that names no file").into());
        }
        let (workers, cpus) = (workers.get(), plan.threads.map_or(DEFAULT_CPUS, Count::get));
        let job = Job { name, namespace, workers, image, cpus, secret, results_claim, files_claim };
        terminal::print_lines([job.manifests(plan)?.trim_end()])?;
        Ok(Exit::Done)
    }
}
