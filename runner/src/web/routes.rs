//! Every route of the app's server, grouped by the permission that it needs.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::ws::WebSocketUpgrade;
use axum::extract::{DefaultBodyLimit, FromRequestParts, Path, Query, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{Next, from_fn, from_fn_with_state};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use loadline_shared::base::text::Invalid;
use loadline_shared::log::check::SavedReply;
use loadline_shared::plan::length::Length;
use loadline_shared::plan::{self, ChosenCeilings, ChosenSlo, Cost};
use loadline_shared::report::snapshot::Snapshot;
use loadline_view::protocol::{
    Access, Connection, Entry, Inspection, Launch, Pairing, TuneChoices, TuneCommand, TuneLaunch, TuneStatus,
    WaitingStart,
};
use loadline_view::sheet::examples;
use loadline_wire::length_histograms;
use serde::Deserialize;
use tokio::sync::Semaphore;

use super::guard::{self, Permission};
use super::{
    ApiError, ApiResult, App, blocking, check, compare, files, follow, internal_error, launch, list, tune,
};
use crate::os::env;
use crate::store::{self, RunFolder, RunReader, TuneFolder, page};

/// The limit on a request's body, which leaves room for the largest plan when it is escaped as JSON.
const MAX_BODY_BYTES: usize = 2 * plan::MAX_PLAN_BYTES as usize;
/// The limit on a WebSocket message from a page, which sends nothing but the close.
const MAX_MESSAGE_BYTES: usize = 1024;

type Shared = State<Arc<App>>;

pub(super) fn all(app: Arc<App>) -> Router {
    let require = |permission: Permission| from_fn_with_state((app.clone(), permission), guard::require);
    let view = Router::new()
        .route("/api/access", get(access))
        .route("/api/runs", get(runs))
        .route("/api/starting", get(waiting_starts))
        .route("/api/runs/{name}", get(snapshot))
        .route("/api/runs/{name}/page", get(saved_page))
        .route("/api/runs/{name}/parquet", get(parquet))
        .route("/api/compare", post(comparison))
        .route("/api/compare/page", post(comparison_page))
        .route("/api/tunes", get(tunes))
        .route("/api/tunes/{name}", get(tune_status))
        .route("/api/tunes/{name}/page", post(tune_page))
        .route("/api/view-token", get(Json(app.guard.view_token.clone())))
        .route_layer(require(Permission::View));
    let control = Router::new()
        .route("/api/check", post(check_server))
        .route("/api/files/{name}", post(upload))
        .route("/api/inspect", post(inspect))
        .route("/api/lengths", post(lengths))
        .route("/api/runs", post(start))
        .route("/api/starting", delete(cancel_start))
        .route("/api/starting/{id}", delete(cancel_waiting))
        .route("/api/runs/{name}", delete(delete_run))
        .route("/api/runs/{name}/stop", post(stop))
        .route("/api/runs/{name}/plan", get(saved_plan))
        .route("/api/runs/{name}/withheld", get(withheld))
        .route("/api/runs/{name}/failing-replies", get(failing_replies))
        .route("/api/tune-command", get(tune_command))
        .route("/api/tunes", post(start_tune))
        .route("/api/tunes/{name}/stop", post(stop_tune))
        .route_layer(require(Permission::Control));
    let content_type = |kind: &'static str| [(header::CONTENT_TYPE, kind)];
    let wasm = (content_type("application/wasm"), [(header::CONTENT_ENCODING, "gzip")], page::WASM_GZIP);
    let bundle = Router::new()
        .route("/app.css", get((content_type("text/css; charset=utf-8"), page::STYLE)))
        .route("/app.js", get((content_type("text/javascript; charset=utf-8"), page::served_script())))
        .route("/app.wasm", get(wasm))
        .layer(from_fn(unless_cached));
    let shell = ["/", "/new", "/runs", "/runs/{name}", "/compare", "/tune", "/tunes/{name}"].into_iter();
    shell
        .fold(bundle, |router, path| router.route(path, get(Html(page::shell()))))
        .route("/api/redeem", post(redeem))
        .route(
            "/ws/{name}",
            get(socket).route_layer(from_fn_with_state(app.clone(), guard::require_token_in_query)),
        )
        .merge(view)
        .merge(control)
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(from_fn_with_state(app.clone(), guard::same_origin_only))
        .with_state(app)
}

/// Answers 304 if the browser has the bundle. Every page loads the bundle, which would be slow through a tunnel.
async fn unless_cached(request: Request, next: Next) -> Response {
    let tag = page::tag();
    let is_cached = request.headers().get(header::IF_NONE_MATCH).is_some_and(|known| known == tag);
    let response = if is_cached { StatusCode::NOT_MODIFIED.into_response() } else { next.run(request).await };
    ([(header::ETAG, tag), (header::CACHE_CONTROL, "no-cache")], response).into_response()
}

impl FromRequestParts<Arc<App>> for RunFolder {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Response> {
        named(parts, "run", |name| app.results.find(name)).await
    }
}

impl FromRequestParts<Arc<App>> for TuneFolder {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Response> {
        named(parts, "tune", |name| app.results.find_tune(name)).await
    }
}

/// The folder that `find` gives for the name in a request's path. `what` is the kind of folder.
async fn named<T>(
    parts: &mut Parts,
    what: &str,
    find: impl FnOnce(&str) -> Option<T>,
) -> Result<T, Response> {
    let name = Path::<String>::from_request_parts(parts, &()).await.ok();
    name.and_then(|name| find(&name)).ok_or_else(|| {
        let remedy = "It may have been deleted, or it may be outside the results folder of this app";
        ApiError::new(StatusCode::NOT_FOUND, format!("there is no {what} with this name"), remedy)
            .into_response()
    })
}

async fn redeem(State(app): Shared, headers: HeaderMap) -> ApiResult<Json<String>> {
    app.guard.redeem(&headers).map(Json)
}

async fn access(State(app): Shared, headers: HeaderMap) -> Json<Access> {
    let can_control = app.guard.permission(&headers) == Some(Permission::Control);
    Json(Access {
        can_control,
        has_key: can_control && env::api_key().is_some(),
        can_tune: can_control && app.serving.is_some(),
    })
}

async fn runs(State(app): Shared) -> ApiResult<Json<Vec<Entry>>> {
    blocking(move || Ok(Json(app.listing.entries(&app.results)))).await
}

async fn waiting_starts(State(app): Shared) -> ApiResult<Json<Vec<WaitingStart>>> {
    blocking(move || Ok(Json(app.results.waiting_starts().into_iter().map(|found| found.start).collect())))
        .await
}

/// Only one run is read into memory at a time, however many tabs ask.
static READING: Semaphore = Semaphore::const_new(1);
/// Only one plan's files are read into memory at a time.
static INSPECTING: Semaphore = Semaphore::const_new(1);

async fn one_at_a_time<T: Send + 'static>(
    kind: &'static Semaphore,
    work: impl FnOnce() -> ApiResult<T> + Send + 'static,
) -> ApiResult<T> {
    let permit = kind.acquire().await;
    blocking(move || {
        let _permit = permit;
        work()
    })
    .await
}

