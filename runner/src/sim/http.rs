//! The simulated server's routes. It counts words as tokens, and always sends `max_tokens`.

use std::convert::Infallible;

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use loadline_shared::endpoint::Api;
use loadline_shared::length::Length;
use loadline_shared::workload::Turn;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Desk, MODEL_NAME};

const LARGEST_REQUEST: usize = 256 << 20;
const WORD: &str = " word";

pub fn routes(desk: Desk) -> Router {
    let models = json!({"object": "list", "data": [{"id": MODEL_NAME, "object": "model"}]});
    Router::new()
        .route("/health", get(|| async { StatusCode::OK }))
        .route("/v1/models", get(|| async { Json(models) }))
        .route("/v1/chat/completions", post(|State(desk), body| complete(Api::Chat, desk, body)))
        .route("/v1/completions", post(|State(desk), body| complete(Api::Completions, desk, body)))
        .layer(DefaultBodyLimit::max(LARGEST_REQUEST))
        .with_state(desk)
}

#[derive(Deserialize)]
struct Request {
    #[serde(default)]
    messages: Vec<Value>,
    #[serde(default)]
    prompt: Value,
    max_tokens: Option<u32>,
    max_completion_tokens: Option<u32>,
    stream: Option<bool>,
}

fn refuse(status: StatusCode, message: impl ToString) -> Response {
    (status, Json(json!({"error": {"message": message.to_string(), "code": status.as_u16()}})))
        .into_response()
}

async fn complete(api: Api, desk: Desk, body: Bytes) -> Response {
    let request: Request = match serde_json::from_slice(&body) {
        Ok(request) => request,
        Err(error) => return refuse(StatusCode::BAD_REQUEST, error),
    };
    let texts = request.messages.iter().map(|message| &message["content"]).chain([&request.prompt]);
    let input: usize = texts.filter_map(Value::as_str).map(|text| text.split_whitespace().count()).sum();
    let output = request.max_completion_tokens.or(request.max_tokens).unwrap_or(16).clamp(1, Length::MOST);
    let usage =
        json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output as usize});
    let mut generation = match desk.submit(Turn { input_tokens: input as u32, output_tokens: output }).await {
        Ok(generation) => generation,
        Err(refusal) => return refuse(StatusCode::TOO_MANY_REQUESTS, refusal),
    };
    let id = generation.id;
    let reply = move |field: &str, text: &str, usage: Option<&Value>| {
        let mut choice = json!({"index": 0, "finish_reason": usage.map(|_| "length")});
        match api {
            Api::Chat => choice[field] = json!({"role": "assistant", "content": text}),
            Api::Completions => choice["text"] = text.into(),
        }
        json!({"id": format!("sim-{id}"), "model": MODEL_NAME, "choices": [choice], "usage": usage})
    };
    if request.stream != Some(true) {
        while generation.tokens.recv().await.is_some() {}
        return Json(reply("message", &WORD.repeat(output as usize), Some(&usage))).into_response();
    }
    let token = Bytes::from(format!("data: {}\n\n", reply("delta", WORD, None)));
    let ending = Bytes::from(format!("data: {}\n\ndata: [DONE]\n\n", reply("delta", "", Some(&usage))));
    let tokens = stream::unfold(generation, async |mut generation| {
        Some((generation.tokens.recv().await?, generation))
    });
    let events = tokens.map(move |()| token.clone()).chain(stream::iter([ending])).map(Ok::<_, Infallible>);
    ([(header::CONTENT_TYPE, "text/event-stream")], Body::from_stream(events)).into_response()
}
