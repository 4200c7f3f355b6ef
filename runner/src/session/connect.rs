//! Connecting to a server before a run: wait until it is ready, choose its model, probe it, and check the cost.

use std::sync::Arc;
use std::time::{Duration, Instant};

use loadline_shared::analysis::warning::setup::beyond_context;
use loadline_shared::load::limiter::{Allowance, Limiter};
use loadline_shared::load::shard::Shard;
use loadline_shared::log::tokens::Tokens;
use loadline_shared::log::warning::WarningText;
use loadline_shared::plan::endpoint::Endpoint;
use loadline_shared::plan::{Class, Plan};
use loadline_view::words;

use super::billing;
use super::caller::{Notice, Observer};
use super::probe::{Probe, ProbeReport};
use crate::drive::Context;
use crate::error::{Error, Result};
use crate::input::prompt::{PromptSources, RunSalt};
use crate::net::{Server, ServerInfo, SetupError, SetupErrorKind, models};
use crate::os::clock::RunClock;

/// The pause between two attempts to reach a server that is not ready.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// Everything that is needed to connect to one server.
#[derive(Clone, Copy)]
pub struct Connector<'a> {
    pub plan: &'a Plan,
    pub sources: &'a PromptSources,
    pub endpoint: &'a Endpoint,
    pub api_key: Option<&'a str>,
    /// The part of the plan's limits that this server may use.
    pub allowance: Allowance,
    pub observer: &'a dyn Observer,
}

impl Connector<'_> {
    /// Tries until the server is ready or `--wait` runs out. The run's clock and limits count from the attempt that
    /// succeeds.
    pub async fn connect(self) -> Result<(Context, ProbeReport)> {
        let began = Instant::now();
        let (mut last_cause, mut is_announced) = (None, false);
        loop {
            let clock = RunClock::start();
            let attempted = tokio::select! {
                attempted = self.attempt(clock, &mut is_announced) => attempted,
                () = clock.sleep_until(self.plan.limits.max_time.map(|time| time.0)) => {
                    let cause = "--max-time ran out before the server had answered";
                    Err(SetupError::not_ready(cause.into(), "Raise it"))
                }
            };
            let (cause, wait) = match (attempted, self.plan.target.wait) {
                (Ok(connected), _) => return Ok(connected),
                (Err(SetupError { error, kind: SetupErrorKind::NotReady }), Some(wait)) => {
                    (error.problem.cause, wait)
                }
                (Err(setup_error), _) => return Err(setup_error.error),
            };
            let Some(time_left) = wait.0.checked_sub(began.elapsed()) else {
                let cause = format!("the server was not ready after {wait}: {cause}");
                return Err(Error::could_not_measure(
                    cause,
                    "Look at its log, check the URL, or raise --wait",
                ));
            };
            if last_cause.as_ref() != Some(&cause) {
                self.observer.notify(Notice::WaitingForServer { wait, cause: &cause });
            }
            last_cause = Some(cause);
            tokio::time::sleep(RETRY_INTERVAL.min(time_left)).await;
        }
    }

    /// Goes through every stage once. `is_announced` keeps a later attempt from announcing the run again.
    async fn attempt(
        &self,
        clock: RunClock,
        is_announced: &mut bool,
    ) -> Result<(Context, ProbeReport), SetupError> {
        let (mut plan, mut sources) = (self.plan.clone(), self.sources.clone());
        let mut server_info = ServerInfo::default();

        // 1. Open a route to the server, and choose the model.
        let servers = Server::replicas(&plan, self.endpoint, self.api_key).await?;
        let server = &servers[0];
        let in_first = |setup_error: SetupError| setup_error.in_replica(server.replica.as_deref());
        let model = choose_model(&plan, server, &mut server_info).await.map_err(in_first)?;
        for other in &servers[1..] {
            check_same_model(&plan, other, &model)
                .await
                .map_err(|error| error.in_replica(other.replica.as_deref()))?;
        }
        plan.target.model = Some(model);
        if plan.target.probe {
            models::inspect_once(server, &mut server_info).await;
        }

        // 2. Announce the run. Prompts that are too long are reported now, because they may make the probe fail.
        let early_warnings = context_warnings(&plan, &sources, &server_info);
        if !std::mem::replace(is_announced, true) {
            self.observer.notify(Notice::Measuring(&plan.without_secrets_or(self.api_key).0));
            if !plan.is_batch() {
                self.observer.notify(Notice::WorkloadLoaded(&sources.workload_info));
            }
            early_warnings.iter().for_each(|warning| self.observer.notify(Notice::Warning(warning)));
            server.notes().iter().for_each(|note| self.observer.notify(Notice::ServerNote(note)));
        }

        // 3. Send the trial requests.
        let salt = RunSalt::new(&plan);
        let limiter = Arc::new(Limiter::new(&plan));
        limiter.allow(self.allowance);
        let mut probe_report = ProbeReport::default();
        if plan.target.probe {
            let mut probe = Probe {
                server,
                limiter: &limiter,
                salt,
                server_info: &mut server_info,
                used_tokens: Tokens::default(),
            };
            probe_report = probe.run(&mut plan, &sources).await.map_err(in_first)?;
            // All the engines of a batch get the same words, however each engine counts them.
            if !plan.is_batch() {
                probe.calibrate(&plan, &mut sources, &probe_report.trials).await;
            }
            for server in &servers[1..] {
                probe.server = server;
                let of_replica = probe
                    .run(&mut plan, &sources)
                    .await
                    .map_err(|error| error.in_replica(server.replica.as_deref()))?;
                let new_notes = of_replica
                    .notes
                    .into_iter()
                    .filter(|note| !probe_report.notes.contains(note))
                    .collect::<Vec<_>>();
                probe_report.notes.extend(new_notes);
            }
            sources.workload_info.probe_tokens = probe.used_tokens.total();
            sources.workload_info.probe_output_tokens = probe.used_tokens.output;
        }
        probe_report.notes.iter().for_each(|note| self.observer.notify(Notice::ServerNote(note)));

        // 4. Check the lengths again, now that the chat template's tokens are known.
        let warnings = context_warnings(&plan, &sources, &server_info);
        if warnings.len() > early_warnings.len() {
            warnings.iter().for_each(|warning| self.observer.notify(Notice::Warning(warning)));
        }
        sources.workload_info.warnings.extend(warnings);
        let windows = plan.classes.iter().map(|class| context_window(&plan, class, &server_info));
        sources.workload_info.context_window = windows.min().flatten();

        // 5. Check what the run may cost.
        if plan.is_sweep() {
            // Without a probe, only the list of models can identify an engine. Asking for it costs no tokens.
            models::inspect_once(server, &mut server_info).await;
        }
        let evidence = billing::evidence(&plan, self.endpoint, self.api_key, &server_info).await;
        billing::check_cost(
            &plan,
            &mut sources,
            &server_info,
            &evidence,
            &probe_report.trials,
            self.observer,
        )?;

        plan.record_learnt(self.plan);
        let reply_tokenizer =
            sources.tokenizer.clone().filter(|_| plan.api().generates() && !probe_report.has_usage());
        Ok((
            Context { plan, servers, limiter, sources, salt, reply_tokenizer, shard: Shard::WHOLE, clock },
            probe_report,
        ))
    }
}