async fn failing_replies(folder: RunFolder) -> ApiResult<Json<Vec<SavedReply>>> {
    blocking(move || Ok(Json(examples::failing(folder.saved_replies())))).await
}

/// Reads a whole run, and passes it to `make`.
async fn read<T: Send + 'static>(
    folder: RunFolder,
    make: impl FnOnce(Snapshot) -> ApiResult<T> + Send + 'static,
) -> ApiResult<T> {
    one_at_a_time(&READING, move || {
        let (plan, summary) = store::read_run(&folder.path)?;
        make(Snapshot::new(plan, summary))
    })
    .await
}

/// The runs of a comparison, packed as in a saved page.
async fn comparison(State(app): Shared, Json(form): Json<Pairing>) -> ApiResult<Json<String>> {
    one_at_a_time(&READING, move || Ok(Json(compare::read(&app.results, &form)?.lineup.pack()))).await
}

async fn comparison_page(State(app): Shared, Json(form): Json<Pairing>) -> ApiResult<Json<String>> {
    one_at_a_time(&READING, move || compare::saved_page(&app.results, &form).map(Json)).await
}

async fn tunes(State(app): Shared) -> ApiResult<Json<Vec<Entry>>> {
    blocking(move || Ok(Json(tune::entries(&app.results)))).await
}

/// The tune as far as it has come, judged by the objectives of the query if it has any.
async fn tune_status(folder: TuneFolder, Query(choices): Query<TuneChoices>) -> ApiResult<Json<TuneStatus>> {
    one_at_a_time(&READING, move || tune::status(&folder, &choices).map(Json)).await
}

async fn tune_page(folder: TuneFolder, Json(choices): Json<TuneChoices>) -> ApiResult<Json<String>> {
    one_at_a_time(&READING, move || tune::saved_page(&folder, &choices).map(Json)).await
}

async fn tune_command(State(app): Shared) -> ApiResult<Json<TuneCommand>> {
    tune::command(&app).map(Json)
}

async fn start_tune(State(app): Shared, Json(form): Json<TuneLaunch>) -> ApiResult<Json<String>> {
    tokio::spawn(tune::start(app, form)).await.map_err(|_| internal_error())?.map(Json)
}

async fn stop_tune(folder: TuneFolder) -> ApiResult<Json<()>> {
    blocking(move || {
        if folder.is_running() {
            folder.ask_to_stop()?;
        }
        Ok(Json(()))
    })
    .await
}

async fn is_running(folder: &RunFolder) -> ApiResult<bool> {
    let folder = folder.clone();
    blocking(move || Ok(list::is_running(&folder))).await
}

