//! Datasets whose rows name files of audio, images or video.

use std::fs;

use loadline_shared::log::workload_info::WorkloadInfo;
use loadline_shared::plan::{Plan, PlanFile};
use loadline_wire::prompt::Prompt;
use loadline_wire::wav;
use serde_json::{Value, json};

use super::encodings_of;
use crate::input::source::read_dataset;
use crate::input::tokenizer::Estimator;

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";
const MP4: &[u8] = b"\0\0\0\x18ftypmp42\0\0\0\0mp42isom";

fn recording(millis: u32) -> Vec<u8> {
    [wav::header(8000, millis * 16), vec![0; millis as usize * 16]].concat()
}

/// The first prompt of a row with its media, the milliseconds of its audio, and its spoken text.
type Loaded = (Prompt, Option<u128>, Option<String>);

/// Saves `files` in the folder `set`, and reads the file or the folder `data` in it.
fn read(api: &str, data: &str, files: &[(&str, &[u8])]) -> Result<Vec<Loaded>, String> {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("set");
    for (name, bytes) in files {
        fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
        fs::write(folder.join(name), bytes).unwrap();
    }
    let plan = Plan::unchecked(PlanFile::from_toml(&format!("target.api = '{api}'")).unwrap());
    let (path, mut estimator) = (folder.join(data), Estimator::new(None));
    let read = read_dataset(
        path.to_str().unwrap(),
        &plan,
        &plan.classes[0],
        &mut estimator,
        &mut WorkloadInfo::default(),
    );
    let (dataset, outline) = read.map_err(|invalid| invalid.to_string())?;
    let row = |row: usize| {
        let mut prompt = dataset.prompt(row, 0);
        dataset.load_media(&mut prompt, plan.api().takes_audio()).unwrap();
        let length = outline[row][0].quantity.and_then(|quantity| quantity.audio());
        (prompt, length.map(|length| length.as_millis()), dataset.spoken(row))
    };
    Ok((0..outline.len()).map(row).collect())
}

/// The length and the spoken text of each recording, among which are `clips/a.wav` and `clips/b.WAV`.
fn recordings(data: &str, more: &[(&str, &[u8])]) -> Result<Vec<(u128, Option<String>)>, String> {
    let (a, b) = (recording(250), recording(1500));
    let rows =
        read("transcriptions", data, &[&[("clips/a.wav", &a[..]), ("clips/b.WAV", &b[..])], more].concat())?;
    Ok(rows.into_iter().map(|(_, length, spoken)| (length.unwrap(), spoken)).collect())
}

fn both_with_text() -> Vec<(u128, Option<String>)> {
    vec![(250, Some("Hé, you".into())), (1500, None)]
}

#[test]
fn every_way_to_list_recordings_gives_the_same_audio_and_text() {
    for (name, text) in [
        ("metadata.csv", "file_name,transcription\nclips/a.wav,\"Hé, you\"\nclips/b.WAV,\n"),
        ("a.CSV", "Calls of May;\n\nFile Name; TEXT\nclips\\a.wav;Hé, you\n;\n ./clips/b.WAV ;\n"),
        ("test.tsv", "path\tsentence\na.wav\tHé, you\nb.WAV\t\n"),
        (
            "a.jsonl",
            "{\"audio_filepath\": \"clips/a.wav\", \"duration\": 9, \"text\": \"Hé, you\"}\n{\"audio\": {\"path\": \"clips/b.WAV\"}}",
        ),
    ] {
        for bytes in encodings_of(text) {
            assert_eq!(recordings(name, &[(name, &bytes)]), Ok(both_with_text()), "{text}");
        }
    }
}

#[test]
fn a_folder_gives_its_recordings_with_the_text_beside_them() {
    let more: [(&str, &[u8]); 3] =
        [("clips/a.txt", "Hé, you\r\n".as_bytes()), ("clips/._a.wav", b"x"), ("README.md", b"x")];
    assert_eq!(recordings("", &more), Ok(both_with_text()));
}

#[test]
fn a_listed_recording_without_a_text_has_the_text_beside_it() {
    for (name, list) in
        [("list.txt", "clips/a.wav\nclips/b.WAV"), ("a.tsv", "path\tsentence\na.wav\t\nb.WAV\t")]
    {
        let files = [(name, list.as_bytes()), ("clips/a.txt", "Hé, you\n".as_bytes())];
        assert_eq!(recordings(name, &files), Ok(both_with_text()), "{list}");
    }
}

#[test]
fn a_list_is_not_taken_for_the_text_of_a_recording_of_its_own_name() {
    assert_eq!(recordings("clips/a.txt", &[("clips/a.txt", b"a.wav")]), Ok(vec![(250, None)]));
}

#[test]
fn the_padding_of_an_encoder_is_not_counted_as_audio() {
    // Half a second of silence at 16 kHz, in AAC. Its packets hold 64 ms more.
    assert_eq!(recordings("c.m4a", &[("c.m4a", include_bytes!("silence.m4a"))]), Ok(vec![(500, None)]));
}

