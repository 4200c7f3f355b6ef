use loadline_shared::base::units::to_ms;
use loadline_shared::load::workload::TraceEntry;

use super::{encodings_of, read_file};
use crate::input::source::read_trace;
use crate::input::tokenizer::Estimator;

pub fn read(name: &str, bytes: impl AsRef<[u8]>, keys: &str) -> Result<(Vec<TraceEntry>, String), String> {
    read_file(name, bytes.as_ref(), keys, |path, plan, workload_info| {
        Ok(read_trace(path, plan, &mut Estimator::new(None), workload_info)?.0.entries().to_vec())
    })
}

pub fn milliseconds(entries: &[TraceEntry]) -> Vec<f64> {
    entries.iter().map(|entry| to_ms(entry.at).round()).collect()
}

fn mooncake_at(times: &[&str]) -> String {
    let row = |time| {
        format!("{{\"timestamp\": {time}, \"input_length\": 9, \"output_length\": 1, \"hash_ids\": [1]}}\n")
    };
    times.iter().map(row).collect()
}

fn azure(times: &[&str]) -> String {
    let rows: String = times.iter().map(|time| format!("{time};100;7\n")).collect();
    format!("TIMESTAMP;ContextTokens;GeneratedTokens\n{rows}")
}

#[test]
fn every_format_and_spelling_gives_the_same_requests() {
    let dates = [
        ["2023-11-30 23:59:59.9799600", "2023-12-01 00:00:01.2299600"],
        ["2023-11-30T23:59:59Z", "2023-12-01T01:00:00.25+01:00"],
        ["30.11.2023 23:59:59,5", "01.12.2023 00:00:00,75"],
        ["11/30/23 11:59:59 PM", "12/1/23 12:00:00.25 AM"],
        ["2023/11/30 23:59:59", "2023/12/01 0:00:00.25"],
        ["Thu, 30 Nov 2023 23:59:59 GMT", "Fri, 1 Dec 2023 00:00:00.25 GMT"],
        ["Nov 30, 2023 23:59:59 UTC", "December 1, 2023 00:00:00.25 UTC"],
        ["01/02/2024 10:00:00", "01/02/2024 10:00:01.25"],
    ];
    let others = [
        ("a.csv", "Trace\nTimestamp,Request tokens,Response tokens\n5,100,7\n,,\n6.25,100,7"),
        ("a.csv", "```csv\ntimestamp_s,input_tokens,output_tokens\n0,100,7\n1.25,100,7\n```"),
        ("a.csv", "time [ms],input_tokens,output_tokens\n0,100,7\n1250,100,7"),
        ("a.csv", "timestamp,input_length,output_length\n1700000000,100,7\n1700000001.25,100,7"),
        ("a.csv", "timestamp,input_tokens,output_tokens\n1700000000000,100,7\n1700000001250,100,7"),
        ("a.csv", "chat_id,parent_chat_id,timestamp,input_length,output_length\n,,0.5,100,7\n,,1.75,100,7"),
        ("a.csv", "timestamp (s);input tokens;output tokens\n999,5;100;7\n1.000,75;100;7"),
        (
            "a.jsonl",
            "{\"timestamp\": 0, \"input_length\": 100, \"output_length\": 7, \"hash_ids\": [0]}\n{\"timestamp\": 1.25e3, \"input_length\": 100, \"output_length\": 7, \"hash_ids\": []}",
        ),
    ];
    for (name, text) in dates
        .map(|times| ("a.csv", azure(&times)))
        .into_iter()
        .chain(others.map(|(name, text)| (name, text.into())))
    {
        for bytes in encodings_of(&text) {
            let (entries, warnings) = read(name, bytes, "").unwrap();
            let requests = entries
                .iter()
                .map(|entry| (to_ms(entry.at).round(), entry.asked.input_tokens, entry.asked.output_tokens));
            assert_eq!(
                (requests.collect::<Vec<_>>(), &*warnings),
                (vec![(0.0, 100, 7), (1250.0, 100, 7)], ""),
                "{text}"
            );
        }
    }
}

