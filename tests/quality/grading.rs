//! Datasets with answers, and requests with schemas.

use serde_json::{Value, json};

use super::answering;
use crate::support::TestDir;
use crate::support::mock::{Mock, json_reply, with_model_list};

const GSM8K: &str = r#"{"question": "What is 40 + 32?", "answer": "Add them: 40 + 32 = <<40+32=72>>72\n#### 72"}
{"question": "What is 600 * 2?", "answer": "Double it.\n#### 1,200"}"#;
const MMLU: &str = r#"{"question": "Which barks?", "choices": ["a cat", "a dog"], "answer": 1}
{"question": "Which purrs?", "choices": ["a cat", "a dog"], "answer": 0}"#;

/// The counts of graded, correct and cut replies in a run of two requests.
fn grades(dir: &TestDir, mock: &Mock, flags: &str) -> [Value; 3] {
    let report =
        dir.run(&format!("run {} --concurrency 1 --requests 2 --json {flags}", mock.url())).exits(0).json();
    ["graded", "correct", "out_of_tokens"].map(|key| report["steps"][0]["quality"][key].clone())
}

#[test]
fn a_file_like_gsm8k_is_graded_by_its_numbers_and_its_replies_end_by_themselves() {
    let (dir, mock) = (TestDir::new(), answering(0, |_| "First 3, and so she has 1200 in all.".into()));
    dir.write("sums.jsonl", GSM8K);
    assert_eq!(grades(&dir, &mock, "--data sums.jsonl --expect-field answer"), [2, 1, 0]);
    assert!(
        mock.posts()
            .iter()
            .all(|request| request.body["max_tokens"] == 512 && request.body["ignore_eos"].is_null())
    );
}

#[test]
fn a_file_like_mmlu_gives_the_same_requests_and_grades_in_any_layout() {
    let (dir, mock) = (TestDir::new(), answering(0, |_| "B".into()));
    let files = [
        ("a.jsonl", MMLU),
        ("b.csv", "Question;A;B;Answer\nWhich barks?;a cat;a dog;b\n\nWhich purrs?;a cat;a dog;A\n"),
        (
            "c.json",
            r#"[{"question": "Which barks?", "options": ["a cat", "a dog"], "answer": "a dog"}, {"question": "Which purrs?", "options": ["a cat", "a dog"], "answer": "(A)"}]"#,
        ),
    ];
    for (name, text) in files {
        dir.write(name, text);
        assert_eq!(
            grades(&dir, &mock, &format!("--data {name} --grader choice --salt none")),
            [2, 1, 0],
            "{name}"
        );
        let wanted =
            "Which purrs?\n\nA. a cat\nB. a dog\n\nReply with the letter of the right choice.\nAnswer:";
        let mut last_two = mock.posts().into_iter().rev().take(2);
        assert!(last_two.any(|request| request.body["messages"][0]["content"] == wanted), "{name}");
    }
}

#[test]
fn a_blank_choice_keeps_the_letters_of_the_others() {
    let (dir, mock) = (TestDir::new(), answering(0, |_| "C".into()));
    dir.write("a.csv", "question,A,B,C,D,answer\nWhich?,x,,y,,C\n");
    assert_eq!(grades(&dir, &mock, "--data a.csv --grader choice --salt none"), [2, 2, 0]);
    let asked = mock.posts().pop().unwrap().body["messages"][0]["content"].to_string();
    assert!(asked.contains(r"A. x\nC. y\n\n"), "{asked}");
}

#[test]
fn a_number_that_is_both_an_index_and_a_choice_is_read_like_the_other_rows() {
    let (dir, mock) = (TestDir::new(), answering(0, |_| "B".into()));
    let with_row = |row: &str| dir.write("a.csv", &format!("question,A,B,C,answer\n1 + 1?,1,2,3,2\n{row}"));
    with_row("Which barks?,cat,dog,cow,dog");
    assert_eq!(grades(&dir, &mock, "--data a.csv --grader choice"), [2, 2, 0]);
    with_row("Which barks?,cat,dog,cow,1");
    assert_eq!(grades(&dir, &mock, "--data a.csv --grader choice"), [2, 1, 0]);
    with_row("");
    dir.run("run sim --rate 1 --data a.csv --grader choice").exits(2).prints("line 2").prints("letter");
}

