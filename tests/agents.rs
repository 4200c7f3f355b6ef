//! Agents: tool calls that are answered, transcripts, recorded sessions, and users who hang up.

mod replies;
mod rules;

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::support::TestDir;
use crate::support::mock::{Mock, json_reply, stream, tokens, with_model_list};

const APIS: [&str; 3] = ["chat", "responses", "messages"];

/// A server that refuses whatever `api` refuses, and otherwise calls two tools.
fn strict(api: &'static str) -> Mock {
    let replies = AtomicUsize::new(0);
    Mock::start(with_model_list(move |request| match rules::check(api, &request.body) {
        Ok(()) => replies::calling_tools(
            api,
            replies.fetch_add(1, Ordering::Relaxed),
            request.body["stream"] == true,
        ),
        Err(rule) => json_reply(400, &json!({"error": {"message": rule}})),
    }))
}

#[track_caller]
fn assert_all_succeed(dir: &TestDir, requests: usize) {
    let records = dir.records();
    assert_eq!(records.iter().find(|record| record["outcome"] != "ok"), None);
    assert_eq!(records.len(), requests);
}

/// One session of a system prompt, a task, two calls with their results and an answer, in each shape.
pub fn transcripts() -> [Value; 5] {
    let (schema, path) =
        (json!({"type": "object", "properties": {"path": {"type": "string"}}}), json!({"path": "a.rs"}));
    let function = json!({"name": "read", "description": "Reads a file.", "parameters": schema});
    let [system, task, file, answer] =
        ["Be brief.", "Find the bug.", "fn main() {}", "The function main does nothing at all."];
    let openai = |id: &str| {
        [
            json!({"role": "assistant", "content": null,
                   "tool_calls": [{"id": id, "type": "function", "function": {"name": "read", "arguments": path.to_string()}}]}),
            json!({"role": "tool", "tool_call_id": id, "content": file}),
        ]
    };
    let anthropic = |id: &str| {
        [
            json!({"role": "assistant", "content": [{"type": "thinking", "thinking": "", "signature": "old"},
                                                    {"type": "tool_use", "id": id, "name": "read", "input": path}]}),
            json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": [{"type": "text", "text": file}], "is_error": false}]}),
        ]
    };
    let items = |id: &str| {
        [
            json!({"type": "function_call", "call_id": id, "name": "read", "arguments": path.to_string()}),
            json!({"type": "function_call_output", "call_id": id, "output": file}),
        ]
    };
    let call = json!({"name": "read", "arguments": path});
    let sharegpt = |_: &str| {
        [
            json!({"from": "function_call", "value": call.to_string()}),
            json!({"from": "observation", "value": file}),
        ]
    };
    let hermes = |_: &str| {
        [
            json!({"from": "gpt", "value": format!("<tool_call>\n{call}\n</tool_call>")}),
            json!({"from": "tool", "value": format!("<tool_response>\n{file}\n</tool_response>")}),
        ]
    };
    let session = |pair: &dyn Fn(&str) -> [Value; 2], [role, content]: [&str; 2]| {
        let pairs = [pair("functions.read:0"), pair("functions.read:1")].concat();
        [vec![json!({role: "user", content: task})], pairs, vec![json!({role: "assistant", content: answer})]]
            .concat()
    };
    let (plain, from) = (["role", "content"], ["from", "value"]);
    let with_system = [vec![json!({"role": "system", "content": system})], session(&openai, plain)].concat();
    [
        json!({"messages": with_system, "tools": [{"type": "function", "function": function}]}),
        json!({"system": system, "messages": session(&anthropic, plain), "tools": [{"name": "read", "input_schema": schema}]}),
        json!({"system": system, "messages": session(&items, plain), "tools": [function]}),
        json!({"system": system, "conversations": session(&sharegpt, from), "tools": json!([function]).to_string()}),
        json!({"system": system, "conversations": session(&hermes, from)}),
    ]
}

fn message_counts(bodies: &[Value]) -> Vec<usize> {
    bodies.iter().map(|body| body["messages"].as_array().unwrap().len()).collect()
}

