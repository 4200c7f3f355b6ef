//! A batch from end to end: every engine is checked, and then each has its turn.

mod in_process;
mod keys;
mod python;

use std::collections::HashMap;
use std::sync::Arc;

use loadline_shared::load::gate::Gate;
use loadline_shared::load::step::Traffic;
use loadline_shared::log::batch::EngineState;
use loadline_shared::plan::{EngineTarget, Plan, Variant, Withheld};

use self::in_process::InProcess;
use self::python::Python;
use crate::drive::{Context, Driver, Ticker};
use crate::error::Result;
use crate::input::prompt::{PromptSources, RunSalt};
use crate::os::clock::RunClock;
use crate::session::connect::Connector;
use crate::session::grants::Grants;
use crate::session::lifecycle::{Pending, RunOutcome};
use crate::session::probe::Probed;
use crate::session::{Caller, Notice};

/// What all the engines have in common.
struct Common {
    sources: PromptSources,
    gate: Arc<Gate>,
    salt: RunSalt,
    clock: RunClock,
}

/// An engine that has answered, or whose packages were found.
enum Ready {
    Server(Box<Context>, Probed),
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
    caller.observer.notify(Notice::WorkloadLoaded(&sources.briefing));
    let variants = plan.variants();
    let gate = Arc::new(Gate::new(&plan.limits));
    let engines = tokio::select! {
        engines = check_all(&plan, &variants, &sources, grants, &gate, caller) => engines?,
        () = pending.interrupts.next() => return Ok(RunOutcome::InterruptedBeforeLoad),
    };
    let mut common = Common { sources, gate, salt: RunSalt::new(&plan), clock: RunClock::start() };
    for engine in &engines {
        let Ready::Server(context, _) = engine else { continue };
        let (known, warnings) = (&mut common.sources.briefing.warnings, &context.sources.briefing.warnings);
        known.extend(warnings.iter().filter(|warning| !known.contains(warning)).cloned().collect::<Vec<_>>());
        common.sources.briefing.probe_tokens += context.sources.briefing.probe_tokens;
    }
    let mut run =
        pending.begin(without_secrets(&plan, grants), &common.sources, Probed::default(), common.clock)?;
    let (ticker, mut visits) = (&mut run.ticker, HashMap::new());
    let mut next = ticker.conductor.next_traffic();
    for (nth, (engine, variant)) in engines.into_iter().zip(&variants).enumerate() {
        if !next.is_some_and(|traffic| is_for(&traffic, nth)) {
            continue;
        }
        match engine {
            Ready::Server(context, probed) => {
                // A server that two engines name would answer the second from its cache.
                let place = (context.plan.target.address()?.origin(), context.plan.target.model.clone());
                let earlier = *visits.entry(place).and_modify(|visits| *visits += 1).or_insert(0);
                let state = EngineState {
                    description: probed.server_name,
                    model: context.plan.target.model.clone(),
                    ..EngineState::default()
                };
                ticker.conductor.note_engine(nth, state);
                serve(ticker, &mut next, nth, common.lend(*context, earlier)).await?;
            }
            Ready::InProcess(python) => {
                let mut engine =
                    InProcess::start(python, plan.aimed_at(variant), variant, &common, ticker.folder.path());
                engine.measure(ticker, &mut next, nth).await;
            }
        }
    }
    run.end(Vec::new()).map(RunOutcome::Finished)
}

impl Common {
    /// A server's context within this run, after so many `earlier` engines at the same place.
    fn lend(&self, context: Context, earlier: u64) -> Context {
        let salt = if earlier == 0 { self.salt } else { self.salt.with(earlier) };
        Context { sources: self.sources.clone(), gate: self.gate.clone(), clock: self.clock, salt, ..context }
    }
}

fn is_for(traffic: &Traffic, engine: usize) -> bool {
    traffic.step.round.is_some_and(|round| round.engine == engine)
}

async fn serve(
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

/// So that a missing engine shows before another has been measured for an hour. The trials count against `gate`.
async fn check_all(
    plan: &Plan,
    variants: &[Variant],
    sources: &PromptSources,
    grants: &Grants,
    gate: &Gate,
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
                    endpoint: &caller.endpoint(&plan)?,
                    api_key: grants.api_key.of(&variant.name).map(String::as_str),
                    allowance: gate.left(),
                    observer: &*caller.observer,
                };
                let (context, probed) = connector.connect().await?;
                gate.allow(context.gate.left());
                Ok(Ready::Server(Box::new(context), probed))
            }
            EngineTarget::InProcess(library, _) => {
                Python::with(*library, grants.python.of(&variant.name)).map(Ready::InProcess)
            }
        };
        engines.push(check().await.map_err(|error| error.at(&variant.label))?);
    }
    Ok(engines)
}

fn without_secrets(plan: &Plan, grants: &Grants) -> (Plan, Vec<Withheld>) {
    grants.api_key.values().fold(plan.without_secrets(), |(plan, mut withheld), key| {
        let (plan, more) = plan.without_secrets_or(Some(key));
        withheld.extend(more);
        (plan, withheld)
    })
}
