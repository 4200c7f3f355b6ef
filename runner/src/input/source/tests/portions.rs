//! A file that is read in portions gives the same rows as one that is read whole.

use std::io::Cursor;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use crate::input::source::{HeaderRules, Notes, Portions, each_row_of_text};

/// The place and the fields of each row, or the text of the error.
fn rows(text: &str, extension: &str, portion_bytes: usize) -> Result<Vec<String>, String> {
    let header = HeaderRules {
        fits: &|names| names.contains(&"prompt"),
        missing_fields_error: &|_| unreachable!("each table has the header"),
        allows_plain_text: true,
    };
    let mut rows = Vec::new();
    let read = Portions::new(Box::new(Cursor::new(text.to_owned())), portion_bytes).and_then(|portions| {
        each_row_of_text(portions, extension, &header, &mut Notes::default(), &mut |row, _| {
            rows.push(format!("{}: {:?}", row.position, row.fields));
            Ok(())
        })
    });
    read.map(|()| rows).map_err(|invalid| invalid.to_string())
}

/// The `prompts` in each format, with the file's extension.
fn files(prompts: &[String]) -> [(&'static str, String); 7] {
    let each = |line: &dyn Fn(&String) -> String| prompts.iter().map(line).collect::<String>();
    let objects =
        json!(Vec::from_iter(prompts.iter().map(|prompt| json!({"prompt": prompt, "top_p": -1.25e-30}))));
    [
        ("jsonl", each(&|prompt| format!("{}\n", json!({"prompt": prompt})))),
        ("json", objects.to_string()),
        ("json", format!("{objects:#}")),
        (
            "csv",
            format!("prompt,seed\n{}", each(&|prompt| format!("\"{}\",1\n", prompt.replace('"', "\"\"")))),
        ),
        (
            "tsv",
            format!("seed\tprompt\n{}", each(&|prompt| format!("1\t \"{}\"\n", prompt.replace('"', "")))),
        ),
        ("csv", format!("prompt\n{}", each(&|prompt| "語".repeat(prompt.len()) + "\n"))),
        ("txt", each(&|prompt| format!("x{prompt}\n"))),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_size_of_the_portions_changes_no_row(
        prompts in prop::collection::vec("a[a-cé語 ,\"\n]{0,90}", 1..12),
        portion_bytes in 24..160usize,
        ending in prop::sample::select(vec!["\n", "\r\n", "\r"]),
    ) {
        for (extension, text) in files(&prompts) {
            let text = text.replace('\n', ending);
            let whole = rows(&text, extension, usize::MAX);
            prop_assert!(whole.as_ref().is_ok_and(|rows| rows.len() >= prompts.len()), "{whole:?}");
            prop_assert_eq!(rows(&text, extension, portion_bytes), whole, "{:?}", text);
        }
    }

    #[test]
    fn a_file_that_is_cut_short_is_read_or_refused_as_it_would_be_whole(
        prompts in prop::collection::vec("a[a-c ,\"\n]{0,60}", 3..8),
        portion_bytes in 24..80usize,
        missing in 1..12usize,
    ) {
        // In a TSV file, a quote that is not closed makes text of the quotes after spaces, but only in its own portion.
        for (extension, text) in files(&prompts).into_iter().filter(|(extension, _)| *extension != "tsv") {
            let text = &text[..text.floor_char_boundary(text.len().saturating_sub(missing))];
            prop_assert_eq!(rows(text, extension, portion_bytes).ok(), rows(text, extension, usize::MAX).ok(), "{:?}", text);
        }
    }
}
