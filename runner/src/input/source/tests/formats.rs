//! Parquet, compressed files, and files whose contents do not match their names.

use std::io::Write;
use std::sync::Arc;

use flate2::write::GzEncoder;
use loadline_shared::load::workload::ReplyLength;
use loadline_wire::prompt::Prompt;
use parquet::basic::Compression;
use parquet::data_type::{ByteArray, ByteArrayType, Int64Type};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use serde_json::json;

use super::{datasets, traces};

const ROW: &str = "{\"prompt\": \"Name a bird.\", \"max_tokens\": 5}\n";

enum Column<'a> {
    /// Strings, with their Parquet definition levels and repetition levels.
    Texts(&'a [&'a str], &'a [i16], &'a [i16]),
    Numbers(&'a [i64]),
}

fn parquet(schema: &str, compression: Compression, columns: &[Column<'_>]) -> Vec<u8> {
    let schema = Arc::new(parse_message_type(&format!("message rows {{ {schema} }}")).unwrap());
    let properties = Arc::new(WriterProperties::builder().set_compression(compression).build());
    let mut file = SerializedFileWriter::new(Vec::new(), schema, properties).unwrap();
    let mut group = file.next_row_group().unwrap();
    for column in columns {
        let mut writer = group.next_column().unwrap().unwrap();
        match *column {
            Column::Texts(texts, defined, repeated) => {
                let texts: Vec<ByteArray> = texts.iter().map(|&text| text.into()).collect();
                let levels = |levels| Some(levels).filter(|levels: &&[i16]| !levels.is_empty());
                writer.typed::<ByteArrayType>().write_batch(&texts, levels(defined), levels(repeated))
            }
            Column::Numbers(numbers) => writer.typed::<Int64Type>().write_batch(numbers, None, None),
        }
        .unwrap();
        writer.close().unwrap();
    }
    group.close().unwrap();
    file.into_inner().unwrap()
}

fn one_prompt(compression: Compression) -> Vec<u8> {
    let columns = [Column::Texts(&["Name a bird."], &[], &[]), Column::Numbers(&[5])];
    parquet("required binary prompt (STRING); required int64 max_tokens;", compression, &columns)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn copies_of_one_prompt() -> Vec<(&'static str, Vec<u8>)> {
    let (head, tail) = ROW.as_bytes().split_at(9);
    vec![
        ("a.jsonl", ROW.into()),
        ("a.jsonl.gz", gzip(ROW.as_bytes())),
        ("two-members.gz", [gzip(head), gzip(tail)].concat()),
        ("a.CSV.GZ", gzip(b"Prompt,Max Tokens\r\nName a bird.,5\r\n")),
        ("decompressed-by-a-browser.jsonl.gz", ROW.into()),
        ("a.jsonl.zst", zstd::encode_all(ROW.as_bytes(), 1).unwrap()),
        ("a.parquet", one_prompt(Compression::UNCOMPRESSED)),
        ("snappy.parquet", one_prompt(Compression::SNAPPY)),
        ("gzip.parquet", one_prompt(Compression::GZIP(Default::default()))),
        ("no-extension", one_prompt(Compression::ZSTD(Default::default()))),
    ]
}

#[test]
fn every_format_and_compression_gives_the_same_prompt() {
    let expected = vec![vec![(Prompt::of("Name a bird.".into()), ReplyLength::Given(5))]];
    for (name, bytes) in copies_of_one_prompt() {
        assert_eq!(datasets::read(name, bytes, ""), Ok((expected.clone(), String::new())), "{name}");
    }
}

#[test]
fn the_digest_is_the_same_in_every_format() {
    let digest = datasets::digest("a.jsonl", ROW.as_bytes());
    for (name, bytes) in copies_of_one_prompt() {
        assert_eq!(datasets::digest(name, &bytes), digest, "{name}");
    }
}

#[test]
fn the_digest_changes_with_a_prompt_or_a_length() {
    let digest = datasets::digest("a.jsonl", ROW.as_bytes());
    for changed in [ROW.replace("bird", "fish"), ROW.replace('5', "6")] {
        assert_ne!(datasets::digest("a.jsonl", changed.as_bytes()), digest);
    }
}

#[test]
fn a_nested_column_of_parquet_holds_messages() {
    let schema = "required group messages (LIST) { repeated group list { required group element {
        required binary role (STRING); required binary content (STRING); optional binary name (STRING); } } }";
    let columns = [
        Column::Texts(&["system", "user", "user"], &[1, 1, 1], &[0, 1, 0]),
        Column::Texts(&["s", "a", "b"], &[1, 1, 1], &[0, 1, 0]),
        Column::Texts(&["Ann"], &[1, 1, 2], &[0, 1, 0]),
    ];
    let rows = datasets::read("a.parquet", parquet(schema, Compression::SNAPPY, &columns), "").unwrap().0;
    assert_eq!(
        json!([rows[0][0].0.messages, rows[1][0].0.messages]),
        json!([
            [{"role": "system", "content": "s"}, {"role": "user", "content": "a"}],
            [{"role": "user", "content": "b", "name": "Ann"}],
        ])
    );
}

