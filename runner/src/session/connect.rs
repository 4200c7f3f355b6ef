//! Before a run: waiting for the server, finding its model, and learning what it takes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use loadline_shared::billing::Spending;
use loadline_shared::endpoint::{Address, Endpoint};
use loadline_shared::gate::{Allowance, Gate};
use loadline_shared::plan::Plan;
use loadline_shared::rate_limit::RequestSize;
use loadline_shared::shard::Shard;
use loadline_shared::warning::{Warning, beyond_context, rate_limit};

use super::billing;
use super::probe::{Probe, Probed};
use crate::drive::Context;
use crate::error::{Error, Result};
use crate::input::prompt::{Material, RunSalt};
use crate::net::{Clues, Nature, Obstacle, Server, models};
use crate::os::clock::RunClock;
use crate::{sim, terminal};

const PAUSE: Duration = Duration::from_secs(1);

/// Where the plan's server listens. The simulated one is started if need be.
pub fn endpoint(plan: &Plan) -> Result<Endpoint> {
    Ok(match plan.address()? {
        Address::Server(endpoint) => endpoint.clone(),
        Address::Sim => sim::demo()?.to_string().parse()?,
    })
}

/// The run's clock and its limits count from the attempt that succeeds, which may use `allowance` of them.
pub async fn reach(
    plan: &Plan,
    material: &Material,
    endpoint: &Endpoint,
    api_key: Option<&str>,
    allowance: Allowance,
) -> Result<(Context, Probed)> {
    let mut visit = Visit { plan, material, endpoint, api_key, allowance, is_announced: false };
    let (began, mut last_cause) = (Instant::now(), None);
    loop {
        let clock = RunClock::start();
        let attempted = tokio::select! {
            attempted = visit.attempt(clock) => attempted,
            () = clock.sleep_until(plan.limits.max_time.map(|time| time.0)) => {
                Err(Obstacle::not_ready("--max-time ran out before the server had answered".into(), "Raise it"))
            }
        };
        let (error, wait) = match (attempted, plan.target.wait) {
            (Ok(reached), _) => return Ok(reached),
            (Err(Obstacle { error, nature: Nature::NotReady }), Some(wait)) => (error, wait),
            (Err(obstacle), _) => return Err(obstacle.error),
        };
        let cause = error.problem.cause;
        let Some(left) = wait.0.checked_sub(began.elapsed()) else {
            let cause = format!("the server was not ready after {wait}: {cause}");
            return Err(Error::could_not_measure(cause, "Look at its log, check the URL, or raise --wait"));
        };
        if last_cause.as_ref() != Some(&cause) {
            terminal::note("note", &format!("Waiting up to {wait} for the server: {cause}"));
        }
        last_cause = Some(cause);
        tokio::time::sleep(PAUSE.min(left)).await;
    }
}

struct Visit<'a> {
    plan: &'a Plan,
    material: &'a Material,
    endpoint: &'a Endpoint,
    api_key: Option<&'a str>,
    allowance: Allowance,
    is_announced: bool,
}

