//! Lists a server's models, and chooses one.

use std::time::Duration;

use loadline_shared::log::record::{ErrorKind, Failure};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Server, ServerInfo, SetupError};
use crate::error::Error;

const LIST_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_MODELS_SHOWN: usize = 20;
const NAME_THE_MODEL: &str = "Check the URL, or name the model with --model";
/// The names that servers give to a model's context window.
const CONTEXT_FIELDS: [&str; 5] = [
    "max_model_len",      // vLLM, SGLang
    "context_length",     // OpenRouter, Together
    "context_window",     // Groq, Dynamo
    "max_context_length", // Mistral
    "max_input_tokens",   // Anthropic, LiteLLM
];

/// The reply of `/v1/models`. Together sends a bare list, and Ollama sends `null` for an empty one.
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
    other_fields: Map<String, Value>,
}

impl Model {
    /// The model's context window in tokens, if the server states it.
    fn context_window(&self) -> Option<u64> {
        let fields = CONTEXT_FIELDS.iter().filter_map(|&name| self.other_fields.get(name));
        let from_llama_cpp = self.other_fields.get("meta").map(|meta| &meta["n_ctx"]);
        fields.chain(from_llama_cpp).filter_map(Value::as_u64).find(|&tokens| tokens > 0)
    }
}

/// Fetches the names of the server's models, and adds what the reply shows to `server_info`. An empty list is an error.
pub async fn list(server: &Server, server_info: &mut ServerInfo) -> Result<Vec<String>, SetupError> {
    server_info.were_models_requested = true;
    let no_answer = || Failure::new(ErrorKind::Connect, format!("{} does not answer", server.route));
    let fetched = tokio::time::timeout(LIST_TIMEOUT, server.get(&server.models_uri))
        .await
        .unwrap_or_else(|_| Err(no_answer()));
    let (head, body) =
        fetched.map_err(|failure| SetupError::new(server.sanitize(&failure.message), &failure))?;
    let location = format!("{} on {}", server.sanitize(server.models_uri.path()), server.route);
    let text = String::from_utf8_lossy(&body);
    if !head.status.is_success() {
        let failure = loadline_wire::refusal(&head, &text);
        let cause = format!("cannot list the models at {location}: {}", server.sanitize(&failure.message));
        return Err(match failure.status {
            Some(400 | 404 | 405 | 422 | 501) => Error::could_not_measure(cause, NAME_THE_MODEL).into(),
            _ => SetupError::new(cause, &failure),
        });
    }
    server_info.headers.extend(head.headers);
    let models = match serde_json::from_str(&text) {
        Ok(List::Bare(models)) => models,
        Ok(List::Wrapped { data }) => data.unwrap_or_default(),
        Err(_) => {
            let cause = format!("{location} is not a list of models: {}", server.sanitize(&text));
            return Err(Error::could_not_measure(cause, NAME_THE_MODEL).into());
        }
    };
    let Some(Model { id, owned_by, .. }) = models.first() else {
        return Err(SetupError::not_ready(
            format!("{location} lists no model"),
            "Load one, or name it with --model",
        ));
    };
    server_info.first_model = Some((id.clone(), owned_by.as_str().unwrap_or_default().into()));
    server_info.context_windows =
        models.iter().map(|model| (model.id.clone(), model.context_window())).collect();
    Ok(models.into_iter().map(|model| model.id).collect())
}

/// Adds what the list of models shows to `server_info`, unless the list was already asked for. A server without a list is
/// not an error.
pub async fn inspect_once(server: &Server, server_info: &mut ServerInfo) {
    if !server_info.were_models_requested {
        let _ = list(server, server_info).await;
    }
}

/// The only model in `models`, or an error that asks the user to choose.
pub fn only_model(server: &Server, models: &[String]) -> Result<String, Error> {
    if let [only] = models {
        return Ok(only.clone());
    }
    let names: Vec<String> =
        models.iter().take(MAX_MODELS_SHOWN).map(|model| server.sanitize(model)).collect();
    let more = if models.len() > MAX_MODELS_SHOWN { " and more" } else { "" };
    let cause = format!("the server has {} models: {}{more}", models.len(), names.join(", "));
    Err(Error::bad_input(cause, "Choose one with --model"))
}
