//! Embeddings and reranking, whose replies have an item for each text.

use loadline_shared::plan::endpoint::Api::{self, Embeddings, Rerank};
use serde_json::{Value, json};

use crate::{Case, data, reply};

/// The reply `body` to a `request` that had so many `items`.
fn answer(api: Api, items: u32, request: Value, body: &Value) -> Case {
    Case { items: Some(items), ..reply(api, &[&body.to_string()]).answering(request) }
}

fn embedding(vector: Value) -> Case {
    let usage = json!({"prompt_tokens": 7, "completion_tokens": 7, "total_tokens": 7});
    reply(Embeddings, &[&json!({"data": [{"embedding": vector}], "usage": usage}).to_string()])
}

#[test]
fn an_embedding_has_no_output_tokens() {
    for vector in [json!([0.5, -1]), json!("AAAAPw==")] {
        embedding(vector).gives(json!({"input_tokens": 7, "output_tokens": null, "ttft_ms": null}));
    }
}

#[test]
fn an_embedding_needs_a_vector_of_numbers() {
    embedding(json!([0.5, null])).fails("malformed", "not numbers");
    embedding(json!([])).fails("empty", "no output");
}

#[test]
fn an_error_in_place_of_an_embedding_is_a_failure() {
    reply(Embeddings, &[r#"{"message":"too long","code":413}"#]).fails("stream", "too long");
}

#[test]
fn a_streamed_embedding_is_malformed() {
    reply(Embeddings, &[&data(json!({"choices": []}))]).fails("malformed", "stream");
}

#[test]
fn a_vector_in_base64_is_checked_for_nan() {
    embedding(json!("AADAfw==")).fails("malformed", "not numbers");
}

#[test]
fn a_nan_that_is_not_json_is_a_failure() {
    reply(Embeddings, &[r#"{"data":[{"embedding":[0.5,NaN]}]}"#]).gives(json!({"error": "malformed"}));
    reply(Rerank, &[r#"{"results":[{"relevance_score":NaN}]}"#]).gives(json!({"error": "malformed"}));
}

#[test]
fn there_must_be_a_vector_for_each_text() {
    let vectors = |count: usize| json!({"data": vec![json!({"embedding": [1.0]}); count]});
    answer(Embeddings, 3, json!({}), &vectors(3)).gives(json!({"outcome": "ok"}));
    answer(Embeddings, 3, json!({}), &vectors(2)).fails("malformed", "2 results for 3 texts");
    answer(Embeddings, 3, json!({}), &vectors(4)).fails("malformed", "4 results for 3 texts");
}

#[test]
fn each_servers_shape_of_scores_is_read() {
    let scored = |key: &str| json!([{"index": 1, key: 0.9}, {"index": 0, key: -2}]);
    let results = scored("relevance_score");
    let jina = json!({"results": results, "usage": {"total_tokens": 12}});
    let cohere = json!({"results": results, "meta": {"tokens": {"input_tokens": 12}, "billed_units": {"search_units": 1}}});
    for body in [jina, cohere] {
        answer(Rerank, 2, json!({}), &body).gives(json!({"input_tokens": 12, "output_tokens": null}));
    }
    answer(Rerank, 2, json!({}), &scored("score"))
        .with_header("x-compute-tokens", "12")
        .gives(json!({"input_tokens": 12}));
}

#[test]
fn a_document_needs_a_score() {
    for item in [json!({"index": 0}), json!({"relevance_score": null}), json!({"score": "high"})] {
        answer(Rerank, 1, json!({}), &json!({"results": [item]})).fails("malformed", "not a number");
    }
}

#[test]
fn fewer_scores_than_documents_are_right_only_if_the_request_asked_for_the_best_few() {
    let two = json!({"results": [{"relevance_score": 1}, {"relevance_score": 0}]});
    answer(Rerank, 5, json!({"top_n": 2}), &two).gives(json!({"outcome": "ok"}));
    answer(Rerank, 5, json!({"top_n": 3}), &two).fails("malformed", "2 results");
    answer(Rerank, 5, json!({}), &two).fails("malformed", "2 results");
}
