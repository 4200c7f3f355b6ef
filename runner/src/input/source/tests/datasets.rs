use loadline_shared::load::workload::ReplyLength;
use loadline_wire::prompt::{self, Prompt};
use proptest::prelude::*;
use serde_json::json;

use super::{encodings_of, read_file};
use crate::input::source::read_dataset;
use crate::input::tokenizer::Estimator;

const SHAREGPT: &str = r#"[{"system": "s", "conversations": [{"from": "human", "value": "a"}, {"from": "gpt", "value": "r"}, {"from": "human", "value": "b"}]}]"#;

type Turns = Vec<(Prompt, ReplyLength)>;

pub fn read(name: &str, bytes: impl AsRef<[u8]>, keys: &str) -> Result<(Vec<Turns>, String), String> {
    read_file(name, bytes.as_ref(), keys, |path, plan, workload_info| {
        let (dataset, outline) =
            read_dataset(path, plan, &plan.classes[0], &mut Estimator::new(None), workload_info)?;
        let row = |row: usize| {
            outline[row]
                .iter()
                .enumerate()
                .map(|(nth, turn)| (dataset.prompt(row, nth), turn.output))
                .collect()
        };
        Ok((0..outline.len()).map(row).collect())
    })
}

pub fn digest(name: &str, bytes: &[u8]) -> String {
    let digest = read_file(name, bytes, "", |path, plan, workload_info| {
        read_dataset(path, plan, &plan.classes[0], &mut Estimator::new(None), workload_info)?;
        Ok(workload_info.data_digests[&plan.classes[0].name].clone())
    });
    digest.unwrap().0
}

/// The text of each turn of each row.
pub fn texts(name: &str, text: &str, keys: &str) -> Vec<Vec<String>> {
    let rows = read(name, text, keys).unwrap().0;
    rows.iter().map(|turns| turns.iter().map(|turn| prompt::flattened(&turn.0.messages)).collect()).collect()
}

#[test]
fn every_way_to_save_a_table_gives_the_same_prompts_and_lengths() {
    let clean = vec![
        vec![(Prompt::of("Hé, \"you\"".into()), ReplyLength::Given(1200))],
        vec![(Prompt::of("two\nlines".into()), ReplyLength::Unknown)],
    ];
    for (name, text) in [
        ("a.csv", "prompt,output_tokens\n\"Hé, \"\"you\"\"\",1200\n\"two\nlines\",\n"),
        (
            "a.CSV",
            "Our prompts;;\n\n ID ;Output Tokens; PROMPT\n;1 200;\"Hé, \"\"you\"\"\"\n;;\n;;\"two\nlines\"",
        ),
        ("a.csv", "sep=,\nmax_tokens, text\n\"1,200\", \"Hé, \"\"you\"\"\" \n \n, \"two\nlines\"\n"),
        ("a.txt", "prompt\toutput_len\nHé, \"you\"\t1.2e3\n\"two\nlines\"\n"),
        (
            "a.jsonl",
            "\n{\"Prompt\": \"Hé, \\\"you\\\"\", \"max_tokens\": \"1200.0\"}\n\n{\"text\": \"two\\nlines\", \"max_tokens\": null}",
        ),
        (
            "a",
            "{\"data\": [\n{\"prompt\": \"Hé, \\\"you\\\"\",\n \"output_length\": 1200},\n\"two\\nlines\"]}\n",
        ),
    ] {
        for bytes in encodings_of(text) {
            assert_eq!(read(name, bytes, ""), Ok((clean.clone(), String::new())), "{text}");
        }
    }
}

#[test]
fn plain_text_and_a_single_column_keep_their_commas_and_quotes() {
    let lines = "[1] Read this, text, please\n\n\"Go\" he said, twice \n";
    for (name, text) in [("a.txt", lines.into()), ("a.csv", format!("Prompt\n{lines}"))] {
        assert_eq!(texts(name, &text, "").concat(), ["[1] Read this, text, please", "\"Go\" he said, twice"]);
    }
}

