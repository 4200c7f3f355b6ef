//! The form's check of a server: its models, and one short request.

use std::time::Duration;

use loadline_shared::base::units::Span;
use loadline_shared::load::gate::Gate;
use loadline_shared::plan::length::Length;
use loadline_shared::plan::{Plan, RunKind};
use loadline_view::protocol::{Connection, Trial};
use loadline_view::words;

use crate::input::prompt::{PromptSources, RunSalt};
use crate::net::{Server, ServerInfo, SetupError, SetupErrorKind, models};
use crate::os::runtime::block_on;
use crate::session::probe::Probe;
use crate::session::{self, billing};
use crate::sim;

/// Short, since the server may charge by the token.
const TRIAL_TOKENS: (u32, u32) = (32, 16);
const PATIENCE: Span = Span(Duration::from_secs(60));
const MOST_MODELS: usize = 1000;

/// Blocks until the server has answered, or has not.
pub(super) fn server(mut plan: Plan, api_key: Option<String>, may_try: bool) -> Connection {
    plan.target.timeout = plan.target.timeout.min(PATIENCE);
    let output = plan.api().generates().then_some(Length::Fixed(TRIAL_TOKENS.1));
    (plan.kind, plan.target.tokenizer) = (RunKind::default(), None);
    plan.classes.truncate(1);
    for class in &mut plan.classes {
        class.clear_source();
        (class.input_tokens, class.output_tokens) = (Some(Length::Fixed(TRIAL_TOKENS.0)), output);
    }
    let mut found = Connection::default();
    let looked = block_on(async { Ok(look(plan, api_key.as_deref(), may_try, &mut found).await) });
    if let Err(SetupError { error, kind }) = looked.unwrap_or_else(|error| Err(error.into())) {
        (found.problem, found.wants_key) = (Some(error.problem), kind == SetupErrorKind::NeedsKey);
    }
    found
}

async fn look(
    mut plan: Plan,
    api_key: Option<&str>,
    may_try: bool,
    found: &mut Connection,
) -> Result<(), SetupError> {
    let endpoint = session::endpoint(&plan, sim::demo)?;
    let server = Server::new(&plan, &endpoint, api_key).await?;
    let (tries, mut server_info) = (may_try && plan.target.probe, ServerInfo::default());
    plan.target.model = plan.named_model().map(Into::into);
    match models::list(&server, &mut server_info).await {
        Ok(models) => found.models = models.into_iter().take(MOST_MODELS).collect(),
        // Not every server has a list, and with a model named the trial shows whether it works.
        Err(_) if tries && plan.target.model.is_some() => {}
        Err(setup_error) => return Err(setup_error),
    }
    if let [only] = &found.models[..] {
        plan.target.model.get_or_insert_with(|| only.clone());
    }
    found.model.clone_from(&plan.target.model);
    found.notes = server.notes();
    if tries && found.model.is_some() {
        let (salt, gate) = (RunSalt::new(&plan), Gate::new(&plan.limits));
        let sources = PromptSources::load(&plan)?;
        let probed =
            Probe { server: &server, gate: &gate, salt, server_info: &mut server_info, used_tokens: 0 }
                .run(&mut plan, &sources)
                .await?;
        (found.trial, found.server) = (probed.trials.first().map(Trial::of), probed.server_name);
        found.notes.extend(probed.notes.into_iter().map(Into::into));
    }
    let evidence = billing::evidence(&plan, &endpoint, api_key, &server_info).await;
    found.billing = evidence.may_bill().map(|reason| words::sentence(&reason.to_string()));
    found.is_metered = found.billing.is_some();
    Ok(())
}