/// The model that the plan names, or else the only one that the server lists.
async fn choose_model(
    plan: &Plan,
    server: &Server,
    server_info: &mut ServerInfo,
) -> Result<String, SetupError> {
    let Some(named) = plan.named_model() else {
        return Ok(models::only_model(server, &models::list(server, server_info).await?)?);
    };
    // Asking for the list of models is a cheap test of readiness. A server that has no such list passes it.
    if plan.target.wait.is_some()
        && let Err(setup_error @ SetupError { kind: SetupErrorKind::NotReady, .. }) =
            models::list(server, server_info).await
    {
        return Err(setup_error);
    }
    Ok(named.into())
}

/// Refuses a `replica` that lists another model than the first one's `model`, unless the user named a model.
async fn check_same_model(plan: &Plan, replica: &Server, model: &str) -> Result<(), SetupError> {
    match choose_model(plan, replica, &mut ServerInfo::default()).await? {
        own if own == model => Ok(()),
        own => {
            let [own, first] = [&*own, model].map(|name| replica.sanitize(name));
            let cause = format!("it serves the model {own}, and the first replica serves {first}");
            Err(Error::bad_input(cause, "Give only replicas of one model, or name one with --model").into())
        }
    }
}

/// The context window of the model that `class` asks for, if the server states it.
fn context_window(plan: &Plan, class: &Class, server_info: &ServerInfo) -> Option<u64> {
    server_info.context_window(class.model.as_ref().or(plan.target.model.as_ref())?)
}

/// A warning for each class whose longest prompt and reply exceed its model's context window.
fn context_warnings(plan: &Plan, sources: &PromptSources, server_info: &ServerInfo) -> Vec<WarningText> {
    let template_tokens = u64::from(sources.workload_info.lengths.template_tokens.unwrap_or(0));
    let warnings = plan.classes.iter().zip(&sources.workload.mix.classes).filter_map(|(class, mix)| {
        beyond_context(plan, class, mix.longest + template_tokens, context_window(plan, class, server_info)?)
    });
    warnings.map(words::warning::setup::text).collect()
}
