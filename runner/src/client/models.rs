//! Finding out which model a server has.

use std::time::Duration;

use loadline_shared::record::ErrorKind;
use loadline_shared::text::excerpt;
use loadline_shared::warning::remedy;
use serde::Deserialize;

use super::server::{FIRST_CONTACT, Server};
use super::{api, root_cause};
use crate::exit::{Error, Result};

const PATIENCE: Duration = Duration::from_secs(10);
const LARGEST_LIST: usize = 16 << 20;
const MOST_SHOWN: usize = 20;
const NAME_IT: &str = "Check the URL and the key in LOADLINE_API_KEY, or name the model with --model";

#[derive(Deserialize)]
struct List {
    data: Vec<Model>,
}

#[derive(Deserialize)]
struct Model {
    id: String,
}

/// The models that the server lists, of which there is at least one.
pub async fn list(server: &Server) -> Result<Vec<String>> {
    let place = format!("{}{}", server.authority, server.models_url.path());
    let (status, body) = fetch(server).await.map_err(|error| {
        let why = match error.is_timeout() {
            true => "it does not answer".into(),
            false => server.quote(&root_cause(&error.without_url())),
        };
        Error::could_not_measure(
            format!("cannot reach {}: {why}", server.authority),
            remedy(ErrorKind::Connect),
        )
    })?;
    let text = String::from_utf8_lossy(&body);
    if !status.is_success() {
        let why = server.quote(&api::refusal(status, &text).message);
        return Err(Error::could_not_measure(format!("cannot list the models at {place}: {why}"), NAME_IT));
    }
    let List { data } = serde_json::from_str(&text).map_err(|_| {
        Error::could_not_measure(format!("{place} is not a list of models: {}", server.quote(&text)), NAME_IT)
    })?;
    if data.is_empty() {
        return Err(Error::could_not_measure(
            format!("{place} lists no model"),
            "Load one, or name it with --model",
        ));
    }
    Ok(data.into_iter().map(|model| model.id).collect())
}

/// The one model that the server lists.
pub async fn discover(server: &Server) -> Result<String> {
    match &list(server).await?[..] {
        [only] => Ok(only.clone()),
        several => {
            let names: Vec<String> =
                several.iter().take(MOST_SHOWN).map(|model| excerpt(model, 200)).collect();
            let more = if several.len() > MOST_SHOWN { " and more" } else { "" };
            let cause = format!("the server has {} models: {}{more}", several.len(), names.join(", "));
            Err(Error::bad_input(cause, "Choose one with --model"))
        }
    }
}

/// It goes the way that the load will: directly, and with no redirect, which could carry off the key.
async fn fetch(server: &Server) -> reqwest::Result<(reqwest::StatusCode, Vec<u8>)> {
    let client = reqwest::Client::builder()
        .tls_backend_preconfigured((*server.tls).clone())
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(FIRST_CONTACT)
        .timeout(PATIENCE)
        .build()?;
    let mut response = client.get(server.models_url.clone()).headers(server.headers.clone()).send().await?;
    let mut body = Vec::new();
    while let Some(bytes) = response.chunk().await?.filter(|_| body.len() < LARGEST_LIST) {
        body.extend_from_slice(&bytes);
    }
    Ok((response.status(), body))
}
