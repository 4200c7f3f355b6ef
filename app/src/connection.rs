//! The client of the runner's HTTP and WebSocket API.

mod results;
mod tunes;

use futures_util::StreamExt;
use futures_util::future::{Either, select};
use gloo_net::http::{Method, Request, RequestBuilder, Response};
use gloo_net::websocket::Message;
use gloo_net::websocket::futures::WebSocket;
use gloo_timers::future::TimeoutFuture;
use leptos::prelude::*;
use loadline_shared::base::text::{Invalid, excerpt};
use loadline_shared::plan;
use loadline_view::live::{Live, Second};
use loadline_view::protocol::{Access, Connection, Entry, Inspection, Launch, Update, WaitingStart};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::address::{self, encoded};

/// The runner sends a message every few seconds, so a socket that is silent for this long is dead.
const MAX_SILENCE_MS: u32 = 15_000;
const TOKEN: &str = "token";
/// The fragment key of a ticket, which can be exchanged once for the token.
const TICKET: &str = "ticket";
/// The two tokens are stored under different keys, so that opening a view-only link does not take control away from
/// other tabs.
const CONTROL_TOKEN: &str = "control-token";
const VIEW_TOKEN: &str = "view-token";

/// A connection to the runner, with the access that its token gives.
#[derive(Clone, Copy)]
pub struct Runner {
    token: StoredValue<String>,
    pub access: Access,
}

/// The error for a runner that cannot be reached.
pub fn unreachable() -> Invalid {
    Invalid::new(
        "loadline does not answer",
        "Check that it is still running. If you use an SSH tunnel, check that too",
    )
}

async fn call<T: DeserializeOwned>(token: &str, method: Method, path: &str) -> Result<T, Invalid> {
    send(request(token, method, path).build()).await
}

fn request(token: &str, method: Method, path: &str) -> RequestBuilder {
    let request = RequestBuilder::new(&format!("/api/{path}")).method(method);
    request.header("authorization", &format!("Bearer {}", encoded(token)))
}

async fn send<T: DeserializeOwned>(request: Result<Request, gloo_net::Error>) -> Result<T, Invalid> {
    read_json(&accepted(request).await?).await
}

/// The response to a request, unless the runner refuses it.
async fn accepted(request: Result<Request, gloo_net::Error>) -> Result<Response, Invalid> {
    let response = request.map_err(|_| unreachable())?.send().await.map_err(|_| unreachable())?;
    if response.ok() { Ok(response) } else { Err(read_json(&response).await?) }
}

async fn read_json<T: DeserializeOwned>(response: &Response) -> Result<T, Invalid> {
    let text = response.text().await.map_err(|_| unreachable())?;
    serde_json::from_str(&text).map_err(|_| {
        let cause = format!("loadline answered HTTP {}: {}", response.status(), excerpt(&text, 200));
        Invalid::new(cause, "Reload the page")
    })
}

impl Runner {
    /// Uses the first token that the runner accepts: the one in the link, this tab's, or one that another tab stored.
    pub async fn connect(token: StoredValue<String>) -> Result<Self, Invalid> {
        let (tab, all_tabs) =
            (window().session_storage().ok().flatten(), window().local_storage().ok().flatten());
        let stored = |storage: &Option<web_sys::Storage>, key: &str| storage.as_ref()?.get_item(key).ok()?;
        let given = match address::get(TICKET) {
            Some(ticket) => call(&ticket, Method::POST, "redeem").await.ok(),
            None => address::get(TOKEN),
        };
        address::set(TICKET, None);
        let candidates =
            [given, stored(&tab, TOKEN), stored(&all_tabs, CONTROL_TOKEN), stored(&all_tabs, VIEW_TOKEN)];
        let mut refusal = unreachable();
        for candidate in candidates.into_iter().flatten().chain([String::new()]) {
            match call::<Access>(&candidate, Method::GET, "access").await {
                Ok(access) => {
                    let store = |storage: &Option<web_sys::Storage>, key: &str| {
                        storage.as_ref().is_some_and(|storage| storage.set_item(key, &candidate).is_ok())
                    };
                    store(&all_tabs, if access.can_control { CONTROL_TOKEN } else { VIEW_TOKEN });
                    store(&tab, TOKEN);
                    // Without the token, the address is safe to copy.
                    address::set(TOKEN, None);
                    token.set_value(candidate);
                    return Ok(Self { token, access });
                }
                Err(invalid) => refusal = invalid,
            }
        }
        Err(refusal)
    }

    /// Whether the address has been given a token since the page loaded.
    pub fn has_new_token() -> bool {
        address::get(TOKEN).or(address::get(TICKET)).is_some()
    }