#[test]
fn a_folder_with_a_table_gives_only_the_rows_of_the_table() {
    assert_eq!(
        recordings("", &[("metadata.csv", b"file_name,text\nclips/b.WAV,hi")]),
        Ok(vec![(1500, Some("hi".into()))])
    );
}

#[test]
fn a_recording_has_the_length_of_its_samples_whatever_its_header_says() {
    let streamed = [wav::header(8000, wav::UNKNOWN_LENGTH), vec![0; 1600]].concat();
    assert_eq!(recordings("c.wav", &[("c.wav", &streamed)]), Ok(vec![(100, None)]));
}

#[test]
fn a_file_that_cannot_be_sent_is_refused_with_its_name_and_its_line() {
    let outside = recording(10);
    for (name, bytes, cause) in [
        ("c.wav", &b"not audio"[..], "not audio"),
        ("c.wav", &recording(0), "no sound"),
        ("c.wav", b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "LFS"),
        ("../c.wav", &outside, "outside the dataset"),
    ] {
        let list = format!("clips/a.wav\n{name}\n");
        let error = recordings("list.txt", &[("list.txt", list.as_bytes()), (name, bytes)]).unwrap_err();
        assert!(error.contains(cause) && error.contains("line 2") && error.contains(name), "{error}");
    }
}

fn chat_parts(row: &Value) -> Result<Vec<Value>, String> {
    let (row, audio) = (row.to_string(), recording(1));
    let files = [("a.jsonl", row.as_bytes()), ("i.png", PNG), ("v.mp4", MP4), ("s.wav", &audio)];
    Ok(read("chat", "a.jsonl", &files)?[0].0.messages[0]["content"].as_array().unwrap().clone())
}

#[test]
fn a_chat_rows_files_become_the_parts_that_vllm_accepts() {
    let parts =
        chat_parts(&json!({"prompt": "p", "images": ["i.png"], "audio": "s.wav", "Video Path": "v.mp4"}))
            .unwrap();
    let find = |kind: &str| {
        &parts.iter().find(|part| part["type"] == kind).unwrap_or_else(|| panic!("{parts:?}"))[kind]
    };
    assert_eq!(find("image_url")["url"], "data:image/png;base64,iVBORw0KGgoAAAANSUhEUg==");
    assert!(find("video_url")["url"].as_str().unwrap().starts_with("data:video/mp4;base64,"));
    assert!(find("input_audio")["format"] == "wav" && find("text") == "p" && parts.len() == 4);
}

#[test]
fn a_part_without_a_file_marks_the_place_of_the_rows_file() {
    let content = json!([{"type": "text", "text": "a"}, {"type": "image"}, {"type": "text", "text": "b"}]);
    let parts = chat_parts(&json!({"messages": [{"role": "user", "content": content}], "images": ["i.png"]}))
        .unwrap();
    assert_eq!(Vec::from_iter(parts.iter().map(|part| &part["type"])), ["text", "image_url", "text"]);
}

#[test]
fn a_file_that_is_not_of_its_fields_medium_is_never_sent() {
    assert!(
        chat_parts(&json!({"prompt": "p", "image": "a.jsonl"}))
            .unwrap_err()
            .contains("known format of image")
    );
}

fn only_part(part: &Value) -> Result<Value, String> {
    Ok(chat_parts(
        &json!({"messages": [{"role": "user", "content": [part, {"type": "text", "text": "a"}]}]}),
    )?
    .remove(0))
}

#[test]
fn each_spelling_of_a_part_that_names_a_file_gets_the_file() {
    for (part, kind) in [
        (json!({"type": "audio", "audio_url": "s.wav"}), "input_audio"),
        (json!({"type": "input_audio", "input_audio": {"data": "s.wav", "format": "wav"}}), "input_audio"),
        (json!({"image": "i.png"}), "image_url"),
        (json!({"type": "Image", "image": "i.png"}), "image_url"),
        (json!({"type": "video", "path": "v.mp4"}), "video_url"),
    ] {
        let sent = only_part(&part).unwrap();
        assert!(sent["type"] == kind && !sent.to_string().contains('.'), "{part} became {sent}");
    }
}

#[test]
fn an_image_keeps_its_detail() {
    let sent =
        only_part(&json!({"type": "image_url", "image_url": {"url": "i.png", "detail": "low"}})).unwrap();
    assert!(sent["image_url"]["detail"] == "low" && sent.to_string().contains("data:image/png"), "{sent}");
}

#[test]
fn a_place_for_a_file_that_the_row_lacks_is_refused() {
    assert!(only_part(&json!({"type": "image"})).unwrap_err().contains("one more image"));
}

#[test]
fn a_table_among_recordings_is_not_passed_over_in_silence() {
    let error = recordings("", &[("train/metadata.csv", b"file_name,text\na.wav,hi")]).unwrap_err();
    assert!(error.contains("metadata.csv") && error.contains("spoken text"), "{error}");
}
