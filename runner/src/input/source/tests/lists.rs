//! Rows with a list of texts to embed, or with a query and its documents.

use loadline_wire::prompt;

use super::datasets::read;
use super::encodings_of;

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
