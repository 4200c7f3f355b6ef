//! `--dry-run`: the request bodies that a run would send.

use std::sync::Arc;

use loadline_shared::base::text::escape_bidi;
use loadline_shared::control::search;
use loadline_shared::load::limiter::Limiter;
use loadline_shared::load::shard::Shard;
use loadline_shared::load::step::Traffic;
use loadline_shared::plan::Plan;
use loadline_shared::plan::endpoint::Address;
use loadline_wire::multipart;

use crate::error::Result;
use crate::input::prompt::{PromptSources, RenderedRequest, Renderer, RunSalt};
use crate::session::{Notice, Observer};

/// How many requests are shown for a step whose length depends on the server.
const SAMPLE_REQUESTS: usize = 10;

/// The request bodies that `plan` would send, one line each. `sim_model` is the model of the simulated server.
pub fn bodies(plan: &Plan, sim_model: &str, observer: &dyn Observer) -> Result<impl Iterator<Item = String>> {
    // Every engine of a batch gets the same requests, so only the first engine's are shown.
    let mut plan = plan.variants().first().map_or(plan.clone(), |first| plan.aimed_at(first));
    plan.target.model = plan.named_model().map(Into::into);
    if plan.target.model.is_none() {
        let is_sim = plan.target.url == Some(Address::Sim);
        plan.target.model = Some(if is_sim { sim_model } else { "MODEL" }.into());
        if !is_sim {
            observer.notify(Notice::DryRunPlaceholderModel);
        }
    }
    let (salt, sources) = (RunSalt::new(&plan), PromptSources::load(&plan)?);
    observer.notify(Notice::WorkloadLoaded(&sources.workload_info));
    let mix = &sources.workload.mix;
    let mut is_sampled = false;
    let mut bodies = Vec::new();
    let steps = search::steps_known_ahead(&plan, mix).into_iter();
    for (step, number) in steps.filter(|step| step.round.is_none_or(|round| round.engine == 0)).zip(0..) {
        let renderer = Renderer::new(&plan, &sources, salt, Traffic::new(number, step));
        let known = renderer.script.requests_known_ahead();
        is_sampled |= known.is_none();
        let sample = std::iter::repeat_n((), if known.is_some() { 0 } else { SAMPLE_REQUESTS });
        let places = known.into_iter().flatten().chain(sample);
        bodies.push(places.zip(requests(renderer)).map(|((), request)| request));
    }
    if is_sampled {
        observer.notify(Notice::DryRunSampled { requests: SAMPLE_REQUESTS });
    }
    if mix.has_conversations() {
        observer.notify(Notice::DryRunFakeReplies);
    }
    let limiter = Limiter::new(&plan);
    let is_admitted = move |request: &RenderedRequest| {
        limiter.admit(request.conversation.asked, request.conversation.turn).is_ok()
    };
    let line = |request: RenderedRequest| escape_bidi(&multipart::as_json(&request.body)).into_owned();
    Ok(bodies.into_iter().flatten().take_while(is_admitted).map(line))
}

/// Every turn of every conversation, with random words in place of the server's replies.
fn requests(renderer: Arc<Renderer>) -> impl Iterator<Item = RenderedRequest> {
    renderer.first_turns(Shard::WHOLE).flat_map(move |opening| {
        let renderer = renderer.clone();
        std::iter::successors(Some(opening), move |last| {
            let reply =
                (last.conversation.turns_left() > 0).then(|| renderer.fake_reply(&last.conversation))?;
            renderer.next_turn(last, reply)
        })
    })
}
