//! The app's server. It can aim load and holds keys, so every request passes the [`Guard`].

mod check;
mod compare;
mod files;
mod follow;
mod guard;
mod launch;
mod list;
mod routes;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use loadline_shared::base::text::Invalid;

use self::follow::Followers;
pub use self::guard::Guard;
use self::launch::Launcher;
use self::list::Listing;
use crate::error::{Error, Result};
use crate::os::signal::Interrupts;
use crate::store::Results;

/// What the handlers share.
struct App {
    guard: Guard,
    results: Results,
    /// Without one, no page may have a model loaded here.
    python: Option<PathBuf>,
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

/// Serves until it is interrupted. A run that it started then ends in good order, unless a second
/// interrupt gives up on that.
pub async fn serve(
    listener: std::net::TcpListener,
    guard: Guard,
    results: Results,
    python: Option<PathBuf>,
    mut interrupts: Interrupts,
) -> Result<Shutdown> {
    let listener = listener.set_nonblocking(true).and_then(|()| tokio::net::TcpListener::from_std(listener));
    let listener = listener.map_err(Error::out_of_resources)?.tap_io(|stream| drop(stream.set_nodelay(true)));
    let (listing, launcher, followers) = Default::default();
    let app = Arc::new(App { guard, results, python, listing, launcher, followers });
    tokio::spawn(axum::serve(listener, routes::all(app.clone())).into_future());
    interrupts.next().await;
    let was_running = app.launcher.interrupt();
    app.launcher.close().await;
    Ok(if was_running { Shutdown::DuringRun } else { Shutdown::Idle })
}

/// A request that is not served, with the cause and the remedy.
#[derive(Debug)]
struct ApiError(StatusCode, Invalid);

type ApiResult<T> = std::result::Result<T, ApiError>;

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

/// Does work that reads files or waits on a thread of its own, so that the server goes on answering.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> ApiResult<T> + Send + 'static) -> ApiResult<T> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|_| Err(internal_error()))
}

fn internal_error() -> ApiError {
    ApiError::new(
        StatusCode::INTERNAL_SERVER_ERROR,
        "loadline failed",
        "Its terminal says why; please report it",
    )
}

/// What these locks guard stays whole even if a holder panics.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
