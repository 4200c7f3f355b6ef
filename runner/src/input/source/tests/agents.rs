//! Traces of agents, in each format.

use loadline_shared::load::workload::{Dependency, Trace, TraceEntry, Trigger};
use serde_json::{Value, json};

use super::read_file;
use crate::input::source::read_trace;
use crate::input::tokenizer::Estimator;

fn read_text(name: &str, text: &str) -> Result<Trace, String> {
    let read = read_file(name, text.as_bytes(), "", |path, plan, info| {
        read_trace(path, plan, &mut Estimator::new(None), info)
    });
    read.map(|((trace, _), _)| trace)
}

fn read(rows: &[Value]) -> Result<Trace, String> {
    read_text("a.jsonl", &rows.iter().map(|row| format!("{row}\n")).collect::<String>())
}

/// Each request as its output tokens and its agent, with the turns that it waits for and the milliseconds after each.
fn outline(trace: &Trace) -> Vec<String> {
    let wait = |&Dependency { turn, trigger, delay }: &Dependency| {
        let moment = if trigger == Trigger::Start { "start" } else { "end" };
        format!(", {moment} of {turn} + {:.0}", delay.as_secs_f64() * 1e3)
    };
    let line = |entry: &TraceEntry| {
        let link = entry.link.as_ref().unwrap();
        format!(
            "{} by {}{}",
            entry.asked.output_tokens,
            link.agent,
            link.dependencies.iter().map(wait).collect::<String>()
        )
    };
    trace.entries().iter().map(line).collect()
}

const WITH_A_CHILD: [&str; 4] =
    ["1 by 0", "2 by 1, end of 0 + 500", "3 by 1, end of 1 + 1000", "4 by 0, end of 0 + 250, end of 2 + 250"];

#[test]
fn a_weka_child_starts_and_joins_alike_with_absolute_and_relative_times() {
    let request = |t: f64, out: u32| json!({"t": t, "type": "n", "in": 130, "out": out, "hash_ids": [1, 2], "api_time": 1.0});
    for (t, first) in [(1.5, 1.5), (1.5, 0.0), (4.5, 0.0)] {
        let child = json!({"t": t, "type": "subagent", "duration_ms": 3000, "requests": [request(first, 2), request(first + 2.0, 3)]});
        let session =
            json!({"id": "a", "block_size": 64, "requests": [request(0.0, 1), child, request(4.75, 4)]});
        assert_eq!(
            outline(&read_text("a.json", &format!("{session:#}")).unwrap()),
            WITH_A_CHILD,
            "{t} {first}"
        );
    }
}

#[test]
fn weka_s_block_ids_are_local_to_a_session() {
    let session = json!({"id": "a", "block_size": 64, "requests": [{"t": 0, "type": "s", "in": 64, "out": 0, "hash_ids": [1]}]});
    let trace = read(&[session.clone(), session]).unwrap();
    assert_ne!(trace.entries()[0].blocks, trace.entries()[1].blocks);
}

#[test]
fn a_dynamo_request_trace_gives_the_same_session_in_any_order() {
    let end = |agent: &str, began: u64, out: u32| {
        json!({"schema": "dynamo.request.trace.v1", "event_type": "request_end", "event_time_unix_ms": began + 1000,
               "agent_context": {"session_id": agent, "parent_session_id": (agent == "child").then_some("main")},
               "request": {"request_received_ms": began, "total_time_ms": 1000, "output_tokens": out,
                           "replay": {"trace_block_size": 64, "input_length": 100, "input_sequence_hashes": [u64::MAX, 2]}}})
    };
    let tool = json!({"schema": "dynamo.request.trace.v1", "event_type": "tool_end"});
    let rows = [
        json!({"event": end("main", 5750, 4)}),
        end("child", 2500, 2),
        tool,
        end("main", 1000, 1),
        end("child", 4500, 3),
    ];
    assert_eq!(outline(&read(&rows).unwrap()), WITH_A_CHILD);
}

#[test]
fn agentic_mooncake_rows_wait_for_those_that_they_name() {
    let row = |id: &str, agent: &str, out: u32, more: Value| {
        let mut row =
            json!({"request_id": id, "session_id": agent, "input_length": 100, "output_length": out});
        row.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        row
    };
    let first_version = [
        row("a", "main", 1, json!({"timestamp": 0.5})),
        row("d", "main", 4, json!({"wait_for": ["a", "c"], "delay": 50, "tool_wait_ms": 200})),
        row("b", "child", 2, json!({"wait_for": ["a"], "delay": 500})),
        row("c", "child", 3, json!({"wait_for": ["b"], "delay": 1000})),
    ];
    assert_eq!(outline(&read(&first_version).unwrap()), WITH_A_CHILD);
    let second_version = [
        json!({"schema": "dynamo.agentic_mooncake", "version": 2, "block_size": 64}),
        row("a", "main", 1, json!({"not_before_ms": 100})),
        row(
            "b",
            "child",
            2,
            json!({"not_before_ms": 900, "dependencies": [{"request_id": "a", "trigger": "dispatch", "delay_ms": 20}]}),
        ),
    ];
    assert_eq!(
        outline(&read(&second_version).unwrap()),
        ["1 by 0", "2 by 1, start of 0 + 20, start of 0 + 800"]
    );
}

