//! Finding out which model a server has.

use std::time::Duration;

use loadline_shared::log::record::{ErrorKind, Failure};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Clues, Obstacle, Server};
use crate::error::Error;

const PATIENCE: Duration = Duration::from_secs(10);
const MOST_SHOWN: usize = 20;
const NAME_IT: &str = "Check the URL, or name the model with --model";

/// Together's is a bare list, and an empty one from Ollama is null.
#[derive(Deserialize)]
#[serde(untagged)]
enum List {
    Bare(Vec<Model>),
    Wrapped {
        #[serde(deserialize_with = "Option::deserialize")]
        data: Option<Vec<Model>>,
    },
}

#[derive(Deserialize)]
struct Model {
    id: String,
    #[serde(default)]
    owned_by: Value,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl Model {
    /// As vLLM and SGLang, OpenRouter and Together, Groq and Dynamo, Mistral, and Anthropic and LiteLLM call it;
    /// or as llama.cpp does.
    fn context(&self) -> Option<u64> {
        let names =
            ["max_model_len", "context_length", "context_window", "max_context_length", "max_input_tokens"];
        let said = names
            .iter()
            .filter_map(|&name| self.rest.get(name))
            .chain(self.rest.get("meta").map(|meta| &meta["n_ctx"]));
        said.filter_map(Value::as_u64).find(|&tokens| tokens > 0)
    }
}

/// The models that the server lists, of which there is at least one.
pub async fn list(server: &Server, clues: &mut Clues) -> Result<Vec<String>, Obstacle> {
    clues.was_asked = true;
    let silence = || Failure::new(ErrorKind::Connect, format!("{} does not answer", server.route));
    let fetched = tokio::time::timeout(PATIENCE, server.get(&server.models_uri))
        .await
        .unwrap_or_else(|_| Err(silence()));
    let (head, body) = fetched.map_err(|failure| Obstacle::new(server.quote(&failure.message), &failure))?;
    let place = format!("{} on {}", server.quote(server.models_uri.path()), server.route);
    let text = String::from_utf8_lossy(&body);
    if !head.status.is_success() {
        let failure = loadline_wire::refusal(&head, &text);
        let cause = format!("cannot list the models at {place}: {}", server.quote(&failure.message));
        return Err(match failure.status {
            Some(400 | 404 | 405 | 422 | 501) => Error::could_not_measure(cause, NAME_IT).into(),
            _ => Obstacle::new(cause, &failure),
        });
    }
    clues.headers.extend(head.headers);
    let models = match serde_json::from_str(&text) {
        Ok(List::Bare(models)) => models,
        Ok(List::Wrapped { data }) => data.unwrap_or_default(),
        Err(_) => {
            let cause = format!("{place} is not a list of models: {}", server.quote(&text));
            return Err(Error::could_not_measure(cause, NAME_IT).into());
        }
    };
    let Some(Model { id, owned_by, .. }) = models.first() else {
        return Err(Obstacle::not_ready(
            format!("{place} lists no model"),
            "Load one, or name it with --model",
        ));
    };
    clues.listed = Some((id.clone(), owned_by.as_str().unwrap_or_default().into()));
    clues.contexts = models.iter().map(|model| (model.id.clone(), model.context())).collect();
    Ok(models.into_iter().map(|model| model.id).collect())
}

/// Gathers the list's clues, unless that has been tried. A server need not have a list.
pub async fn consult(server: &Server, clues: &mut Clues) {
    if !clues.was_asked {
        let _ = list(server, clues).await;
    }
}

/// The one model of a list.
pub fn the_only(server: &Server, models: &[String]) -> Result<String, Error> {
    if let [only] = models {
        return Ok(only.clone());
    }
    let names: Vec<String> = models.iter().take(MOST_SHOWN).map(|model| server.quote(model)).collect();
    let more = if models.len() > MOST_SHOWN { " and more" } else { "" };
    let cause = format!("the server has {} models: {}{more}", models.len(), names.join(", "));
    Err(Error::bad_input(cause, "Choose one with --model"))
}