    /// The access token, which is new each time that the runner starts.
    pub fn token(self) -> String {
        self.token.get_value()
    }

    async fn call<T: DeserializeOwned>(self, method: Method, path: &str) -> Result<T, Invalid> {
        call(&self.token.get_value(), method, path).await
    }

    async fn post<T: DeserializeOwned>(self, path: &str, body: &impl Serialize) -> Result<T, Invalid> {
        send(request(&self.token.get_value(), Method::POST, path).json(body)).await
    }

    async fn call_run<T: DeserializeOwned>(
        self,
        method: Method,
        name: &str,
        rest: &str,
    ) -> Result<T, Invalid> {
        self.call(method, &format!("runs/{}{rest}", encoded(name))).await
    }

    async fn view_token(self) -> Result<String, Invalid> {
        self.call(Method::GET, "view-token").await
    }

    /// The address of this page as this browser reaches it, with the view-only token.
    pub async fn view_link(self) -> Option<String> {
        let (place, token) = (window().location(), self.view_token().await.ok()?);
        Some(format!("{}{}#{TOKEN}={token}", place.origin().ok()?, place.pathname().ok()?))
    }

    pub async fn runs(self) -> Result<Vec<Entry>, Invalid> {
        self.call(Method::GET, "runs").await
    }

    /// The runs that are waiting for their servers.
    pub async fn waiting_starts(self) -> Result<Vec<WaitingStart>, Invalid> {
        self.call(Method::GET, "starting").await
    }

    /// Cancels the waiting start with this id, whichever process made it.
    pub async fn cancel_waiting(self, id: &str) -> Result<(), Invalid> {
        self.call(Method::DELETE, &format!("starting/{}", encoded(id))).await
    }

    /// Tries the server of a plan.
    pub async fn check(self, launch: &Launch) -> Result<Connection, Invalid> {
        self.post("check", launch).await
    }

    /// Reads the files that a plan names.
    pub async fn inspect(self, launch: &Launch) -> Result<Inspection, Invalid> {
        self.post("inspect", launch).await
    }

    /// Uploads a file, and returns its path on the runner's machine.
    pub async fn upload(self, file: &web_sys::File) -> Result<String, Invalid> {
        plan::check_data_size(file.size() as u64)?;
        let path = format!("files/{}", encoded(&file.name()));
        send(request(&self.token.get_value(), Method::POST, &path).body(file)).await
    }

    /// Starts a run, and returns its name.
    pub async fn start(self, launch: &Launch) -> Result<String, Invalid> {
        self.post("runs", launch).await
    }

    pub async fn cancel_start(self) -> Result<(), Invalid> {
        self.call(Method::DELETE, "starting").await
    }

    /// The packed snapshot of a run, or `None` while the run is still going.
    pub async fn snapshot(self, name: &str) -> Result<Option<String>, Invalid> {
        self.call_run(Method::GET, name, "").await
    }

    /// The TOML of a run's plan.
    pub async fn plan(self, name: &str) -> Result<String, Invalid> {
        self.call_run(Method::GET, name, "/plan").await
    }

    /// The names of the credentials that a run's plan leaves out.
    pub async fn withheld(self, name: &str) -> Result<Vec<String>, Invalid> {
        self.call_run(Method::GET, name, "/withheld").await
    }

    pub async fn stop(self, name: &str) -> Result<(), Invalid> {
        self.call_run(Method::POST, name, "/stop").await
    }

    pub async fn delete(self, name: &str) -> Result<(), Invalid> {
        self.call_run(Method::DELETE, name, "").await
    }

    /// Passes each update of a run to `on_update`, from the run's start to its end. Returns `None` if the socket
    /// drops.
    pub async fn follow(
        self,
        name: &str,
        mut on_update: impl FnMut(Live, Vec<Second>),
    ) -> Option<Result<(), Invalid>> {
        let origin = window().location().origin().ok()?.replacen("http", "ws", 1);
        let token = self.view_token().await.ok()?;
        let mut socket = WebSocket::open(&format!("{origin}/ws/{}?{token}", encoded(name))).ok()?;
        loop {
            let Either::Left((Some(Ok(Message::Text(text))), _)) =
                select(socket.next(), TimeoutFuture::new(MAX_SILENCE_MS)).await
            else {
                return None;
            };
            match serde_json::from_str(&text).ok()? {
                Update::Live(live, seconds) => on_update(*live, seconds),
                Update::Over => return Some(Ok(())),
                Update::Unreadable(problem) => return Some(Err(problem)),
            }
        }
    }
}
