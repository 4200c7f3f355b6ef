//! An event that matches the template is not parsed, but must give the same record as if it were.

use loadline_shared::plan::endpoint::Api;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::reply;

/// What replaces the `@` of a shape: texts, other values, and bytes that change the structure around them.
const FILLINGS: [&str; 14] = [
    r#""a""#,
    r#"" word""#,
    r#""語\n\"\\""#,
    r#""""#,
    r#" "" "#,
    "null",
    "[]",
    r#"[{"thinking":"a"}]"#,
    r#""a","reasoning":"b""#,
    r#""a"},"finish_reason":"abort","x":{"y":"z""#,
    r#""a"}}],"usage":{"completion_tokens":2},"x":[{"y":{"z":"z""#,
    r#""a\""#,
    "\"\t\"",
    "",
];
const SHAPES: [&str; 6] = [
    r#""choices":[{"delta":{"content":@}}]}"#,
    r#""choices":[{"delta":{"content":"","reasoning":@}}]}"#,
    r#""choices":[{"text":@,"finish_reason":null}]}"#,
    r#""choices":[{"delta":{"content":@},"finish_reason":"stop"}]}"#,
    r#""choices":[{"delta":{"content":@}}],"usage":{"completion_tokens":3}}"#,
    r#""choices":[{"delta":{"content":@}}],"timings":{"prompt_ms":3}}"#,
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_stream_gives_the_same_record_as_one_whose_events_all_differ(
        api in select(&[Api::Chat, Api::Completions][..]),
        runs in prop::collection::vec(
            (
                select(&SHAPES[..]),
                prop::collection::vec(prop_oneof![4 => select(&FILLINGS[..3]), 1 => select(&FILLINGS[..])], 1..6),
                select(&["", "", "", "event: ping\n", "event: error\n"][..]),
            ),
            1..4,
        ),
    ) {
        let record = |id: fn(usize) -> usize| {
            let each = runs.iter().flat_map(|(shape, fillings, name)| {
                // The last event of a run may have a name.
                let name = move |nth: usize| if nth + 1 == fillings.len() { *name } else { "" };
                fillings.iter().enumerate().map(move |(nth, filling)| (name(nth), shape.replace('@', filling)))
            });
            let event = |(nth, (name, rest))| format!("{name}data: {{\"id\":{},{rest}\n\n", id(nth));
            let events: Vec<String> = each.enumerate().map(event).chain(["data: [DONE]\n\n".into()]).collect();
            let mut record = reply(api, &events.iter().map(String::as_str).collect::<Vec<_>>()).record(usize::MAX);
            // A failure's message quotes the event, whose ID differs.
            record.error.iter_mut().for_each(|failure| failure.message.clear());
            record
        };
        prop_assert_eq!(record(|_| 0), record(|nth| nth));
    }
}
