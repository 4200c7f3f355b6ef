//! What the reader of a dataset or a trace left out, changed or did not use.

/// Something that was left out of a file's row, or changed in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RowChange {
    /// A trace's row with an input or an output of zero was left out.
    FailedRequest,
    /// A row that repeats a table's header was left out.
    RepeatedHeader,
    /// A row of units under a table's header was not read as a request.
    UnitsRow,
    /// A row without a prompt was left out.
    NoPrompt,
    /// A row without audio was left out of a list of recordings.
    NoAudio,
    /// A row without a query or without documents was left out of a dataset for reranking.
    NoDocuments,
    /// An empty text was left out of a list of texts.
    EmptyText,
    /// A row without an answer was left out of a dataset that is graded.
    NoAnswer,
    /// An empty message was left out.
    EmptyMessage,
    /// A reply with no prompt before it was left out.
    ReplyWithoutPrompt,
    /// A system prompt with no prompt after it was left out.
    TrailingSystemPrompt,
    /// Two consecutive user messages were joined.
    PromptsJoined,
    /// A setting was dropped because its value has the wrong type.
    SettingOfWrongType,
    /// A request for several replies was changed to ask for one.
    SingleReply,
    /// The row's model was replaced by the run's model.
    ModelReplaced,
    /// Text outside a Markdown code fence was not read.
    OutsideCodeFence,
    /// A trace's row is earlier than the row before it, and was sorted into place.
    OutOfOrder,
    /// A trace's times have no stated unit, and were read as milliseconds.
    MillisecondsAssumed,
}

/// The part of a file that contains a field.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FieldScope {
    /// The row itself.
    Row,
    /// A chat message.
    Message,
    /// A turn in AIPerf's format.
    Turn,
    /// The request body of a batch file.
    Body,
    /// The row's `extra_body` or `extra`.
    ExtraFields,
    /// The JSON object that holds the list of rows.
    OuterObject,
}

/// A warning about one dataset or trace.
#[derive(Debug, Clone, PartialEq)]
pub enum FileWarning {
    /// Some rows were changed or left out.
    Rows {
        /// What was done to the rows.
        change: RowChange,
        /// How many times it was done.
        count: u64,
        /// Where it was first done, such as `line 3`.
        first: String,
    },
    /// Some fields hold a value that is not used.
    UnusedFields {
        /// The scope and the name of each field.
        fields: Vec<(FieldScope, String)>,
        /// Whether there are more such fields than are listed.
        has_more: bool,
    },
    /// A dataset on the hub is divided into several files, of which only the first is read.
    FirstShard {
        /// The path of that file in its repository.
        file: String,
        /// The number of files.
        shards: usize,
    },
    /// The rows look sorted by length, so a longer step would get different lengths.
    Sorted {
        /// The mean prompt of the first tenth of the file, in whole tokens.
        top_tokens: f64,
        /// The mean prompt of the whole file, in whole tokens.
        all_tokens: f64,
    },
}