#[test]
fn each_api_accepts_whole_sessions_of_live_calls_and_their_results() {
    let tools =
        r#"{"tools":[{"name":"read","input_schema":{"type":"object"}}],"tool_choice":{"type":"any"}}"#;
    for (api, streaming) in APIS.into_iter().flat_map(|api| [(api, ""), (api, "--no-stream")]) {
        let (dir, mock) = (TestDir::new(), strict(api));
        let session =
            "--turns 4 --tool-tokens 7 --tool-time 20ms --prefix-tokens 30 --concurrency 1 --requests 4";
        dir.run(&format!(
            "run {} --api {api} {streaming} {session} --extra-body {tools} --no-probe --out run",
            mock.url()
        ))
        .exits(0);
        assert_all_succeed(&dir, 4);
        let last = mock.posts().pop().unwrap().body.to_string();
        assert_eq!(
            last.matches("\"live").count(),
            12,
            "three replies have two calls and two results each: {last}"
        );
        let records = dir.records();
        assert_eq!(records[1]["session"]["pause_ms"], 20.0);
        let added = records[1]["planned_input_tokens"].as_u64().unwrap()
            - records[1]["reusable_tokens"].as_u64().unwrap();
        assert_eq!(added, 14);
    }
}

#[test]
fn a_call_that_was_cut_off_goes_back_with_arguments_that_servers_take() {
    let call = json!({"function": {"name": "read", "arguments": "{\"path\": \"a."}});
    let reply = json!({"choices": [{"message": {"tool_calls": [call]}, "finish_reason": "length"}]});
    let mock = Mock::start(with_model_list(move |_| json_reply(200, &reply)));
    TestDir::new()
        .run(&format!("run {} --no-stream --turns 3 --concurrency 1 --requests 3 --no-probe", mock.url()))
        .exits(0);
    let last = mock.posts().pop().unwrap().body;
    assert_eq!((rules::check("chat", &last), message_counts(&[last])), (Ok(()), vec![5]));
}

#[test]
fn each_api_accepts_a_transcript_of_each_shape_call_by_call_and_whole() {
    for api in APIS {
        let (dir, mock) = (TestDir::new(), strict(api));
        dir.write("rows.jsonl", &transcripts().map(|row| format!("{row}\n")).concat());
        let flags = format!("--api {api} --data rows.jsonl");
        dir.run(&format!(
            "run {} {flags} --turns all --concurrency 1 --requests 15 --no-probe --out run",
            mock.url()
        ))
        .exits(0);
        assert_all_succeed(&dir, 15);
        assert!(
            mock.posts().iter().all(|request| !request.body.to_string().contains("live")),
            "the history is the recorded one"
        );
        for body in dir.bodies(&format!("{flags} --concurrency 1 --requests 3")) {
            assert_eq!(rules::check(api, &body), Ok(()));
        }
    }
}

#[test]
fn a_transcript_has_a_request_before_each_assistant_message() {
    for (row, turns) in transcripts().iter().flat_map(|row| [(row, "all"), (row, "3")]) {
        let dir = TestDir::new();
        dir.write("row.jsonl", &row.to_string());
        let bodies = dir.bodies(&format!("--data row.jsonl --turns {turns} --concurrency 1 --requests 3"));
        assert_eq!(message_counts(&bodies), [2, 4, 6], "{row}");
        assert!(
            bodies[0]["max_tokens"] == bodies[1]["max_tokens"]
                && bodies[1]["max_tokens"] != bodies[2]["max_tokens"]
        );
    }
}

#[test]
fn a_row_of_messages_is_sent_whole_unless_turns_are_asked_for() {
    let (dir, [row, ..]) = (TestDir::new(), transcripts());
    dir.write("row.jsonl", &row.to_string());
    let bodies = dir.bodies("--data row.jsonl --concurrency 1 --requests 2 --salt none");
    assert_eq!(message_counts(&bodies), [6, 6]);
    assert_eq!(bodies[0]["messages"].as_array().unwrap()[..], row["messages"].as_array().unwrap()[..6]);
}

