//! Reads the audio to transcribe: a folder of files, a single file, or a table that names files and gives their text.

use std::path::{Path, PathBuf};

use loadline_shared::analysis::warning::files::{FieldScope, RowChange};
use loadline_shared::base::format::{count, number};
use loadline_shared::base::text::Invalid;
use loadline_shared::load::workload::Quantity;
use loadline_shared::plan::{Class, Plan};
use loadline_wire::prompt::Medium;
use serde_json::{Value, json};
use walkdir::{DirEntry, WalkDir};

use super::builder::{DatasetBuilder, ReadRows};
use super::location::Location;
use super::media::{MediaFiles, Reference};
use super::messages::DatasetTurn;
use super::row::{Position, Row, as_written, matches_any, named_or, quoted_names};
use super::shape::ParsedRow;
use super::{HeaderRules, Notes, Result, RowHandler, audio, each_row, extension};
use crate::input::tokenizer::Estimator;
use crate::os::text_file;

/// The fields that may hold the audio. A line of plain text is a `prompt`.
const AUDIO_FIELDS: [&str; 10] = [
    "audio",
    "audio_filepath",
    "audio_path",
    "audio_file",
    "file_name",
    "wav_filename",
    "wav",
    "path",
    "file",
    "prompt",
];
const SPOKEN_FIELDS: [&str; 6] =
    ["transcription", "transcript", "sentence", "text", "normalized_text", "reference"];
/// The name, without its extension, of the table in a folder of Hugging Face's layout.
const TABLE_NAME: &str = "metadata";
const MAX_TEXT_FILE_MIB: u64 = 1;
const MAX_FOLDER_ENTRIES: usize = 1_000_000;

/// Reads the recordings at `location`.
pub fn read(
    location: &Location,
    plan: &Plan,
    class: &Class,
    estimator: &mut Estimator<'_>,
) -> Result<ReadRows> {
    let field = class.prompt_field.as_deref();
    let mut rows = DatasetBuilder { has_media: true, ..DatasetBuilder::default() };
    let mut take =
        |row: Row, notes: &mut Notes| match shape(row, field, location, &mut rows.dataset.media, notes)? {
            Some(parsed_row) => rows.add(parsed_row, plan.api(), estimator),
            None => Ok(()),
        };
    let notes = each_recording(&table_or_itself(&location.path)?, field, &mut take)?;
    if rows.outline.is_empty() {
        return Err(Invalid::new("it has no audio", "Check that it is the right file"));
    }
    Ok(ReadRows { description: describe(&rows), rows, notes })
}

/// A summary of the recordings for the user.
fn describe(rows: &DatasetBuilder) -> String {
    let lengths = rows.outline.iter().flatten().filter_map(|turn| turn.quantity?.audio());
    let seconds: f64 = lengths.map(|length| length.as_secs_f64()).sum();
    format!(
        "{} of about {} s; the spoken text is known for {}",
        count(rows.outline.len() as u64, "recording"),
        number(seconds / rows.outline.len() as f64),
        number(rows.dataset.rows_with_spoken_text() as f64)
    )
}

/// The table in `path`, if that is a folder with one. Otherwise `path` itself.
fn table_or_itself(path: &Path) -> Result<PathBuf> {
    let is_table = |file: &PathBuf| {
        file.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case(TABLE_NAME))
            && matches!(&*extension(&file.to_string_lossy()), "csv" | "tsv" | "jsonl" | "json" | "parquet")
    };
    let mut tables: Vec<PathBuf> =
        path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).filter(is_table).collect();
    if tables.len() > 1 {
        return Err(Invalid::new(
            "the folder has several tables named metadata",
            "Give the path of one of them",
        ));
    }
    Ok(tables.pop().unwrap_or(path.into()))
}

fn is_audio(path: &Path) -> bool {
    audio::EXTENSIONS.contains(&&*extension(&path.to_string_lossy()))
}

/// Passes each row of a table to `take`, or a row for each file of audio if `path` is a folder or such a file. `field` is
/// what `--prompt-field` names.
fn each_recording(path: &Path, field: Option<&str>, take: RowHandler<'_>) -> Result<Notes> {
    if !path.is_dir() && !is_audio(path) {
        let header = HeaderRules {
            fits: &|names| names.iter().any(|name| matches_any(name, named_or(&field, &AUDIO_FIELDS))),
            missing_fields_error: &missing_fields_error,
            allows_plain_text: true,
        };
        return each_row(&path.to_string_lossy(), &header, take);
    }
    // A Mac leaves a hidden file of the same extension beside each file that it copies.
    let is_shown = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || !(name.starts_with('.') || name == "__MACOSX")
    };
    let entries =
        WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_shown);
    let (mut notes, mut files) = (Notes::default(), 0);
    for (nth, entry) in entries.enumerate() {
        let entry = match entry {
            Err(error)
                if error
                    .path()
                    .is_some_and(|link| link.is_symlink() && !link.exists() && !is_audio(link)) =>
            {
                continue;
            }
            entry => entry.map_err(|error| Invalid::new(error.to_string(), "Check the path"))?,
        };
        refuse_table(entry.path())?;
        if nth == MAX_FOLDER_ENTRIES {
            return Err(Invalid::new(
                "the folder has over 1,000,000 files",
                "Name a folder with a part of them",
            ));
        }
        if entry.file_type().is_file() && is_audio(entry.path()) {
            files += 1;
            let name = entry
                .path()
                .strip_prefix(path)
                .ok()
                .filter(|_| entry.depth() > 0)
                .map_or(entry.file_name(), Path::as_os_str);
            let row = json!({"audio": name.to_string_lossy()});
            take(Row::of(Position::Record(files), row)?, &mut notes)?;
        }
    }
    Ok(notes)
}