#[test]
fn each_shape_gives_its_turns() {
    let chat = r#"{"messages": [{"role": "system", "content": "s"}, {"role": "user", "content": "a"},
        {"role": "assistant", "content": "r"}, {"role": "user", "content": "b"}, {"role": "assistant", "content": "q"}]}"#;

    for (text, keys, turns) in [
        (chat, "", vec!["s\n\nar\n\nb"]),
        (chat, "[[class]]\nturns = 9", vec!["s\n\na", "b"]),
        (SHAREGPT, "", vec!["s\n\na", "b"]),
        (r#"[{"instruction": "a", "input": "b", "output": "r", "text": "all of it"}]"#, "", vec!["a\n\nb"]),
        (r#"{"conversation": "c-17", "turns": 3, "prompt": "a"}"#, "", vec!["a"]),
        (r#"{"turns": ["a", "b"]}"#, "", vec!["a", "b"]),
        (r#"[{"role": "user", "content": "a"}]"#, "", vec!["a"]),
        (r#"{"prompt": "no", "The Question": "a"}"#, "[[class]]\nprompt_field = 'the_question'", vec!["a"]),
    ] {
        assert_eq!(texts("a.json", text, keys), [turns], "{text}");
    }
}

#[test]
fn a_recorded_reply_gives_the_output_length() {
    assert_eq!(read("a.json", SHAREGPT, "").unwrap().0[0][0].1, ReplyLength::Recorded(1));
}

/// A row of a batch file with an image and a tool call, and the messages in that row.
fn batch_row() -> (String, serde_json::Value) {
    let messages = json!([
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,x"}}]},
        {"role": "assistant", "content": null, "tool_calls": [{"id": "1"}]},
        {"role": "tool", "content": "7", "tool_call_id": "1"},
    ]);
    let body = json!({"model": "m", "stream": false, "max_tokens": 9, "tools": [{"type": "function"}], "top_p": 0.5, "messages": messages});
    (json!({"custom_id": "1", "method": "POST", "body": body}).to_string(), messages)
}

#[test]
fn a_batch_file_passes_its_tools_images_and_settings_through() {
    let (row, messages) = batch_row();
    let (prompt, length) = read("a.jsonl", &row, "").unwrap().0.remove(0).remove(0);
    assert_eq!((json!(prompt.messages), length), (messages, ReplyLength::Given(9)));
    assert_eq!(json!(prompt.fields), json!({"tools": [{"type": "function"}], "top_p": 0.5}));
}

/// The messages of a transcript in which two calls have the same id.
fn transcript() -> serde_json::Value {
    let call = json!({"role": "assistant", "tool_calls": [{"id": "call_0", "function": {"name": "ls", "arguments": "{}"}}]});
    let result = json!({"role": "tool", "tool_call_id": "call_0", "content": "7"});
    json!([{"role": "user", "content": "Go."}, call, result, call, result, {"role": "assistant", "content": "Done."}])
}

#[test]
fn a_transcript_is_one_request_unless_turns_are_asked_for() {
    for name in ["messages", "conversations"] {
        let row = json!({name: transcript()}).to_string();
        for (keys, added) in
            [("", &[5][..]), ("[load]\nbatch_size = 1", &[5]), ("[[class]]\nturns = 'all'", &[1, 2, 2])]
        {
            let turns = read("a.jsonl", &row, keys).unwrap().0.remove(0);
            assert_eq!(
                turns.iter().map(|(prompt, _)| prompt.messages.len()).collect::<Vec<_>>(),
                added,
                "{name} {keys}"
            );
        }
    }
}

#[test]
fn a_row_may_be_a_request_of_the_responses_api() {
    let row = json!({"instructions": "Be brief.", "input": [{"role": "user", "content": "Go."}]});
    let (prompt, _) = read("a.jsonl", row.to_string(), "").unwrap().0.remove(0).remove(0);
    assert_eq!(
        json!(prompt.messages),
        json!([{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Go."}])
    );
}

#[test]
fn a_call_whose_id_was_used_before_gets_a_new_one() {
    let (prompt, _) =
        read("a.jsonl", json!({"messages": transcript()}).to_string(), "").unwrap().0.remove(0).remove(0);
    let [first, second] = [1, 3].map(|nth| &prompt.messages[nth]["tool_calls"][0]["id"]);
    assert_ne!(first, second);
    assert_eq!([2, 4].map(|nth| &prompt.messages[nth]["tool_call_id"]), [first, second]);
}

#[test]
fn the_completions_api_refuses_a_row_with_images_or_tools() {
    let (row, _) = batch_row();
    assert!(read("a.jsonl", &row, "target.api = 'completions'").unwrap_err().contains("images or tools"));
}

#[test]
fn what_is_left_out_or_changed_gives_a_warning() {
    let sorted: String = (1..=600).map(|length| "word ".repeat(length) + "\n").collect();
    for (name, text, expected) in [
        (
            "a.csv",
            "id,prompt\n1,a\n2,\n3, \n",
            "a row without a prompt is left out (2 times, first at line 3)",
        ),
        ("a.csv", "prompt\na\nprompt\nb", "a repeated header row is left out (at line 3)"),
        (
            "a.json",
            r#"[{"conversations": [{"from": "gpt", "value": "r"}, {"from": "human", "value": "a"}]}]"#,
            "follows no prompt is left out (at line 1, item 1)",
        ),
        ("a.csv", "```\nprompt\na\n```\nEnjoy!", "text outside the Markdown fence is not read (at line 5)"),
        ("a.txt", &sorted, "--shuffle"),
    ] {
        let warnings = read(name, text, "").unwrap().1;
        assert!(warnings.contains(expected), "{warnings}");
    }
}

#[test]
fn each_mistake_is_named_with_its_line() {
    let deep = format!("{{\"prompt\": \"a\", \"b\": {}{}}}", "[".repeat(100_000), "]".repeat(100_000));
    let huge = "a".repeat((32 << 20) + 1);
    let cases: [(&str, &[u8], &str); _] = [
        ("a.jsonl", b"{\"prompt\": \"a\"}\r\r{\"question\": \"b\"}", "line 3: no prompt found"),
        ("a.csv", b"id,question,kind\n1,Why?,text\n2,How?,image", "line 1: no prompt found"),
        ("a.csv", b"Title\nid,question\n1,b", "Try setting --prompt-field to question"),
        ("a.jsonl", b"{\"prompt\": \"a\"\n{\"prompt\": \"b\"}", "line 1: it is not valid JSON"),
        ("a.txt", b"{\"prompt\": \"a\",}\n{\"prompt\": \"b\"}", "line 1: it is not valid JSON"),
        ("a.jsonl", b"```json\n{}", "line 1: \"```json\" is not JSON"),
        ("a.jsonl", b"\n```json\n\"a\"\n{\n```", "line 4: it is not valid JSON"),
        ("a.csv", b"prompt,id\na,1\nb, c,2", "line 3: the row has 3 cells"),
        ("a.csv", b"prompt,id\n\"a,1\nb,2\n", "line 2: a quote opens a cell"),
        ("a.csv", b"prompt,id\n\"a\" b,1\n", "line 2: a quote opens a cell"),
        ("a.csv", b"prompt;max_tokens\na;1.000", "line 2: max_tokens: \"1.000\" may be 1 or 1000"),
        ("a.csv", b"prompt,max_tokens\na,1.5", "not a number of tokens"),
        ("a.csv", b"prompt,max_tokens\na,0", "the output length is 0"),
        ("a.csv", b"prompt,max_tokens\na,5\nTotal,5\n", "line 3: the last row looks like a row of totals"),
        ("a.csv", b"prompt,Prompt\na,b", "two fields are named"),
        ("a.txt", b"a\ncaf\xe9", "line 2: it is not Unicode text"),
        ("a.txt", b"a\0b\0", "line 1: it is not Unicode text"),
        ("a.txt", b" \n", "it is empty"),
        ("a.csv", b"prompt\n", "no row with a prompt"),
        ("a.jsonl", br#"{"messages": [{"role": "alien", "content": "a"}]}"#, "\"alien\" is not a role"),
        ("a.jsonl", deep.as_bytes(), "nested over 127 levels"),
        ("a.txt", huge.as_bytes(), "line 1: the row is over 32 MiB"),
    ];
    for (name, bytes, expected) in cases {
        let error = read(name, bytes, "").unwrap_err();
        assert!(error.contains(name) && error.contains(expected), "{error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn whatever_a_csv_writer_saves_is_read_back(prompts in prop::collection::vec("x[a\",;\t\n é]{0,12}x", 1..6), separator in prop::sample::select(&b",;\t"[..])) {
        let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
        writer.write_record(["id", "prompt"]).unwrap();
        prompts.iter().for_each(|prompt| writer.write_record(["1", prompt]).unwrap());
        prop_assert_eq!(texts("a.csv", str::from_utf8(&writer.into_inner().unwrap()).unwrap(), "").concat(), prompts);
    }

    #[test]
    fn no_text_gives_a_panic_or_an_empty_dataset(text in "(prompt|messages|\"|,|\t|\r|\n|\\[|\\]|\\{|\\}|:| |é|1){0,24}", name in "a\\.(csv|json|txt)") {
        prop_assert!(read(&name, text, "").map_or(true, |(rows, _)| !rows.is_empty()));
    }
}
