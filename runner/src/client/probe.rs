//! The trial request: one of the workload's own, so that whatever is wrong shows before the run.

use loadline_shared::gate::Gate;
use loadline_shared::plan::Plan;
use loadline_shared::protocol;
use loadline_shared::record::{ErrorKind, Record};
use loadline_shared::step::Traffic;
use loadline_shared::warning::remedy;

use super::{Exchange, Label, Pool, Server};
use crate::clock::RunClock;
use crate::exit::{Error, Result};
use crate::prompt::{Renderer, RunSalt};
use crate::terminal;

#[derive(Debug, Default)]
pub struct Trial {
    pub timing: Option<protocol::Trial>,
    pub server_name: Option<String>,
}

/// It counts against the limits like any request. If the server refuses `ignore_eos`, `plan` does without.
pub async fn probe(
    server: &Server,
    plan: &mut Plan,
    salt: RunSalt,
    gate: &Gate,
    clock: RunClock,
) -> Result<Trial> {
    loop {
        let prepared = Renderer::new(plan, salt, &Traffic::TRIAL).prepare(0);
        gate.admit(prepared.conversation.opening.tokens()).map_err(|limit| {
            Error::bad_input(
                format!("{limit} leaves no room for the trial request"),
                "Raise it, or use --no-probe",
            )
        })?;
        let label = Label { traffic: Traffic::TRIAL.number, conversation: 0, request: u64::MAX };
        let mut exchange = Exchange::new(clock);
        exchange.run(server, &Pool::default(), prepared.body, label, |_| {}).await;
        let server_name = exchange.server_name();
        let record = exchange.conclude(Record::default());
        let Some(failure) = record.error else {
            let Record { ttft, tpot, .. } = record;
            let output_tokens = record.output_tokens.unwrap_or(prepared.conversation.opening.output_tokens);
            let timing = record.e2el.map(|e2el| protocol::Trial { ttft, tpot, e2el, output_tokens });
            return Ok(Trial { timing, server_name });
        };
        if failure.kind != ErrorKind::Http
            || !plan.target.ignore_eos
            || !failure.message.contains("ignore_eos")
        {
            let cause = format!("the trial request failed: {}", failure.message);
            return Err(Error::could_not_measure(cause, remedy(failure.kind)));
        }
        terminal::note("note", "The server refuses ignore_eos, so its replies may be shorter than asked.");
        plan.target.ignore_eos = false;
    }
}