#[test]
fn the_messages_api_marks_the_shared_prefix_and_the_end_of_each_turn() {
    let flags = "--api messages --prefix-tokens 40 --input-tokens 10 --turns 2 --concurrency 1 --requests 4";
    let bodies = TestDir::new().bodies(flags);
    let prefix = &bodies[0]["messages"][0]["content"][0];
    assert_eq!(prefix["text"].as_str().unwrap().split(' ').count(), 40);
    for body in &bodies {
        let last = body["messages"].as_array().unwrap().last().unwrap()["content"]
            .as_array()
            .unwrap()
            .last()
            .unwrap();
        assert!(
            last["cache_control"]["type"] == "ephemeral" && body["messages"][0]["content"][0] == *prefix,
            "{body}"
        );
        assert_eq!(body.to_string().matches("cache_control").count(), 2);
    }
    let unmarked = TestDir::new().bodies(&format!("{flags} --no-cache-marks"));
    assert!(unmarked.iter().all(|body| !body.to_string().contains("cache_control")));
}

#[test]
fn a_compacted_prompt_keeps_its_prefix_and_has_its_planned_length() {
    let flags = "--prefix-tokens 100 --input-tokens 50 --output-tokens 10 --tool-tokens 300 --turns 5 --context-window 1000";
    let bodies = TestDir::new().bodies(&format!("{flags} --concurrency 1 --requests 5"));
    assert_eq!(message_counts(&bodies), [1, 3, 5, 1, 3]);
    let words =
        |nth: usize| bodies[nth]["messages"][0]["content"].as_str().unwrap().split(' ').collect::<Vec<_>>();
    assert_eq!(words(3)[..100], words(0)[..100]);
    assert_eq!(words(3).len(), 100 + (50 + 3 * 10 + 2 * 300) / 8 + 300);
}

#[test]
fn a_recorded_session_starts_its_children_and_waits_for_them() {
    let request = |t: f64, tokens: u32| json!({"t": t, "type": "n", "in": tokens, "out": 1, "hash_ids": [1, 2], "api_time": 0.01});
    let child = |tokens: u32| json!({"t": 0.01, "type": "subagent", "requests": [request(0.01, tokens), request(0.02, tokens + 1)]});
    let session = json!({"id": "a", "block_size": 16, "requests": [request(0.0, 40), child(50), child(60), request(0.03, 70)]});
    let (dir, mock) = (TestDir::new(), Mock::start(with_model_list(|_| stream(&[40]))));
    dir.write("trace.json", &session.to_string());
    dir.run(&format!("run {} --trace trace.json --no-probe --out run", mock.url())).exits(0);
    assert_all_succeed(&dir, 6);
    let records = dir.records();
    let time = |tokens: u32, key: &str| {
        records.iter().find(|record| record["planned_input_tokens"] == tokens).unwrap()[key].as_f64().unwrap()
    };
    assert_eq!([time(50, "due_ms"), time(60, "due_ms")], [time(40, "ended_ms"); 2]);
    assert_eq!(time(70, "due_ms"), time(51, "ended_ms").max(time(61, "ended_ms")));
    let posts = mock.posts();
    let start = |nth: usize| {
        posts[nth].body["messages"][0]["content"].as_str().unwrap().split(' ').take(32).collect::<Vec<_>>()
    };
    assert!((1..6).all(|nth| start(nth) == start(0)));
}

#[test]
fn users_hang_up_on_a_stream_and_on_a_silent_server() {
    for (flag, chunks) in [("--cancel 100%:500ms", 1), ("--patience 50ms", 0)] {
        let (dir, mock) = (TestDir::new(), Mock::start(with_model_list(move |_| tokens(&vec![0; chunks]))));
        dir.run(&format!("run {} {flag} --concurrency 2 --requests 2 --no-probe --out run", mock.url()));
        assert_eq!(
            dir.report()["steps"][0]["requests"],
            json!({"ok": 0, "error": 0, "cancelled": 0, "abandoned": 2})
        );
    }
}

#[test]
fn an_objective_on_sessions_needs_conversations() {
    TestDir::new().run("run sim --rate 1 --slo session=1s").exits(2).prints("Add --turns");
}
