//! Each field of a row is either used, or reported as unused.

use loadline_shared::load::workload::ReplyLength;
use serde_json::{Value, json};

use super::datasets::{read, texts};

fn settings(name: &str, text: &str, keys: &str) -> Value {
    read(name, text, keys).unwrap().0.remove(0).remove(0).0.fields.into()
}

fn warnings(name: &str, text: &str) -> String {
    read(name, text, "").unwrap().1
}

#[test]
fn a_row_keeps_its_settings_wherever_it_has_them() {
    let expected =
        json!({"temperature": 0.25, "seed": 7, "stop": ["x"], "chat_template_kwargs": {"think": false}});
    let fields = expected.to_string();
    let inner = &fields[1..fields.len() - 1];
    for (name, text) in [
        (
            "a.jsonl",
            format!(r#"{{"model": "m", "messages": [{{"role": "user", "content": "a"}}], {inner}}}"#),
        ),
        ("a.jsonl", format!(r#"{{"payload": {{"prompt": "a", {inner}}}}}"#)),
        ("a.jsonl", format!(r#"{{"text": "a", "extra": {fields}}}"#)),
        (
            "a.csv",
            "prompt;Temperature;seed;stop;chat_template_kwargs\na;0,25;7;[\"x\"];{\"think\": false}".into(),
        ),
    ] {
        assert_eq!(settings(name, &text, ""), expected, "{text}");
    }
}

#[test]
fn a_field_with_the_name_of_a_setting_and_another_meaning_is_not_sent() {
    let row = r#"{"prompt": "a", "seed": "an article on birds"}"#;
    assert_eq!(settings("a.jsonl", row, ""), json!({}));
    assert!(warnings("a.jsonl", row).contains("the field \"seed\" is not used"));
}

#[test]
fn the_extra_fields_of_a_row_cannot_change_the_measurement() {
    let row = r#"{"prompt": "a", "extra_body": {"stream": false, "max_tokens": 3, "top_a": 1}}"#;
    let (prompt, length) = read("a.jsonl", row, "").unwrap().0.remove(0).remove(0);
    assert_eq!((json!(prompt.fields), length), (json!({"top_a": 1}), ReplyLength::Given(3)));
}

#[test]
fn a_context_is_sent_with_its_question() {
    for (row, sent) in [
        (r#"{"input": "q", "context": "c"}"#, "c\n\nq"),
        (r#"{"question": "q", "contexts": ["c", "d"]}"#, "c\n\nd\n\nq"),
        (r#"{"prompt": "q", "context": "c"}"#, "c\n\nq"),
        (r#"{"prompt": "c q", "context": "c"}"#, "c q"),
        (r#"{"input": "", "context": "c"}"#, "c"),
        (r#"{"instruction": "q", "input": "i", "context": "c"}"#, "q\n\ni\n\nc"),
    ] {
        assert_eq!(texts("a.jsonl", row, ""), [[sent]], "{row}");
    }
}

#[test]
fn a_prefix_is_the_system_prompt() {
    let (prompt, _) = read("a.csv", "prefix,prompt\nbe brief,a", "").unwrap().0.remove(0).remove(0);
    assert_eq!(
        json!(prompt.messages),
        json!([{"role": "system", "content": "be brief"}, {"role": "user", "content": "a"}])
    );
}

#[test]
fn a_count_of_completion_tokens_is_the_output_length() {
    let (_, length) = read("a.csv", "prompt,completion_tokens_count\na,7", "").unwrap().0.remove(0).remove(0);
    assert_eq!(length, ReplyLength::Given(7));
}

#[test]
fn a_function_in_any_form_is_sent_as_the_api_takes_it() {
    let schema = json!({"type": "object"});
    let bare = json!({"name": "tide", "parameters": schema});
    let forms = [
        ("chat", json!({"type": "function", "function": bare})),
        ("responses", json!({"type": "function", "name": "tide", "parameters": schema})),
        ("messages", json!({"name": "tide", "input_schema": schema})),
    ];
    let given = forms.iter().map(|(_, tool)| json!([tool]));
    for tools in given.chain([
        json!([bare]),
        bare.clone(),
        json!([bare]).to_string().into(),
        json!([bare.to_string()]),
    ]) {
        for (api, expected) in &forms {
            let row = json!({"prompt": "a", "tools": tools}).to_string();
            assert_eq!(
                settings("a.jsonl", &row, &format!("target.api = '{api}'"))["tools"],
                json!([expected]),
                "{row}"
            );
        }
    }
}

#[test]
fn a_turn_that_is_an_object_has_its_own_length() {
    let row = r#"{"max_tokens": 6, "turns": [{"role": "system", "text": "s"}, {"text": "a", "output_length": 4}, {"text": "b"}]}"#;
    assert_eq!(texts("a.jsonl", row, ""), [["s\n\na", "b"]]);
    let lengths: Vec<ReplyLength> =
        read("a.jsonl", row, "").unwrap().0[0].iter().map(|turn| turn.1).collect();
    assert_eq!(lengths, [ReplyLength::Given(4), ReplyLength::Given(6)]);
}

#[test]
fn every_unused_field_is_named_once() {
    let chat =
        r#""messages": [{"role": "system", "content": "s"}, {"role": "user", "content": "a", "weight": 0}]"#;
    for (name, text, names) in [
        ("a.csv", "prompt,priority,blank\na,high,\nb,low,".into(), &["\"priority\""][..]),
        (
            "a.jsonl",
            "{\"prompt\": \"a\"}\n{\"prompt\": \"b\", \"text\": \"c\", \"topic\": \"d\"}".into(),
            &["\"text\"", "\"topic\""],
        ),
        (
            "a.jsonl",
            format!(r#"{{{chat}, "system": "t", "model": "m", "n": 2}}"#),
            &["\"system\"", "\"model\"", "\"n\"", "\"weight\" in a message"],
        ),
        (
            "a.jsonl",
            r#"{"prompt": "a", "output_len": 1, "max_tokens": 2, "input": "i"}"#.into(),
            &["\"max_tokens\"", "\"input\""],
        ),
        (
            "a.jsonl",
            r#"{"custom_id": "1", "body": {"prompt": "a", "stream": false}}"#.into(),
            &["\"custom_id\"", "\"stream\" in the body"],
        ),
        (
            "a.jsonl",
            r#"{"turns": [{"text": "a", "delay": 5}, {"text": "b", "delay": 5}]}"#.into(),
            &["\"delay\" in a turn"],
        ),
        ("a.json", r#"{"system": "s", "data": ["a"]}"#.into(), &["\"system\" in the outer object"]),
    ] {
        let text: String = text;
        let message = warnings(name, &text);
        assert!(names.iter().all(|name| message.matches(name).count() == 1), "{message}");
        assert_eq!(message.matches('"').count(), 2 * names.len(), "{message}");
    }
}

#[test]
fn a_markdown_fence_or_a_row_of_units_is_no_prompt() {
    for (name, text) in [
        ("a.txt", "```text\na\nb\n```\n"),
        ("a.jsonl", "Here is the file:\n```json\n{\"prompt\": \"a\"}\n{\"prompt\": \"b\"}\n```\nEnjoy!"),
        ("a.md", "```csv\nprompt,max tokens\na,1\nb,2\n```"),
        ("a.csv", "prompt,max_tokens\n-,tokens\na,1\nb,2"),
        ("a.md", "| prompt | max_tokens |\n|---|--:|\n| a | 1 |\n| b | 2 |"),
    ] {
        assert_eq!(texts(name, text, ""), [["a"], ["b"]], "{text}");
    }
}

#[test]
fn a_fence_inside_a_prompt_is_kept() {
    assert_eq!(
        texts("a.csv", "id,prompt\n1,\"Fix:\n```c\nx\n```\nplease\"", ""),
        [["Fix:\n```c\nx\n```\nplease"]]
    );
}
