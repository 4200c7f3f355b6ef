//! The routes of the simulated server. It counts each word as a token, and generates `max_tokens` for every request
//! but a canary, which it answers.

use std::convert::Infallible;

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use loadline_shared::base::units::to_ms;
use loadline_shared::load::workload::{Codes, Turn};
use loadline_shared::plan::endpoint::Api;
use loadline_shared::plan::length::Length;
use loadline_wire::{SimulatedReply, prompt};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{EngineHandle, MODEL_NAME};

const MAX_REQUEST_BYTES: usize = 256 << 20;
const DEFAULT_MAX_TOKENS: u32 = 16;
/// The length of the reply to a canary.
const CANARY_TOKENS: u32 = 12;

/// With more than `wrong_above` requests in flight, the server does not find a canary's code.
pub fn routes(engine_handle: EngineHandle, wrong_above: Option<usize>) -> Router {
    let models = json!({"object": "list", "data": [{"id": MODEL_NAME, "object": "model", "max_model_len": Length::MAX}]});
    let router = Router::new()
        .route("/health", get(|| async { StatusCode::OK }))
        .route("/metrics", get(metrics))
        .route("/v1/models", get(|| async { Json(models) }));
    let add = |router: Router<EngineHandle>, &api: &Api| {
        router.route(
            &format!("/v1{}", api.route()),
            post(move |State(engine_handle), body| complete(api, wrong_above, engine_handle, body)),
        )
    };
    Api::ALL
        .iter()
        .fold(router, add)
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
        .with_state(engine_handle)
}

/// The engine's queue lengths, under vLLM's metric names.
async fn metrics(State(engine_handle): State<EngineHandle>) -> String {
    let [running, waiting] = engine_handle.count().await;
    format!("vllm:num_requests_running {running}\nvllm:num_requests_waiting {waiting}\n")
}

/// The fields of a request that the simulator reads, in any API.
#[derive(Deserialize)]
struct Request {
    #[serde(default)]
    messages: Vec<Value>,
    #[serde(default, alias = "input")]
    prompt: Value,
    #[serde(default)]
    system: Value,
    #[serde(default)]
    tools: Value,
    max_tokens: Option<u32>,
    #[serde(alias = "max_output_tokens")]
    max_completion_tokens: Option<u32>,
    stream: Option<bool>,
}

/// Tools, calls and results are JSON with few spaces, so they are counted by their bytes and not by their words.
const BYTES_IN_TOOL_TOKEN: usize = 4;

impl Request {
    /// The length of the tools, and of the calls and results that are not the plain content of a message.
    fn tool_bytes(&self) -> usize {
        let messages = self.messages.iter().chain(prompt::items(&self.prompt));
        let parts = messages.flat_map(|message| {
            [message]
                .into_iter()
                .chain(prompt::items(&message["content"]))
                .chain(prompt::items(&message["tool_calls"]))
        });
        let kinds = ["function", "function_call", "function_call_output", "tool_use", "tool_result"];
        let of_tools = parts.filter(|part| kinds.iter().any(|&kind| part["type"] == kind));
        of_tools.chain(prompt::items(&self.tools)).map(|part| part.to_string().len()).sum()
    }
}

fn refuse(status: StatusCode, message: impl ToString) -> Response {
    (status, Json(json!({"error": {"message": message.to_string(), "code": status.as_u16()}})))
        .into_response()
}

/// Submits a request to the engine, and returns its reply whole or as a stream.
async fn complete(
    api: Api,
    wrong_above: Option<usize>,
    engine_handle: EngineHandle,
    body: Bytes,
) -> Response {
    let request: Request = match serde_json::from_slice(&body) {
        Ok(request) => request,
        Err(error) => return refuse(StatusCode::BAD_REQUEST, error),
    };
    // The Responses API has its messages in `input`, where the other APIs have a prompt.
    let messages = request.messages.iter().chain(request.prompt.as_array().into_iter().flatten());
    let contents = messages.map(|message| &message["content"]).chain([&request.prompt, &request.system]);
    let texts: Vec<&str> = contents.flat_map(prompt::texts).collect();
    let words: usize = texts.iter().map(|text| text.split_whitespace().count()).sum();
    let input = words + request.tool_bytes() / BYTES_IN_TOOL_TOKEN;
    let mut answer = texts.iter().find_map(|text| Codes::introduced_in(text)).map(String::from);
    let is_canary = answer.is_some();
    if let Some(most) = wrong_above.filter(|_| is_canary) {
        let [running, waiting] = engine_handle.clone().count().await;
        answer.take_if(|_| running + waiting >= most);
    }
    let output = request
        .max_completion_tokens
        .or(request.max_tokens)
        .unwrap_or(DEFAULT_MAX_TOKENS)
        .clamp(1, if is_canary { CANARY_TOKENS } else { Length::MAX });
    let turn = Turn { input_tokens: input as u32, output_tokens: if api.generates() { output } else { 1 } };
    let mut generation = match engine_handle.submit(turn).await {
        Ok(generation) => generation,
        Err(refusal) => return refuse(StatusCode::TOO_MANY_REQUESTS, refusal),
    };
    let Turn { input_tokens, output_tokens } = turn;
    let reply =
        SimulatedReply { api, id: generation.id, model: MODEL_NAME, input_tokens, output_tokens, answer };
    // The head of the reply waits for the first token, so that it can state the queue and prefill times.
    let timing = generation.tokens.recv().await.map(|first| {
        let [queue, prefill] = [first.admitted - generation.arrived, first.at - first.admitted].map(to_ms);
        [("server-timing", format!("queue;dur={queue:.3}, prefill;dur={prefill:.3}"))]
    });
    if request.stream != Some(true) || !api.generates() {
        while generation.tokens.recv().await.is_some() {}
        return (timing, Json(reply.whole())).into_response();
    }
    let token_events: Vec<Bytes> = reply.token_events().into_iter().map(Bytes::from).collect();
    let tokens = stream::unfold(generation, async |mut generation| {
        generation.tokens.recv().await.map(|_| ((), generation))
    });
    let events = stream::iter([()])
        .chain(tokens)
        .zip(stream::iter(token_events.into_iter().cycle()))
        .map(|((), event)| event)
        .chain(stream::iter([Bytes::from(reply.end_events())]))
        .map(Ok::<_, Infallible>);
    ([(header::CONTENT_TYPE, "text/event-stream")], timing, Body::from_stream(events)).into_response()
}
