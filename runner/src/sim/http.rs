//! The routes of the simulated server.

use std::convert::Infallible;

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use loadline_shared::base::units::to_ms;
use loadline_shared::load::workload::Turn;
use loadline_shared::plan::endpoint::Api;
use loadline_shared::plan::length::Length;
use loadline_wire::SimulatedReply;
use serde_json::json;

use super::request::Request;
use super::{EngineHandle, MODEL_NAME};

const MAX_REQUEST_BYTES: usize = 256 << 20;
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
    let Request { mut turn, items, mut answer, is_streamed } = match Request::read(api, &body) {
        Ok(request) => request,
        Err(error) => return refuse(StatusCode::BAD_REQUEST, error),
    };
    let is_canary = answer.is_some();
    if let Some(most) = wrong_above.filter(|_| is_canary) {
        let [running, waiting] = engine_handle.clone().count().await;
        answer.take_if(|_| running + waiting >= most);
    }
    turn.output_tokens = turn.output_tokens.clamp(1, if is_canary { CANARY_TOKENS } else { Length::MAX });
    let mut generation = match engine_handle.submit(turn).await {
        Ok(generation) => generation,
        Err(refusal) => return refuse(StatusCode::TOO_MANY_REQUESTS, refusal),
    };
    let Turn { input_tokens, output_tokens } = turn;
    let reply = SimulatedReply {
        api,
        id: generation.id,
        model: MODEL_NAME,
        input_tokens,
        output_tokens,
        items,
        answer,
    };
    // The head of the reply waits for the first token, so that it can state the queue and prefill times.
    let timing = generation.tokens.recv().await.map(|first| {
        let [queue, prefill] = [first.admitted - generation.arrived, first.at - first.admitted].map(to_ms);
        [("server-timing", format!("queue;dur={queue:.3}, prefill;dur={prefill:.3}"))]
    });
    if !is_streamed {
        while generation.tokens.recv().await.is_some() {}
        return (timing, Json(reply.whole())).into_response();
    }
    let token_events: Vec<Bytes> = reply.token_events().into_iter().map(Bytes::from).collect();
    let tokens = stream::unfold(generation, async |mut generation| {
        generation.tokens.recv().await.map(|_| ((), generation))
    });
    let (content_type, start) = reply.stream_start();
    let events = stream::iter([()])
        .chain(tokens)
        .zip(stream::iter(token_events.into_iter().cycle()))
        .map(|((), event)| event);
    let events = stream::iter((!start.is_empty()).then(|| Bytes::from(start)))
        .chain(events)
        .chain(stream::iter([Bytes::from(reply.end_events())]))
        .map(Ok::<_, Infallible>);
    ([(header::CONTENT_TYPE, content_type)], timing, Body::from_stream(events)).into_response()
}
