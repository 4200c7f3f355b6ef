//! Before a run: waiting for the server, finding its model, and learning what it takes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use loadline_shared::endpoint::Endpoint;
use loadline_shared::gate::{Allowance, Gate};
use loadline_shared::plan::Plan;
use loadline_shared::shard::Shard;
use loadline_shared::warning::{Warning, beyond_context, paid_api};
use serde::{Deserialize, Serialize};

use crate::client::probe::{Probe, Probed};
use crate::client::{Clues, Nature, Obstacle, Server, models};
use crate::clock::RunClock;
use crate::drive::Context;
use crate::exit::{Error, Result};
use crate::material::Material;
use crate::prompt::RunSalt;
use crate::terminal;

const PAUSE: Duration = Duration::from_secs(1);

/// The run's clock and its limits count from the attempt that succeeds.
pub async fn reach(
    plan: &Plan,
    material: &Material,
    endpoint: &Endpoint,
    api_key: Option<&str>,
) -> Result<(Context, Probed)> {
    let mut visit = Visit { plan, material, endpoint, api_key, is_announced: false };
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

/// What reaching a server adds to a plan. With these, another task sends just what this one would.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Findings {
    model: Option<String>,
    ignore_eos: bool,
    stream_options: bool,
    max_completion_tokens: bool,
    tokens_per_word: f64,
    counts_tokens: bool,
    salt: RunSalt,
}

impl Findings {
    /// `asked` is the plan before the server was reached.
    pub fn of(asked: &Plan, Context { plan, material, salt, counter, .. }: &Context) -> Self {
        Self {
            // A name that the user gave may hold the key, and each task has it anyway.
            model: plan.target.model.clone().filter(|_| asked.named_model().is_none()),
            ignore_eos: plan.target.ignore_eos,
            stream_options: plan.target.stream_options,
            max_completion_tokens: plan.target.max_completion_tokens,
            tokens_per_word: material.lexicon.tokens_per_word,
            counts_tokens: counter.is_some(),
            salt: *salt,
        }
    }

    /// It sends no request, and its gate allows none yet.
    pub async fn context(
        self,
        mut plan: Plan,
        mut material: Material,
        endpoint: &Endpoint,
        api_key: Option<&str>,
        shard: Shard,
        clock: RunClock,
    ) -> Result<Context> {
        let server = Server::new(&plan, endpoint, api_key).await.map_err(|obstacle| obstacle.error)?;
        // Or a machine with no way to the server would fail its share, and the server get the blame.
        server.touch().await.map_err(|obstacle| obstacle.error)?;
        plan.target.model = plan.named_model().map(Into::into).or(self.model);
        plan.target.ignore_eos = self.ignore_eos;
        plan.target.stream_options = self.stream_options;
        plan.target.max_completion_tokens = self.max_completion_tokens;
        material.lexicon.tokens_per_word = self.tokens_per_word;
        let (gate, counter) =
            (Arc::new(Gate::new(&plan.limits)), material.tokenizer.clone().filter(|_| self.counts_tokens));
        gate.allow(Allowance::default());
        Ok(Context { plan, server, gate, material, salt: self.salt, counter, shard, clock })
    }
}

struct Visit<'a> {
    plan: &'a Plan,
    material: &'a Material,
    endpoint: &'a Endpoint,
    api_key: Option<&'a str>,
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
        let probed = match plan.target.probe {
            true => {
                let mut probe = Probe { server: &server, gate: &gate, salt, clues: &mut clues };
                let probed = probe.run(&mut plan, &material).await?;
                // A batch's engines all get the same words, however each counts them.
                if !plan.is_batch() {
                    probe.calibrate(&plan, &mut material, &probed.trials).await;
                }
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
        if plan.is_unbounded() && clues.is_metered() {
            let warning = paid_api();
            let (seen, remedy) = warning.parts();
            return Err(Error::bad_input(seen.replacen("The", "the", 1), remedy).into());
        }
        let counter = material.tokenizer.clone().filter(|_| plan.api().generates() && !probed.has_usage());
        Ok((Context { plan, server, gate, material, salt, counter, shard, clock }, probed))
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