impl Visit<'_> {
    async fn attempt(&mut self, clock: RunClock) -> std::result::Result<(Context, Probed), Obstacle> {
        let (mut plan, mut clues) = (self.plan.clone(), Clues::default());
        let server = Server::new(&plan, self.endpoint, self.api_key).await?;
        plan.target.model = Some(self.model(&server, &mut clues).await?);
        let mut material = self.material.clone();
        if plan.target.probe {
            models::consult(&server, &mut clues).await;
        }
        // They are said before the trial, which they may make fail.
        let foreseen = misfits(&plan, &material, &clues);
        if !std::mem::replace(&mut self.is_announced, true) {
            terminal::announce(&plan.without_secrets_or(self.api_key).0);
            if !plan.is_batch() {
                terminal::brief(&material.briefing);
            }
            foreseen.iter().for_each(|warning| terminal::note("warning", &warning.message));
            server.notes().iter().for_each(|note| terminal::note("note", note));
        }
        let (shard, salt) = (Shard::WHOLE, RunSalt::new(&plan));
        let gate = Arc::new(Gate::new(&plan.limits));
        gate.allow(self.allowance);
        let probed = match plan.target.probe {
            true => {
                let mut probe =
                    Probe { server: &server, gate: &gate, salt, clues: &mut clues, used_tokens: 0 };
                let probed = probe.run(&mut plan, &material).await?;
                // A batch's engines all get the same words, however each counts them.
                if !plan.is_batch() {
                    probe.calibrate(&plan, &mut material, &probed.trials).await;
                }
                material.briefing.probe_tokens = probe.used_tokens;
                probed
            }
            false => Probed::default(),
        };
        probed.notes.iter().for_each(|note| terminal::note("note", note));
        // Now the template is known, and counts too.
        let found = misfits(&plan, &material, &clues);
        if found.len() > foreseen.len() {
            found.iter().for_each(|warning| terminal::note("warning", &warning.message));
        }
        material.briefing.warnings.extend(found);
        self.weigh_costs(&plan, &mut material, &server, &mut clues, &probed).await?;
        plan.note_learnt(self.plan);
        let counter = material.tokenizer.clone().filter(|_| plan.api().generates() && !probed.has_usage());
        Ok((Context { plan, server, gate, material, salt, counter, shard, clock }, probed))
    }

    /// Notes the server's rate limits, and refuses a sweep that has no limit if the server may bill.
    async fn weigh_costs(
        &self,
        plan: &Plan,
        material: &mut Material,
        server: &Server,
        clues: &mut Clues,
        probed: &Probed,
    ) -> Result<()> {
        if plan.load.is_sweep() {
            // Without a probe, only the list of models can show an engine. It costs no tokens.
            models::consult(server, clues).await;
        }
        let evidence = billing::evidence(plan, self.endpoint, self.api_key, clues).await;
        let (mix, briefing) = (&material.workload.mix, &mut material.briefing);
        let (size, rate_limits) = (RequestSize::mean(mix, briefing), clues.rate_limits(evidence.provider));
        briefing.rate_limits = rate_limits.in_requests(size);
        briefing.is_private_engine = evidence.is_private_engine;
        if let Some(reason) = evidence.may_bill().filter(|_| plan.load.is_sweep()) {
            let latency = probed.trials.iter().filter_map(|trial| trial.e2el).min();
            let spending = Spending::new(plan, mix, briefing, latency);
            if plan.is_unbounded() {
                return Err(spending.refusal(reason).into());
            }
            spending.notice(reason).iter().for_each(|notice| terminal::note("note", notice));
        }
        if let Some(warning) = rate_limit(plan, size, &rate_limits) {
            terminal::note("warning", &warning.message);
            briefing.warnings.push(warning);
        }
        Ok(())
    }

    async fn model(&self, server: &Server, clues: &mut Clues) -> std::result::Result<String, Obstacle> {
        let Some(named) = self.plan.named_model() else {
            return Ok(models::the_only(server, &models::list(server, clues).await?)?);
        };
        // Asking for the list is the cheap way to tell that a server is ready. It need not have one.
        if self.plan.target.wait.is_some()
            && let Err(obstacle @ Obstacle { nature: Nature::NotReady, .. }) =
                models::list(server, clues).await
        {
            return Err(obstacle);
        }
        Ok(named.into())
    }
}

/// A warning for each class whose longest prompt and reply are more than its model takes.
fn misfits(plan: &Plan, material: &Material, clues: &Clues) -> Vec<Warning> {
    let each = plan.classes.iter().zip(&material.workload.mix.classes).filter_map(|(class, mix)| {
        let context = clues.context_of(class.model.as_ref().or(plan.target.model.as_ref())?)?;
        beyond_context(
            plan,
            class,
            mix.longest + u64::from(material.briefing.lengths.template_tokens.unwrap_or(0)),
            context,
        )
    });
    each.collect()
}