/// Refuses a file in a folder of recordings that seems to hold their text, which would otherwise go unused.
fn refuse_table(file: &Path) -> Result<()> {
    let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_table = matches!(&*extension(&name), "csv" | "tsv" | "jsonl" | "xlsx" | "parquet" | "txt");
    if is_table
        && (name.starts_with(TABLE_NAME) || name.starts_with("transcripts.") || name.ends_with(".trans.txt"))
    {
        let remedy = "Give --data that file, if it is a table with the fields file_name and text. Otherwise move it out of the folder";
        return Err(Invalid::new(
            "it seems to hold the spoken text, and is not the folder’s own metadata.csv",
            remedy,
        )
        .at(file.display()));
    }
    Ok(())
}

/// The contents of the text file that has the name of a file of `audio`, unless that is the `dataset` itself.
fn text_beside(audio: &Path, dataset: &Path) -> Result<Option<String>> {
    let is_the_dataset = |path: &Path| path.canonicalize().ok() == dataset.canonicalize().ok();
    let path = [audio.with_extension("txt"), audio.with_extension("TXT"), audio.with_added_extension("txt")]
        .into_iter()
        .find(|path| path.is_file() && !is_the_dataset(path));
    let read = |path: PathBuf| {
        text_file::read(&path, MAX_TEXT_FILE_MIB, "Save the spoken words in it as UTF-8")
            .map_err(|invalid| invalid.at(path.display()))
    };
    path.map(read).transpose()
}

fn missing_fields_error(names: &[&str]) -> Invalid {
    let has = quoted_names(names.iter().copied());
    let remedy = format!(
        r#"Expected "audio", "file_name", "audio_filepath" or "path"; the line has {has}. Name the field with --prompt-field"#
    );
    Invalid::new("no audio found", remedy)
}

/// Reads one row. Returns `None` if it names no audio.
fn shape(
    mut row: Row,
    field: Option<&str>,
    location: &Location,
    files: &mut MediaFiles,
    notes: &mut Notes,
) -> Result<Option<ParsedRow>> {
    if !row.has(named_or(&field, &AUDIO_FIELDS)) {
        return Err(missing_fields_error(&row.names().collect::<Vec<_>>()));
    }
    let Some((name, audio)) = row.take(named_or(&field, &AUDIO_FIELDS))? else {
        notes.add(RowChange::NoAudio, row.position);
        return Ok(None);
    };
    if row
        .take(&["offset"])?
        .is_some_and(|(_, offset)| as_written(&offset).replace(',', ".").parse() != Ok(0.0))
    {
        return Err(Invalid::new(
            "the row has an offset, and loadline sends only whole files",
            "Cut the audio into a file for each row",
        ));
    }
    let reference = Reference::of(&audio).map_err(|invalid| invalid.at(name))?;
    let added = files.add(&location.folder, reference, Medium::Audio)?;
    let spoken = match (row.take(&SPOKEN_FIELDS)?, &added.local_path) {
        (Some((_, spoken)), _) => Some(as_written(&spoken)),
        (None, Some(audio)) => text_beside(audio, &location.path)?,
        (None, None) => None,
    };
    let spoken = spoken.map(|spoken| spoken.trim().to_owned()).filter(|spoken| !spoken.is_empty());
    let language =
        row.take_if(&["language"], |language| language.as_str().is_some_and(|code| code.len() == 2))?;
    // loadline measures the length itself. The row's own is taken out, so that it gets no warning as an unused field.
    row.take(&["duration"])?;
    notes.add_remaining_as_unused(FieldScope::Row, &row);
    let messages = vec![json!({"role": "user", "content": [added.placeholder]})];
    Ok(Some(ParsedRow {
        dataset_turns: vec![DatasetTurn { messages, ..DatasetTurn::default() }],
        fields: language
            .map(|code| ("language".into(), Value::from(as_written(&code).to_lowercase())))
            .into_iter()
            .collect(),
        quantity: Some(Quantity::of_audio(added.length)),
        spoken,
        ..ParsedRow::default()
    }))
}