#[test]
fn what_is_ambiguous_or_wrong_is_named_with_its_line() {
    let mooncake = |ids: &str| {
        format!("{{\"timestamp\": 0, \"input_length\": 600, \"output_length\": 1, \"hash_ids\": {ids}}}")
    };
    for (text, expected) in [
        (
            azure(&["01/02/2024 23:59:59", "02/02/2024 00:00:01"]),
            "line 3: \"02/02/2024 00:00:01\" is ambiguous",
        ),
        (azure(&["2024-01-31 10:00:00", "2024-01-31 10:00:01Z"]), "line 3"),
        (azure(&["2024-02-30 10:00:00"]), "line 2"),
        (azure(&["17:04.0"]), "cut it short"),
        (azure(&["45246.76"]), "any known unit"),
        (azure(&[""]), "line 2: the request’s time is blank"),
        (azure(&[]), "no request"),
        ("timestamp_s;input_tokens;output_tokens\n5;1;1\n6,250;1;1".into(), "line 3: \"6,250\" is ambiguous"),
        ("time,tokens\n1,2".into(), "The line has \"time\", \"tokens\""),
        (mooncake("[1, 2, 3, 4, 5, 6, 7]"), "7 hash_ids for a prompt of 600 tokens"),
        (mooncake_at(&["0.0", "0.75", "2.25"]), "line 2: the time 0.75 may be in seconds or in milliseconds"),
        (mooncake_at(&["0.0", "1.0", "3.0"]), "may be in seconds or in milliseconds"),
        ("timestamp_s,input_tokens,output_tokens\nms,,\n0,1,1".into(), "states another unit"),
        ("timestamp_s,prompt,output_tokens\n0,,1".into(), "line 2: the row has a blank prompt"),
        (mooncake("[1.5]"), "not a list of hash_ids"),
    ] {
        let error = read("a.csv", &text, "").unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

/// A trace with a failed request on line 2, and a row that is out of order on line 4.
const WITH_CLASSES: &str = "Timestamp,Request tokens,Response tokens,class\n5,10,0,a\n9,10,1,b\n7,20,1,a";
const CLASSES: &str = "class = [{name = 'a'}, {name = 'b'}]";

#[test]
fn entries_are_sorted_and_keep_their_classes() {
    let (entries, _) = read("a.csv", WITH_CLASSES, CLASSES).unwrap();
    let times_and_classes: Vec<_> = entries.iter().map(|entry| (entry.at.as_secs(), entry.class)).collect();
    assert_eq!(times_and_classes, [(0, Some(0)), (2, Some(1))]);
}

#[test]
fn failed_and_unordered_rows_give_warnings() {
    let (_, warnings) = read("a.csv", WITH_CLASSES, CLASSES).unwrap();
    assert!(
        warnings.contains("is left out (at line 2)") && warnings.contains("its own time (at line 4)"),
        "{warnings}"
    );
}

#[test]
fn a_class_that_the_plan_lacks_is_refused() {
    let error = read("a.csv", WITH_CLASSES, "class = [{name = 'a'}, {name = 'c'}]").unwrap_err();
    assert!(error.contains("line 3: \"b\" is not a class"), "{error}");
}

#[test]
fn a_guessed_unit_gives_a_warning() {
    let (_, warnings) = read("a.csv", "timestamp,input_length,output_length\n0,1,1\n30,1,1", "").unwrap();
    assert!(warnings.contains("name the field timestamp_s"), "{warnings}");
}

#[test]
fn a_row_of_units_gives_the_unit_of_the_times() {
    for (units, last) in [("s,tokens,tokens", 2000.0), ("(ms),-,", 2.0)] {
        let text = format!("timestamp,input_length,output_length\n{units}\n0,9,1\n2,9,1");
        assert_eq!(milliseconds(&read("a.csv", text, "").unwrap().0), [0.0, last]);
    }
}

#[test]
fn the_size_of_a_block_follows_from_the_number_of_ids() {
    for (ids, block_tokens) in [(1, 512), (2, 512), (8, 512), (63, 64), (62, 64), (250, 16)] {
        let row = serde_json::json!({"timestamp": 0, "input_length": 4000, "output_length": 1, "hash_ids": Vec::from_iter(0..ids)});
        let size = read_file("a.jsonl", row.to_string().as_bytes(), "", |path, plan, workload_info| {
            Ok(read_trace(path, plan, &mut Estimator::new(None), workload_info)?.0.block_tokens())
        });
        assert_eq!(size.unwrap().0, block_tokens, "{ids} ids");
    }
}

#[test]
fn the_unused_fields_of_a_trace_are_named() {
    let text = "Timestamp,Model,Request tokens,Response tokens,class,hash_ids\n5,GPT-4,9,1,a,[1]";
    let warnings = read("a.csv", text, "").unwrap().1;
    assert!(warnings.contains("these fields are not used: \"Model\", \"class\"."), "{warnings}");
}
