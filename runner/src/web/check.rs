//! The form's check of a server: lists its models, and sends one short request.

use std::time::Duration;

use loadline_shared::base::units::Span;
use loadline_shared::load::limiter::Limiter;
use loadline_shared::log::tokens::Tokens;
use loadline_shared::plan::Plan;
use loadline_view::protocol::Connection;
use loadline_view::trial::Trial;
use loadline_view::words;

use crate::input::prompt::{PromptSources, RunSalt};
use crate::net::{Server, ServerInfo, SetupError, SetupErrorKind, models};
use crate::os::runtime::block_on;
use crate::session::probe::Probe;
use crate::session::{self, billing};
use crate::sim;

const MAX_TIMEOUT: Span = Span(Duration::from_secs(60));
const MAX_MODELS: usize = 1000;

/// Checks the plan's server, and blocks until that is done. No trial request is sent unless `may_try` is set.
pub(super) fn server(mut plan: Plan, api_key: Option<String>, may_try: bool) -> Connection {
    plan.target.timeout = plan.target.timeout.min(MAX_TIMEOUT);
    let plan = plan.with_short_requests();
    let mut connection = Connection::default();
    let result = block_on(async { Ok(inspect(plan, api_key.as_deref(), may_try, &mut connection).await) });
    if let Err(SetupError { error, kind }) = result.unwrap_or_else(|error| Err(error.into())) {
        (connection.problem, connection.wants_key) = (Some(error.problem), kind == SetupErrorKind::NeedsKey);
    }
    connection
}

/// Fills in `connection` step by step, so that it keeps what was learnt before any error.
async fn inspect(
    mut plan: Plan,
    api_key: Option<&str>,
    may_try: bool,
    connection: &mut Connection,
) -> Result<(), SetupError> {
    let endpoint = session::endpoint(&plan, sim::demo)?;
    let server = Server::new(&plan, &endpoint, api_key).await?;
    let (sends_trial, mut server_info) = (may_try && plan.target.probe, ServerInfo::default());
    plan.target.model = plan.named_model().map(Into::into);
    match models::list(&server, &mut server_info).await {
        Ok(models) => connection.models = models.into_iter().take(MAX_MODELS).collect(),
        // Not every server lists its models. If the plan names a model, the trial request shows whether it works.
        Err(_) if sends_trial && plan.target.model.is_some() => {}
        Err(setup_error) => return Err(setup_error),
    }
    if let [only] = &connection.models[..] {
        plan.target.model.get_or_insert_with(|| only.clone());
    }
    connection.model.clone_from(&plan.target.model);
    connection.notes = server.notes();
    if sends_trial && connection.model.is_some() {
        let (salt, limiter) = (RunSalt::new(&plan), Limiter::new(&plan));
        let sources = PromptSources::load(&plan)?;
        let probe_report = Probe {
            server: &server,
            limiter: &limiter,
            salt,
            server_info: &mut server_info,
            used_tokens: Tokens::default(),
        }
        .run(&mut plan, &sources)
        .await?;
        (connection.trial, connection.server) =
            (probe_report.trials.first().map(Trial::of), probe_report.server_name);
        connection.notes.extend(probe_report.notes.into_iter().map(Into::into));
    }
    let evidence = billing::evidence(&plan, &endpoint, api_key, &server_info).await;
    connection.billing = evidence.may_bill().map(|reason| words::sentence(&words::billing::may_bill(reason)));
    connection.is_metered = connection.billing.is_some();
    Ok(())
}
