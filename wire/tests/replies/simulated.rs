//! The replies of the simulated server.

use loadline_shared::plan::endpoint::Api;
use loadline_wire::SimulatedReply;
use serde_json::json;

use crate::reply;

fn simulated(api: Api) -> SimulatedReply {
    SimulatedReply { api, id: 0, model: "m", input_tokens: 7, output_tokens: 2, items: 1, answer: None }
}

#[test]
fn a_whole_reply_is_read_back_in_every_api_of_text() {
    for &api in Api::ALL.iter().filter(|&&api| !api.takes_audio() && api != Api::Speech) {
        reply(api, &[&simulated(api).whole().to_string()])
            .gives(json!({"input_tokens": 7, "output_tokens": api.generates().then_some(2)}));
    }
}

#[test]
fn a_stream_is_read_back_in_every_api_that_generates() {
    for &api in Api::ALL.iter().filter(|api| api.generates()) {
        let (tokens, end) = (simulated(api).token_events(), simulated(api).end_events());
        reply(api, &[&tokens[0], &tokens[1], &end])
            .gives(json!({"input_tokens": 7, "output_tokens": 2, "chunks": 2}));
    }
}

#[test]
fn a_reply_says_what_kind_of_object_it_is() {
    for event in simulated(Api::Chat).token_events().into_iter().chain([simulated(Api::Chat).end_events()]) {
        assert!(event.contains(r#""object":"chat.completion.chunk""#));
    }
    assert_eq!(simulated(Api::Chat).whole()["object"], "chat.completion");
    assert_eq!(simulated(Api::Completions).whole()["object"], "text_completion");
}