/// The packed run, or null while it is still going.
async fn snapshot(folder: RunFolder) -> ApiResult<Json<Option<String>>> {
    if is_running(&folder).await? {
        return Ok(Json(None));
    }
    read(folder, |run| Ok(Json(Some(run.pack()?)))).await
}

#[derive(Deserialize)]
struct PageQuery {
    slo: Option<String>,
    budget: Option<String>,
    /// The cost settings, as JSON.
    cost: Option<String>,
    #[serde(default)]
    what_if: String,
}

async fn saved_page(folder: RunFolder, Query(query): Query<PageQuery>) -> ApiResult<Json<String>> {
    let slo: Option<ChosenSlo> = query.slo.as_deref().map(str::parse).transpose()?;
    let ceilings: Option<ChosenCeilings> = query.budget.as_deref().map(str::parse).transpose()?;
    let cost: Option<Cost> =
        query.cost.as_deref().map(serde_json::from_str).transpose().map_err(|error| {
            Invalid::new(format!("the cost cannot be read: {error}"), "Save the page from the app")
        })?;
    read(folder, move |mut run| {
        run.set_cost(cost.unwrap_or(run.plan.cost));
        run.set_ceilings(&ceilings.unwrap_or_default());
        Ok(Json(page::saved(&run, slo.as_ref(), &query.what_if, &run.report_under(slo.as_ref()))))
    })
    .await
}

async fn parquet(folder: RunFolder) -> ApiResult<Vec<u8>> {
    let path = folder.path.clone();
    read(folder, move |run| {
        let mut bytes = Vec::new();
        store::write_parquet(&path, &run.summary, &mut bytes)?;
        Ok(bytes)
    })
    .await
}

/// The run's plan, including the headers that a viewer's snapshot leaves out.
async fn saved_plan(folder: RunFolder) -> ApiResult<Json<String>> {
    blocking(move || Ok(Json(folder.plan()?.to_toml()?))).await
}

/// The names of the credentials that the run's saved plan leaves out.
async fn withheld(folder: RunFolder) -> ApiResult<Json<Vec<String>>> {
    blocking(move || Ok(Json(RunReader::with_events(&folder.path)?.summary.setup.withheld))).await
}

async fn socket(State(app): Shared, folder: RunFolder, upgrade: WebSocketUpgrade) -> ApiResult<Response> {
    let viewer = app.followers.join(folder)?;
    let upgrade = upgrade.max_message_size(MAX_MESSAGE_BYTES).max_frame_size(MAX_MESSAGE_BYTES);
    Ok(upgrade.on_upgrade(|socket| follow::stream(socket, viewer)))
}

/// The lengths of prompts and of replies in a server's metrics `page`, as a plan has them.
async fn lengths(Json(page): Json<String>) -> ApiResult<Json<[Length; 2]>> {
    Ok(Json(length_histograms::read(&page)?))
}

async fn check_server(State(app): Shared, Json(form): Json<Launch>) -> ApiResult<Json<Connection>> {
    let (plan, key) = launch::read_launch(form)?;
    // No trial request is sent while a run is going, because it would disturb the measurement.
    blocking(move || Ok(Json(check::server(plan, key, launch::check_idle(&app).is_ok())))).await
}

async fn upload(State(app): Shared, Path(name): Path<String>, body: Body) -> ApiResult<Json<String>> {
    files::receive(&app.results, &name, body).await.map(Json)
}

async fn inspect(State(app): Shared, Json(form): Json<Launch>) -> ApiResult<Json<Inspection>> {
    let (plan, _) = launch::read_launch(form)?;
    one_at_a_time(&INSPECTING, move || files::inspect(&app.results, plan).map(Json)).await
}

async fn start(State(app): Shared, Json(form): Json<Launch>) -> ApiResult<Json<String>> {
    let (plan, key) = launch::read_launch(form)?;
    // The start is spawned, so that it goes on even if the page is closed at once.
    tokio::spawn(launch::start(app, plan, key)).await.map_err(|_| internal_error())?.map(Json)
}

async fn cancel_start(State(app): Shared) -> Json<()> {
    app.launcher.cancel_start();
    Json(())
}

async fn cancel_waiting(State(app): Shared, Path(id): Path<String>) -> ApiResult<Json<()>> {
    blocking(move || launch::cancel_waiting(&app, &id).map(Json)).await
}

async fn stop(folder: RunFolder) -> ApiResult<Json<()>> {
    if is_running(&folder).await? {
        folder.ask_to_stop()?;
    }
    Ok(Json(()))
}

async fn delete_run(State(app): Shared, folder: RunFolder) -> ApiResult<Json<()>> {
    if is_running(&folder).await? || !app.launcher.has_done_with(&folder.path).await {
        return Err(ApiError::new(StatusCode::CONFLICT, "the run is still going", "Stop it first"));
    }
    blocking(move || Ok(Json(folder.delete()?))).await
}
