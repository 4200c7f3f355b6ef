//! From the flags of `sweep`, `run`, `tune` and `batch` to a checked plan.

use std::path::Path;

use clap::Args;
use loadline_shared::base::text::{Invalid, excerpt};
use loadline_shared::plan::{Plan, PlanFile, Unused};
use loadline_view::edit::has_https_url;

use super::exit::Exit;
use super::flags::{Flags, apply_observed_lengths};
use super::measure;
use super::typed::ALL_STEPS;
use crate::error::Result;
use crate::os::env;
use crate::session::grants::{self, ByEngine, Grants};
use crate::store::{self, RunReader};
use crate::terminal::{self, Layout};

/// The variables that may name the proxy of a plain HTTP server.
const PROXY_VARIABLES: [&str; 4] = ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"];

const MAX_LIST_CHARS: usize = 400;

impl Flags {
    /// Lays the flags over the plan file, checks the plan, and runs it. `prepare` is the command's own part: it sets
    /// the target or the engines, and clears any load that the command replaces.
    pub fn execute(&self, prepare: impl FnOnce(&mut PlanFile) -> Result<()>) -> Result<Exit> {
        let mut engines_in_file = Vec::new();
        let plan = self.checked(self.plan_file(|file| {
            engines_in_file.clone_from(&file.engines);
            prepare(file)
        })?)?;
        let layout = Layout { as_json: self.json, all_steps: self.typed.has(ALL_STEPS), step: None };
        if self.dry_run {
            return measure::dry_run(&plan);
        }
        let python = ByEngine::read(&self.python, &plan, |path| Ok(path.into()))?;
        grants::check_consent(&engines_in_file, &plan, &python)?;
        let grants = Grants { api_key: self.api_keys(&plan)?, python };
        measure::run(plan, grants, self.out.clone(), layout)
    }

    /// The plan file with the flags laid over it, after `prepare` has done the command's own part.
    pub fn plan_file(&self, prepare: impl FnOnce(&mut PlanFile) -> Result<()>) -> Result<PlanFile> {
        let mut plan = self.plan.as_deref().map(store::read_plan).transpose()?.unwrap_or_default();
        prepare(&mut plan)?;
        plan.remove_inferred();
        apply_observed_lengths(self.workload_from.as_deref(), &mut plan)?;
        self.settings.apply(&mut plan)?;
        Ok(plan)
    }

    /// Checks `plan`, refuses the typed flags that have no effect in it, and prints what the user should know of it.
    pub fn checked(&self, mut plan: PlanFile) -> Result<Plan> {
        let unused = plan.drop_unused();
        if let Some(unused) = unused.iter().find(|unused| self.typed.has(unused.flag)) {
            return Err(unused.refusal().into());
        }
        let plan = plan.resolve()?;
        self.typed.refuse_if(!may_use_tls(&plan), &["insecure", "ca-cert"], "without HTTPS")?;
        self.typed.refuse_if(plan.target.insecure, &["ca-cert"], "with --insecure")?;
        self.typed.refuse_unused_all_steps(&plan, self.json)?;
        Unused::notes(&unused).iter().for_each(|note| terminal::note(note));
        if let Some(missing) = self.plan.as_deref().and_then(|path| missing_credentials(path, &plan)) {
            terminal::warn(&format!(
                "The saved plan leaves out {missing}.\nPass that again on the command line to repeat the same run."
            ));
        }
        Ok(plan)
    }

    pub fn api_keys(&self, plan: &Plan) -> Result<ByEngine<String>> {
        if self.api_key_env.is_empty() {
            return Ok(ByEngine::for_all(env::api_key()));
        }
        let unset = || {
            let remedy = "Give the name of a variable that holds the key, not the key itself";
            Invalid::new("the variable that --api-key-env names is not set", remedy)
        };
        Ok(ByEngine::read(&self.api_key_env, plan, |variable| env::var(variable).ok_or_else(unset))?)
    }
}

/// Whether any server of the plan, or a proxy that the environment names, is reached over HTTPS.
fn may_use_tls(plan: &Plan) -> bool {
    let mut proxies = PROXY_VARIABLES.into_iter().filter_map(env::var);
    has_https_url(plan) || proxies.any(|url| url.to_lowercase().starts_with("https:"))
}

/// If `path` is the plan in a run's folder, lists the credentials that were left out of that file and that `plan`
/// still lacks.
fn missing_credentials(path: &Path, plan: &Plan) -> Option<String> {
    let run = RunReader::with_events(path.parent().filter(|_| path.ends_with("plan.toml"))?).ok()?;
    let (_, given) = plan.without_secrets();
    let mut missing = run.summary.setup.withheld;
    missing.retain(|what| given.iter().all(|secret| !secret.what.eq_ignore_ascii_case(what)));
    missing.dedup();
    (!missing.is_empty()).then(|| excerpt(&missing.join(", "), MAX_LIST_CHARS))
}

/// The argument of `sweep` and `run`.
#[derive(Debug, Args)]
pub struct Target {
    /// The server's URL, such as localhost:8000, or sim for a built-in simulated server. Several URLs are replicas, which
    /// share the load
    target: Vec<String>,
}

impl Target {
    /// Overrides the plan's URL. The URL is parsed here, since clap would quote a password in its error.
    pub fn apply(&self, plan: &mut PlanFile) -> Result<()> {
        if let [url, others @ ..] = &self.target[..] {
            plan.target.url = Some(url.parse()?);
            plan.target.other_replicas = others.iter().map(|url| url.parse()).collect::<Result<_, _>>()?;
        }
        Ok(())
    }
}