#[test]
fn a_timestamp_of_parquet_has_the_unit_of_its_column() {
    for (unit, in_a_second) in [("MILLIS", 1_000), ("MICROS", 1_000_000), ("NANOS", 1_000_000_000)] {
        let schema = format!(
            "required int64 timestamp (TIMESTAMP({unit},true)); required int64 input_length; required int64 output_length;"
        );
        let times = [in_a_second, in_a_second * 9 / 4];
        let columns = [Column::Numbers(&times), Column::Numbers(&[9, 9]), Column::Numbers(&[1, 1])];
        let entries =
            traces::read("a.parquet", parquet(&schema, Compression::SNAPPY, &columns), "").unwrap().0;
        assert_eq!(traces::milliseconds(&entries), [0.0, 1250.0], "{unit}");
    }
}

#[test]
fn no_damage_to_a_parquet_file_gives_a_panic() {
    let whole = one_prompt(Compression::SNAPPY);
    let mut refused = 0;
    for place in 0..whole.len() {
        let mut damaged = whole.clone();
        damaged[place] ^= 0x16;
        refused += usize::from(datasets::read("a.parquet", damaged, "").is_err());
    }
    assert!(refused > whole.len() / 4, "{refused} of {}", whole.len());
}

#[test]
fn a_file_that_holds_no_rows_is_named_for_what_it_is() {
    let cut_short = |bytes: Vec<u8>| bytes[..bytes.len() - 6].to_vec();
    let tar = [&[0; 257][..], b"ustar\0"].concat();
    let cases: [(&str, Vec<u8>, &str); _] = [
        (
            "a.txt",
            b"version https://git-lfs.github.com/spec/v1\noid sha256:0a\nsize 5\n".into(),
            "Git LFS pointer",
        ),
        ("a.txt", b"/annex/objects/SHA256E-s5--0a.txt\n".into(), "git-annex pointer"),
        ("a.txt", b"<!DOCTYPE html>\n<html>\n".into(), "a web page"),
        ("a.parquet", b"Entry not found".into(), "\"Entry not found\" is not the start of a Parquet file"),
        ("a.parquet", cut_short(one_prompt(Compression::SNAPPY)), "cannot be read as Parquet"),
        ("a.jsonl.gz", cut_short(gzip(ROW.as_bytes())), "damaged or cut short"),
        ("a.tar.gz", gzip(&tar), "a tar archive"),
        ("a.xlsx", b"PK\x03\x04\x14".into(), "Excel workbook"),
    ];
    for (name, bytes, expected) in cases {
        let error = datasets::read(name, bytes, "").unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_compressed_file_is_held_to_the_limits_once_decompressed() {
    let bomb = |unit: &[u8], mebibytes: usize| {
        zstd::encode_all(&unit.repeat((1 << 20) / unit.len())[..], 1).unwrap().repeat(mebibytes)
    };
    for (unit, expected) in
        [(&b"\0"[..], "not Unicode text"), (b"a", "over 32 MiB"), (b"\n", "over 50,000,000 lines")]
    {
        let error = datasets::read("a.zst", bomb(unit, 100_000), "").unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}
