//! Rows with a list of texts to embed, or with a query and its documents.

use loadline_shared::load::workload::Workload;
use loadline_wire::prompt;
use serde_json::{Value, json};

use super::datasets::{read, texts};
use super::{encodings_of, read_file};
use crate::input::source::read_dataset;
use crate::input::tokenizer::Estimator;

const EMBEDDINGS: &str = "target.api = 'embeddings'";
const RERANK: &str = "target.api = 'rerank'";

/// The texts of each row.
fn lists(name: &str, bytes: impl AsRef<[u8]>, keys: &str) -> Result<Vec<Vec<String>>, String> {
    let rows = read(name, bytes, keys)?.0;
    Ok(rows.iter().map(|turns| prompt::each_text(&turns[0].0.messages).collect()).collect())
}

#[test]
fn every_way_to_save_a_list_of_texts_gives_the_same_texts() {
    for (name, text) in [
        ("a.jsonl", "{\"input\": [\"a, é\", \"b\"]}\n{\"input\": \"c\"}"),
        ("a.json", "[{\"Texts\": [\"a, é\", \"b\"]},\n{\"Texts\": [\"c\"]}]"),
        ("a.csv", "input\n\"['a, é', 'b']\"\n\"('c',)\"\n"),
        ("a.csv", "Our texts;\nid;Sentences\n1;\"[\"\"a, é\"\", \"\"b\"\"]\"\n;\n2;c\n"),
    ] {
        for bytes in encodings_of(text) {
            assert_eq!(lists(name, bytes, EMBEDDINGS).unwrap(), [&["a, é", "b"][..], &["c"]], "{text}");
        }
    }
}

#[test]
fn each_layout_of_a_query_and_its_documents_gives_the_same_texts() {
    for (name, text) in [
        ("a.jsonl", r#"{"query": "q", "documents": ["a", "b"]}"#),
        ("a.jsonl", r#"{"Question": "q", "docs": [{"text": "a"}, {"text": "b"}]}"#),
        ("a.jsonl", r#"{"query": "q", "positive": ["a"], "negative": ["b"]}"#),
        ("a.jsonl", r#"{"query": "q", "passages": {"passage_text": ["a", "b"], "is_selected": [1, 0]}}"#),
        ("a.jsonl", r#"{"question": "q", "context": ["a", "b"]}"#),
        ("a.jsonl", r#"{"text": ["a", "b"], "query": "q"}"#),
        ("a.csv", "Query,Doc 1,Doc 2\nq,a,b\n"),
        ("a.csv", "doc10,query,doc9\nb,q,a\n"),
        ("a.csv", "negative_1,positive_1,anchor\nb,a,q\n"),
        ("a.tsv", "anchor\tpositive\tnegative\nq\ta\tb\n"),
    ] {
        assert_eq!(lists(name, text, RERANK).unwrap(), [["q", "a", "b"]], "{text}");
    }
}

#[test]
fn lists_that_cannot_be_sent_as_they_are_get_an_error() {
    for (text, keys, cause) in [
        (r#"{"input": "[101, 7592]"}"#, EMBEDDINGS, "token ids"),
        (r#"{"input": "['a', None]"}"#, EMBEDDINGS, "looks like a list"),
        (r#"{"input": "['a' 'b']"}"#, EMBEDDINGS, "looks like a list"),
        (r#"{"documents": ["a", "b"]}"#, RERANK, "no query"),
        (r#"{"input": [101, 7592]}"#, EMBEDDINGS, "token ids"),
        (
            r#"{"input": ["a", "b"]}"#,
            "target.api = 'embeddings'\n[[class]]\ninputs = '4'",
            "Leave out --inputs",
        ),
        ("{\"query\": \"q\", \"documents\": [\"a\"]}\n{\"text\": \"b\"}", RERANK, "only some"),
    ] {
        let error = lists("a.jsonl", text, keys).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn speech_is_made_of_the_text_and_not_of_the_description_of_its_voice() {
    let row = r#"{"instruction": "Speak cheerfully", "prompt": "A calm voice", "text": "Hello"}"#;
    assert_eq!(lists("a.jsonl", row, "target.api = 'speech'").unwrap(), [["Hello"]]);
}

#[test]
fn a_bare_list_on_each_line_is_one_row() {
    for text in ["[\"a\", \"b\"]\n[ \"c\" ]\n", r#"[["a", "b"], ["c"]]"#] {
        assert_eq!(lists("a.jsonl", text, EMBEDDINGS).unwrap(), [&["a", "b"][..], &["c"]], "{text}");
        assert_eq!(texts("a.jsonl", text, ""), [&["a", "b"][..], &["c"]], "{text}");
        assert!(lists("a.jsonl", text, RERANK).unwrap_err().contains("no query"), "{text}");
    }
}

#[test]
fn a_file_that_is_one_list_of_texts_has_a_row_for_each() {
    assert_eq!(lists("a.json", "[\"a\", \"b\"]\n", EMBEDDINGS).unwrap(), [["a"], ["b"]]);
}

#[test]
fn the_longest_text_of_a_list_is_what_must_fit_the_context_window() {
    let context_tokens = |row: Value, keys: &str| {
        let keys = format!("{keys}\n[[class]]\noutput_tokens = 1");
        let read = read_file("a.jsonl", row.to_string().as_bytes(), &keys, |path, plan, workload_info| {
            let (_, outline) =
                read_dataset(path, plan, &plan.classes[0], &mut Estimator::new(None), workload_info)?;
            Ok(Workload::new(plan, vec![Some(outline)], None)?.mix.classes[0].longest)
        });
        // The one token of the reply is not a part of the text.
        read.unwrap().0 - 1
    };
    let [short, long] = [10, 100].map(|tokens| "word".repeat(tokens));
    assert_eq!(context_tokens(json!({"input": [short, long, short]}), EMBEDDINGS), 100);
    assert_eq!(context_tokens(json!({"query": short, "documents": [short, long, short]}), RERANK), 110);
    assert_eq!(context_tokens(json!({"text": long}), RERANK), 200);
}