#[test]
fn mooncake_sessions_may_give_whole_prompts_or_only_what_each_turn_adds() {
    let table = |[first, second, third]: [u32; 3]| {
        format!(
            "Session ID;Delay;input_length;output_length\na;;{first};10\na;500;{second};10\n\na;250;{third};10\n"
        )
    };
    for lengths in [[1000, 1060, 1100], [1000, 50, 30]] {
        let trace = read_text("a.csv", &table(lengths)).unwrap();
        assert_eq!(outline(&trace), ["10 by 0", "10 by 0, end of 0 + 500", "10 by 0, end of 1 + 250"]);
        assert_eq!(
            trace.whole_lengths().iter().map(|turn| turn.input_tokens).collect::<Vec<_>>(),
            [1000, 1060, 1100]
        );
    }
}

#[test]
fn a_log_with_times_and_session_ids_keeps_its_lengths_and_shares_no_text() {
    let trace =
        read_text("a.csv", "timestamp_s,session_id,input_tokens,output_tokens\n0,a,1000,9\n5,a,1000,9\n")
            .unwrap();
    assert!(trace.whole_lengths().iter().all(|turn| turn.input_tokens == 1000));
    assert!(trace.entries().iter().all(|entry| entry.blocks.is_empty()));
}

#[test]
fn a_turn_with_its_own_text_repeats_the_start_of_the_turn_before_it() {
    let first = json!({"messages": [{"role": "user", "content": "word ".repeat(800)}], "max_tokens": 1});
    let trace = read(&[json!({"session_id": "a", "turns": [first, dag_turn(1, 0, &[])]})]).unwrap();
    let repeated = trace.entries()[1].link.as_ref().unwrap().repeated_tokens;
    assert!(repeated.abs_diff(trace.entries()[0].asked.input_tokens) < 10, "{repeated}");
}

#[test]
fn an_applied_compute_row_is_a_session_of_tool_results() {
    let row = json!({"num_turns": 1, "input_prompt_length": 600, "assistant_response_length": [80], "tool_call_output_length": [20],
                     "tool_call_latency": [1.5], "final_assistant_response_length": 9});
    let trace = read(&[row]).unwrap();
    assert_eq!(outline(&trace), ["80 by 0", "9 by 0, end of 0 + 1500"]);
    assert_eq!(trace.whole_lengths()[1].input_tokens, 700);
}

fn dag_turn(max_tokens: u32, delay: u32, spawns: &[&str]) -> Value {
    json!({"messages": [{"role": "user", "content": "Go on."}], "max_tokens": max_tokens, "delay": delay, "spawns": spawns})
}

#[test]
fn a_dag_s_spawned_child_joins_at_the_next_turn() {
    let rows = [
        json!({"session_id": "child", "turns": [dag_turn(2, 500, &[]), dag_turn(3, 1000, &[])]}),
        json!({"session_id": "main", "turns": [dag_turn(1, 0, &["child"]), dag_turn(4, 250, &[])]}),
    ];
    assert_eq!(outline(&read(&rows).unwrap()), WITH_A_CHILD);
}

#[test]
fn waits_that_could_never_end_are_refused_with_their_line() {
    let row = |id: &str, waits_for: &str| json!({"request_id": id, "wait_for": [waits_for], "input_length": 9, "output_length": 9});
    let starts_itself = json!({"session_id": "b", "turns": [dag_turn(1, 0, &["b"])]});
    for (rows, cause) in [
        (vec![row("a", "b"), row("b", "a")], "circle"),
        (vec![row("a", "z")], "\"z\" is not a request"),
        (vec![json!({"session_id": "a", "turns": [], "pre_session_spawns": ["a"]})], "no turns"),
        (vec![starts_itself.clone()], "circle"),
        (vec![starts_itself, json!({"session_id": "a", "turns": [dag_turn(1, 0, &["b"])]})], "circle"),
    ] {
        let error = read(&rows).unwrap_err();
        assert!(error.contains(cause) && error.contains("line 1"), "{error}");
    }
}
