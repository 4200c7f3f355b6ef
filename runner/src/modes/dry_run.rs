//! `--dry-run`: the bodies that a run would send.

use std::sync::Arc;

use loadline_shared::endpoint::Address;
use loadline_shared::gate::Gate;
use loadline_shared::plan::Plan;
use loadline_shared::search;
use loadline_shared::shard::Shard;
use loadline_shared::step::Traffic;
use loadline_shared::text::escape_bidi;

use crate::error::{Exit, Result};
use crate::input::prompt::{Material, Prepared, Renderer, RunSalt};
use crate::{sim, terminal};

/// How many are shown of a step whose length depends on the server.
const SAMPLE: usize = 10;

pub fn print(plan: &Plan) -> Result<Exit> {
    // Every engine of a batch is sent what the first is.
    let mut plan = plan.variants().first().map_or(plan.clone(), |first| plan.aimed_at(first));
    plan.target.model = plan.named_model().map(Into::into);
    if plan.target.model.is_none() {
        let is_sim = plan.target.url == Some(Address::Sim);
        plan.target.model = Some(if is_sim { sim::MODEL_NAME } else { "MODEL" }.into());
        if !is_sim {
            terminal::note("note", "MODEL stands for the model that the server lists; --model names it.");
        }
    }
    let (salt, material) = (RunSalt::new(&plan), Material::load(&plan)?);
    terminal::brief(&material.briefing);
    let mix = &material.workload.mix;
    let mut is_sampled = false;
    let mut bodies = Vec::new();
    let steps = search::steps_known_ahead(&plan, mix).into_iter();
    for (step, number) in steps.filter(|step| step.round.is_none_or(|round| round.engine == 0)).zip(0..) {
        let renderer = Renderer::new(&plan, &material, salt, Traffic::new(number, step));
        let known = renderer.script.requests_known_ahead();
        is_sampled |= known.is_none();
        let sample = std::iter::repeat_n((), if known.is_some() { 0 } else { SAMPLE });
        let places = known.into_iter().flatten().chain(sample);
        bodies.push(places.zip(requests(renderer)).map(|((), request)| request));
    }
    if is_sampled {
        let text = format!(
            "How many requests are sent depends on the server; these are the first {SAMPLE} of a step."
        );
        terminal::note("note", &text);
    }
    if mix.has_conversations() {
        terminal::note(
            "note",
            "A conversation’s turns are shown together, with random words for the server’s replies.",
        );
    }
    let gate = Gate::new(&plan.limits);
    let is_admitted = |own: &Prepared| gate.admit(own.conversation.asked, own.conversation.turn).is_ok();
    let line = |request: Prepared| escape_bidi(&String::from_utf8_lossy(&request.body)).into_owned();
    terminal::print_lines(bodies.into_iter().flatten().take_while(is_admitted).map(line))?;
    Ok(Exit::Done)
}

fn requests(renderer: Arc<Renderer>) -> impl Iterator<Item = Prepared> {
    renderer.openings(Shard::WHOLE).flat_map(move |opening| {
        let renderer = renderer.clone();
        std::iter::successors(Some(opening), move |last| {
            let reply =
                (last.conversation.turns_left() > 0).then(|| renderer.stand_in(&last.conversation))?;
            renderer.next_turn(last, reply)
        })
    })
}
