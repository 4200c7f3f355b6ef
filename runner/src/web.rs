//! The app's server. It can send load and it holds keys, so every request must pass the [`Guard`].

mod check;
mod compare;
mod files;
mod follow;
mod guard;
mod launch;
mod list;
mod routes;
mod tune;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use loadline_shared::base::text::Invalid;
use loadline_shared::plan::tune::TunePlan;

use self::follow::Followers;
pub use self::guard::Guard;
use self::launch::Launcher;
use self::list::Listing;
use crate::error::{Error, Result};
use crate::os::signal::Interrupts;
use crate::store::Results;

/// The state that the handlers share.
struct App {
    guard: Guard,
    results: Results,
    /// The Python for in-process engines. Without one, the app refuses to load a model.
    python: Option<PathBuf>,
    /// The commands and the URL of a tune. Without them, the app refuses to start one.
    serving: Option<TunePlan>,
    listing: Listing,
    launcher: Launcher,
    followers: Followers,
}

/// What the app was doing when it was interrupted.
pub enum Shutdown {
    Idle,
    /// A run that the app had started was still going, and was interrupted too.
    DuringRun,
}

/// Serves until an interrupt. Any run that the app started then ends in good order, unless a second signal ends the
/// process.
pub async fn serve(
    listener: std::net::TcpListener,
    guard: Guard,
    results: Results,
    python: Option<PathBuf>,
    serving: Option<TunePlan>,
    mut interrupts: Interrupts,
) -> Result<Shutdown> {
    let listener = listener.set_nonblocking(true).and_then(|()| tokio::net::TcpListener::from_std(listener));
    let listener = listener.map_err(Error::out_of_resources)?.tap_io(|stream| drop(stream.set_nodelay(true)));
    let (listing, launcher, followers) = Default::default();
    let app = Arc::new(App { guard, results, python, serving, listing, launcher, followers });
    tokio::spawn(axum::serve(listener, routes::all(app.clone())).into_future());
    interrupts.next().await;
    let was_running = app.launcher.interrupt();
    app.launcher.close().await;
    Ok(if was_running { Shutdown::DuringRun } else { Shutdown::Idle })
}

/// The reply to a request that fails: its status, and the cause with its remedy.
#[derive(Debug)]
struct ApiError(StatusCode, Invalid);

type ApiResult<T> = Result<T, ApiError>;

impl ApiError {
    fn new(status: StatusCode, cause: impl Into<String>, remedy: &str) -> Self {
        Self(status, Invalid::new(cause, remedy))
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0, Json(self.1)).into_response()
    }
}

impl From<Invalid> for ApiError {
    fn from(invalid: Invalid) -> Self {
        Self(StatusCode::UNPROCESSABLE_ENTITY, invalid)
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        error.problem.into()
    }
}

/// Runs work that reads files or waits on a separate thread, so that the server keeps answering.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> ApiResult<T> + Send + 'static) -> ApiResult<T> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|_| Err(internal_error()))
}

fn internal_error() -> ApiError {
    ApiError::new(
        StatusCode::INTERNAL_SERVER_ERROR,
        "loadline had an internal error",
        "See its terminal for the cause, and please report it",
    )
}

/// Locks a mutex, even a poisoned one. The app's shared data stays valid if a holder panics.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