#[test]
fn the_json_grader_uses_a_rows_answer_if_it_is_json() {
    let (dir, mock) = (TestDir::new(), answering(0, |_| r#"{"a": 1}"#.into()));
    dir.write("a.jsonl", "{\"question\": \"A?\", \"answer\": {\"a\": 2}}\n{\"question\": \"B?\"}");
    assert_eq!(grades(&dir, &mock, "--data a.jsonl --grader json"), [2, 1, 0]);
}

#[test]
fn an_answer_that_its_grader_cannot_read_is_refused_with_its_line() {
    let dir = TestDir::new();
    dir.write("a.jsonl", r#"{"question": "Why?", "answer": "(because"}"#);
    for (grader, cause) in
        [("number", "a number"), ("regex", "a regular expression"), ("choice", "one of the choices")]
    {
        dir.run(&format!("run sim --rate 1 --data a.jsonl --grader {grader}"))
            .exits(2)
            .prints("line 1")
            .prints(cause);
    }
    dir.run("run sim --rate 1 --data a.jsonl --expect-field label").exits(2).prints("--expect-field");
}

#[test]
fn an_objective_on_correct_replies_is_refused_if_nothing_can_be_graded() {
    TestDir::new().run("run sim --rate 1 --slo correct=90%").exits(2).prints("--canaries");
}

/// A server whose every reply is this message, and ends for this reason.
fn replying(message: Value, reason: &'static str) -> Mock {
    Mock::start(with_model_list(move |_| {
        json_reply(200, &json!({"choices": [{"message": message, "finish_reason": reason}]}))
    }))
}

#[test]
fn a_reply_is_checked_against_its_response_format() {
    let schema = json!({"$defs": {"n": {"type": "integer"}}, "properties": {"age": {"$ref": "#/$defs/n"}}, "required": ["age"]});
    let flags = format!(
        "--extra-body {}",
        json!({"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}})
    );
    let cases = [
        (r#"{"age": 7}"#, "stop", [2, 2, 0]),
        (r#"{"age": "seven"}"#, "stop", [2, 0, 0]),
        ("She is seven.", "stop", [2, 0, 0]),
        (r#"{"age": "#, "length", [0, 0, 2]),
        ("{{{{{{{{", "length", [2, 0, 0]),
    ];
    for (text, reason, wanted) in cases {
        assert_eq!(
            grades(&TestDir::new(), &replying(json!({"content": text}), reason), &flags),
            wanted,
            "{text}"
        );
    }
}

#[test]
fn a_tool_call_is_checked_against_its_tool() {
    let tools =
        json!([{"type": "function", "function": {"name": "weather", "parameters": {"required": ["city"]}}}]);
    let call = |name: &str, arguments: &str| json!({"tool_calls": [{"function": {"name": name, "arguments": arguments}}]});
    let cases = [
        (call("weather", r#"{"city": "Oslo"}"#), "auto", [2, 2, 0]),
        (call("weather", "{}"), "auto", [2, 0, 0]),
        (call("time", r#"{"city": "Oslo"}"#), "auto", [2, 0, 0]),
        (json!({"content": "It rains."}), "auto", [0, 0, 0]),
        (json!({"content": "It rains."}), "required", [2, 0, 0]),
    ];
    for (message, choice, wanted) in cases {
        let flags = format!("--extra-body {}", json!({"tools": tools, "tool_choice": choice}));
        assert_eq!(grades(&TestDir::new(), &replying(message.clone(), "stop"), &flags), wanted, "{message}");
    }
}

#[test]
fn a_schema_cannot_make_loadline_read_a_file() {
    let dir = TestDir::new();
    dir.write("nothing.json", "false");
    let schema = json!({"$ref": url::Url::from_file_path(dir.path("nothing.json")).unwrap().as_str()});
    let flags = format!(
        "--extra-body {}",
        json!({"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}})
    );
    assert_eq!(grades(&dir, &replying(json!({"content": "{}"}), "stop"), &flags), [2, 2, 0]);
}
