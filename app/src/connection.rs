//! Talking to the runner.

use futures_util::StreamExt;
use futures_util::future::{Either, select};
use gloo_net::http::{Method, Request, RequestBuilder};
use gloo_net::websocket::Message;
use gloo_net::websocket::futures::WebSocket;
use gloo_timers::future::TimeoutFuture;
use leptos::prelude::*;
use loadline_shared::base::text::{Invalid, excerpt};
use loadline_shared::plan::{self, ChosenCeilings, ChosenSlo, Cost};
use loadline_shared::report::compare::Comparison;
use loadline_view::live::{Live, Second};
use loadline_view::protocol::{Access, Connection, Entry, Inspection, Launch, Pairing, Update};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::address::{self, encoded};

/// The runner says something every few seconds, so a socket this silent is dead.
const SILENCE_MS: u32 = 15_000;
const TOKEN: &str = "token";
/// Stands in for the token, once.
const TICKET: &str = "ticket";
/// Kept apart, so that opening a view-only link does not cost other tabs their control.
const KEPT_TOKENS: [&str; 2] = ["control-token", "view-token"];

#[derive(Clone, Copy)]
pub struct Runner {
    token: StoredValue<String>,
    pub access: Access,
}

pub fn unreachable() -> Invalid {
    Invalid::new("the runner does not answer", "Check that loadline is still running, and any tunnel to it")
}

async fn call<T: DeserializeOwned>(token: &str, method: Method, path: &str) -> Result<T, Invalid> {
    send(request(token, method, path).build()).await
}

fn request(token: &str, method: Method, path: &str) -> RequestBuilder {
    let request = RequestBuilder::new(&format!("/api/{path}")).method(method);
    request.header("authorization", &format!("Bearer {}", encoded(token)))
}

async fn send<T: DeserializeOwned>(request: Result<Request, gloo_net::Error>) -> Result<T, Invalid> {
    let response = request.map_err(|_| unreachable())?.send().await.map_err(|_| unreachable())?;
    let text = response.text().await.map_err(|_| unreachable())?;
    let strange = |_| {
        let cause = format!("the runner answered {}: {}", response.status(), excerpt(&text, 200));
        Invalid::new(cause, "Reload the page")
    };
    if response.ok() {
        serde_json::from_str(&text).map_err(strange)
    } else {
        Err(serde_json::from_str(&text).map_err(strange)?)
    }
}

