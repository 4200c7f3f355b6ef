//! A batch from end to end: every engine is checked first, and then each is measured in turn.

mod in_process;
mod keys;
mod python;

use std::collections::HashMap;
use std::sync::Arc;

use loadline_shared::load::limiter::Limiter;
use loadline_shared::load::step::Traffic;
use loadline_shared::log::batch::EngineState;
use loadline_shared::plan::{EngineTarget, Plan, Variant};

use self::in_process::InProcess;
use self::python::Python;
use crate::drive::{Context, Driver, Ticker};
use crate::error::Result;
use crate::input::prompt::{PromptSources, RunSalt};
use crate::os::clock::RunClock;
use crate::session::connect::Connector;
use crate::session::grants::Grants;
use crate::session::lifecycle::{Pending, RunOutcome};
use crate::session::probe::ProbeReport;
use crate::session::{self, Caller, Notice};

/// The inputs, the limits and the clock that all the engines share.
struct Common {
    sources: PromptSources,
    limiter: Arc<Limiter>,
    salt: RunSalt,
    clock: RunClock,
}

/// An engine that has passed its check: a server that answered, or a Python that has the packages.
enum Ready {
    Server(Box<Context>, ProbeReport),
    InProcess(Python),
}

/// Checks every engine, and then sends the same batches to each engine in turn.
pub async fn measure(
    plan: Plan,
    sources: PromptSources,
    grants: &Grants,
    mut pending: Pending<'_>,
    caller: &Caller,
) -> Result<RunOutcome> {
    keys::check_sharing(&plan, &grants.api_key)?;
    caller.observer.notify(Notice::WorkloadLoaded(&sources.workload_info));
    let variants = plan.variants();
    let limiter = Arc::new(Limiter::new(&plan));
    let checking = check_all(&plan, &variants, &sources, grants, &limiter, caller);
    let Some(engines) = pending.unless_interrupted(checking).await? else {
        return Ok(RunOutcome::InterruptedBeforeLoad);
    };
    let mut common = Common { sources, limiter, salt: RunSalt::new(&plan), clock: RunClock::start() };
    for engine in &engines {
        let Ready::Server(context, _) = engine else { continue };
        let (known, warnings) =
            (&mut common.sources.workload_info.warnings, &context.sources.workload_info.warnings);
        known.extend(warnings.iter().filter(|warning| !known.contains(warning)).cloned().collect::<Vec<_>>());
        common.sources.workload_info.probe_tokens += context.sources.workload_info.probe_tokens;
        common.sources.workload_info.probe_output_tokens += context.sources.workload_info.probe_output_tokens;
    }
    let mut run = pending.begin(
        grants.without_secrets(&plan),
        &common.sources,
        ProbeReport::default(),
        common.clock,
    )?;
    let (ticker, mut uses_of_server) = (&mut run.ticker, HashMap::new());
    let mut next = ticker.conductor.next_traffic();
    for (index, (engine, variant)) in engines.into_iter().zip(&variants).enumerate() {
        if !next.is_some_and(|traffic| is_for(&traffic, index)) {
            continue;
        }
        match engine {
            Ready::Server(context, probe_report) => {
                // If two engines name the same server and model, the second gets another salt. Otherwise it would be
                // served from the first one's cache.
                let place = (context.plan.target.address()?.origin(), context.plan.target.model.clone());
                let earlier = *uses_of_server
                    .entry(place)
                    .and_modify(|uses_of_server| *uses_of_server += 1)
                    .or_insert(0);
                let state = EngineState {
                    description: probe_report.server_name,
                    model: context.plan.target.model.clone(),
                    ..EngineState::default()
                };
                ticker.conductor.note_engine(index, state);
                measure_server(ticker, &mut next, index, common.context_for(*context, earlier)).await?;
            }
            Ready::InProcess(python) => {
                let mut engine =
                    InProcess::start(python, plan.aimed_at(variant), variant, &common, ticker.folder.path());
                engine.measure(ticker, &mut next, index).await;
            }
        }
    }
    run.end(Vec::new()).map(RunOutcome::Finished)
}

impl Common {
    /// Puts the batch's shared state into a server's context. `earlier` engines have used the same server and model.
    fn context_for(&self, context: Context, earlier: u64) -> Context {
        let salt = if earlier == 0 { self.salt } else { self.salt.with(earlier) };
        Context {
            sources: self.sources.clone(),
            limiter: self.limiter.clone(),
            clock: self.clock,
            salt,
            ..context
        }
    }
}

/// Whether a traffic belongs to the engine with this index.
fn is_for(traffic: &Traffic, engine: usize) -> bool {
    traffic.step.round.is_some_and(|round| round.engine == engine)
}

/// Sends `next` and the following traffics to a server, for as long as they are for this engine.
async fn measure_server(
    ticker: &mut Ticker,
    next: &mut Option<Traffic>,
    engine: usize,
    context: Context,
) -> Result<()> {
    let mut driver = Driver::start(context, None)?;
    while let Some(traffic) = next.filter(|traffic| is_for(traffic, engine)) {
        driver.begin(&mut ticker.conductor, &traffic)?;
        ticker.play(&mut driver).await;
        *next = ticker.conductor.next_traffic();
    }
    ticker.retire(&driver);
    driver.stop();
    Ok(())
}

/// Checks every engine, so that a missing one shows before another has been measured for an hour. The trial requests
/// count against `limiter`.
async fn check_all(
    plan: &Plan,
    variants: &[Variant],
    sources: &PromptSources,
    grants: &Grants,
    limiter: &Limiter,
    caller: &Caller,
) -> Result<Vec<Ready>> {
    let mut engines = Vec::new();
    for variant in variants {
        let check = async || match &variant.target {
            EngineTarget::Server(_) => {
                let plan = plan.aimed_at(variant);
                let connector = Connector {
                    plan: &plan,
                    sources,
                    endpoint: &session::endpoint(&plan, caller.start_sim)?,
                    api_key: grants.api_key.of(&variant.name).map(String::as_str),
                    allowance: limiter.left(),
                    observer: &*caller.observer,
                };
                let (context, probe_report) = connector.connect().await?;
                limiter.allow(context.limiter.left());
                Ok(Ready::Server(Box::new(context), probe_report))
            }
            EngineTarget::InProcess(library, _) => {
                Python::with(*library, grants.python.of(&variant.name)).map(Ready::InProcess)
            }
        };
        engines.push(check().await.map_err(|error| error.at(&variant.label))?);
    }
    Ok(engines)
}
