//! The words for warnings about a dataset or a trace.

use loadline_shared::analysis::warning::files::{FieldScope, FileWarning, RowChange};
use loadline_shared::base::format::{count, number};
use loadline_shared::base::text::excerpt;
use loadline_shared::log::warning::WarningText;
use loadline_shared::plan::{HubDataset, file_name};

const MAX_FILE_NAME_CHARS: usize = 80;
const MAX_FIELD_NAME_CHARS: usize = 40;
const SEE_DRY_RUN: &str =
    "If that is not what you meant, edit the file. `--dry-run` prints the requests without sending them.";

/// The name of the file at `path`, short enough for a message.
pub fn short_name(path: &str) -> String {
    excerpt(if HubDataset::is_named_by(path) { path } else { file_name(path) }, MAX_FILE_NAME_CHARS)
}

/// Words a warning about the file at `path`, as the run folder saves it.
pub fn text(path: &str, warning: FileWarning) -> WarningText {
    let name = short_name(path);
    match warning {
        FileWarning::Rows { change, count, first } => {
            let how_often =
                if count == 1 { "at".into() } else { format!("{} times, first at", number(count as f64)) };
            let observation = format!("{name}: {} ({how_often} {first}).", row_change(change));
            WarningText::new("file_rows", &observation, SEE_DRY_RUN)
        }
        FileWarning::UnusedFields { fields, has_more } => {
            let mut names: Vec<String> = fields.iter().map(|(scope, name)| field(*scope, name)).collect();
            names.extend(has_more.then(|| "and more".into()));
            let observation = match &names[..] {
                [field] => format!("{name}: the field {field} is not used."),
                _ => format!("{name}: these fields are not used: {}.", names.join(", ")),
            };
            WarningText::new("unused_fields", &observation, SEE_DRY_RUN)
        }
        FileWarning::FirstShard { file, shards } => WarningText::new(
            "first_shard",
            &format!(
                "{name} is divided into {shards} files, and only {} is read.",
                excerpt(&file, MAX_FILE_NAME_CHARS)
            ),
            "To read another, add its path to the name of the dataset.",
        ),
        FileWarning::Sorted { top_tokens, all_tokens } => {
            let observation = format!(
                "{name} looks sorted by length: prompts average {} in its first tenth, and {} in the whole file.",
                count(top_tokens as u64, "token"),
                number(all_tokens)
            );
            let remedy = "Each step starts at the top of the file. Turn on --shuffle to give every step the same mix of lengths.";
            WarningText::new("file_sorted", &observation, remedy)
        }
    }
}

fn row_change(change: RowChange) -> &'static str {
    match change {
        RowChange::FailedRequest => "a failed request, with no input or no output, is left out",
        RowChange::RepeatedHeader => "a repeated header row is left out",
        RowChange::UnitsRow => "the row of units under the header is left out",
        RowChange::NoPrompt => "a row without a prompt is left out",
        RowChange::NoAudio => "a row without audio is left out",
        RowChange::NoDocuments => "a row without a query or without documents is left out",
        RowChange::EmptyText => "an empty text is left out of its list",
        RowChange::NoAnswer => "a row without an answer is left out",
        RowChange::EmptyMessage => "an empty message is left out",
        RowChange::ReplyWithoutPrompt => "a reply that follows no prompt is left out",
        RowChange::TrailingSystemPrompt => "a system prompt that no prompt follows is left out",
        RowChange::PromptsJoined => "two prompts in a row are sent as one",
        RowChange::SettingOfWrongType => "a setting with the wrong kind of value is not sent",
        RowChange::SingleReply => "a row asks for several replies, but only one is requested",
        RowChange::ModelReplaced => "the model that a row names is replaced by the run’s model",
        RowChange::OutsideCodeFence => "text outside the Markdown fence is not read",
        RowChange::OutOfOrder => "a row that is out of order is sent at its own time",
        RowChange::MillisecondsAssumed => {
            "the times are read as milliseconds, as in Mooncake traces. If they are seconds, name the field timestamp_s"
        }
    }
}

fn field(scope: FieldScope, name: &str) -> String {
    let name = match name {
        "" => "(no name)".into(),
        _ => format!("\"{}\"", excerpt(name, MAX_FIELD_NAME_CHARS)),
    };
    let container = match scope {
        FieldScope::Row => return name,
        FieldScope::Message => "a message",
        FieldScope::Turn => "a turn",
        FieldScope::Body => "the body",
        FieldScope::ExtraFields => "the extra fields",
        FieldScope::OuterObject => "the outer object",
    };
    format!("{name} in {container}")
}

/// The line that says which `file` of a dataset on the hub the name `data` stands for.
pub fn chosen(data: &str, file: &str) -> String {
    format!("{} stands for its file {}", short_name(data), excerpt(file, MAX_FILE_NAME_CHARS))
}