impl Runner {
    /// Takes the first token that the runner accepts: the link's, this tab's, or one that another tab had.
    pub async fn connect(token: StoredValue<String>) -> Result<Self, Invalid> {
        let (tab, all) = (window().session_storage().ok().flatten(), window().local_storage().ok().flatten());
        let kept = |storage: &Option<web_sys::Storage>, key: &str| storage.as_ref()?.get_item(key).ok()?;
        let given = match address::get(TICKET) {
            Some(ticket) => call(&ticket, Method::POST, "redeem").await.ok(),
            None => address::get(TOKEN),
        };
        address::set(TICKET, None);
        let candidates = [given, kept(&tab, TOKEN), kept(&all, KEPT_TOKENS[0]), kept(&all, KEPT_TOKENS[1])];
        let mut refusal = unreachable();
        for candidate in candidates.into_iter().flatten().chain([String::new()]) {
            match call::<Access>(&candidate, Method::GET, "access").await {
                Ok(access) => {
                    let keep = |storage: &Option<web_sys::Storage>, key: &str| {
                        storage.as_ref().is_some_and(|storage| storage.set_item(key, &candidate).is_ok())
                    };
                    keep(&all, KEPT_TOKENS[usize::from(!access.can_control)]);
                    keep(&tab, TOKEN);
                    // The address can now be copied without giving the token away.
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

    async fn call<T: DeserializeOwned>(self, method: Method, path: &str) -> Result<T, Invalid> {
        call(&self.token.get_value(), method, path).await
    }

    async fn post<T: DeserializeOwned>(self, path: &str, body: &impl Serialize) -> Result<T, Invalid> {
        send(request(&self.token.get_value(), Method::POST, path).json(body)).await
    }

    async fn about<T: DeserializeOwned>(self, method: Method, name: &str, rest: &str) -> Result<T, Invalid> {
        self.call(method, &format!("runs/{}{rest}", encoded(name))).await
    }

    async fn view_token(self) -> Result<String, Invalid> {
        self.call(Method::GET, "view-token").await
    }

    /// This page's address, as this browser reaches it, with the token that can only view.
    pub async fn view_link(self) -> Option<String> {
        let (place, token) = (window().location(), self.view_token().await.ok()?);
        Some(format!("{}{}#{TOKEN}={token}", place.origin().ok()?, place.pathname().ok()?))
    }

    pub async fn runs(self) -> Result<Vec<Entry>, Invalid> {
        self.call(Method::GET, "runs").await
    }

    pub async fn check(self, launch: &Launch) -> Result<Connection, Invalid> {
        self.post("check", launch).await
    }

    pub async fn inspect(self, launch: &Launch) -> Result<Inspection, Invalid> {
        self.post("inspect", launch).await
    }

    /// Its path on the runner's machine.
    pub async fn upload(self, file: &web_sys::File) -> Result<String, Invalid> {
        plan::check_data_size(file.size() as u64)?;
        let path = format!("files/{}", encoded(&file.name()));
        send(request(&self.token.get_value(), Method::POST, &path).body(file)).await
    }

    /// The new run's name.
    pub async fn start(self, launch: &Launch) -> Result<String, Invalid> {
        self.post("runs", launch).await
    }

    pub async fn cancel_start(self) -> Result<(), Invalid> {
        self.call(Method::DELETE, "starting").await
    }

    /// Packed; `None` while the run goes on.
    pub async fn snapshot(self, name: &str) -> Result<Option<String>, Invalid> {
        self.about(Method::GET, name, "").await
    }

    pub async fn page(
        self,
        name: &str,
        slo: &ChosenSlo,
        ceilings: &ChosenCeilings,
        cost: Cost,
    ) -> Result<String, Invalid> {
        let budget = encoded(&ceilings.to_string());
        let cost = encoded(&serde_json::to_string(&cost).unwrap_or_default());
        self.about(
            Method::GET,
            name,
            &format!("/page?slo={}&budget={budget}&cost={cost}", encoded(&slo.to_string())),
        )
        .await
    }

    pub async fn compare(self, asked: &Pairing) -> Result<Comparison, Invalid> {
        let packed: String = self.post("compare", asked).await?;
        Comparison::unpack(&packed)
            .ok_or_else(|| Invalid::new("the comparison cannot be read", "Reload the page"))
    }

    pub async fn comparison_page(self, asked: &Pairing) -> Result<String, Invalid> {
        self.post("compare/page", asked).await
    }

    pub async fn plan(self, name: &str) -> Result<String, Invalid> {
        self.about(Method::GET, name, "/plan").await
    }

    pub async fn stop(self, name: &str) -> Result<(), Invalid> {
        self.about(Method::POST, name, "/stop").await
    }

    pub async fn delete(self, name: &str) -> Result<(), Invalid> {
        self.about(Method::DELETE, name, "").await
    }

    /// Hands on a run's updates, from its start, until there are no more. `None` if the socket drops.
    pub async fn follow(
        self,
        name: &str,
        mut take: impl FnMut(Live, Vec<Second>),
    ) -> Option<Result<(), Invalid>> {
        let origin = window().location().origin().ok()?.replacen("http", "ws", 1);
        let token = self.view_token().await.ok()?;
        let mut socket = WebSocket::open(&format!("{origin}/ws/{}?{token}", encoded(name))).ok()?;
        loop {
            let Either::Left((Some(Ok(Message::Text(text))), _)) =
                select(socket.next(), TimeoutFuture::new(SILENCE_MS)).await
            else {
                return None;
            };
            match serde_json::from_str(&text).ok()? {
                Update::Live(live, seconds) => take(*live, seconds),
                Update::Over => return Some(Ok(())),
                Update::Unreadable(problem) => return Some(Err(problem)),
            }
        }
    }
}
