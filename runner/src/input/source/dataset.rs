//! Reads a class's dataset: the turns of each row, and their lengths.

use std::path::{Path, PathBuf};

use loadline_shared::analysis::warning::files::{FileWarning, RowChange};
use loadline_shared::base::format::{count, number};
use loadline_shared::base::text::Invalid;
use loadline_shared::load::workload::{DatasetLengths, History, Quantity, ReplyLength, RowTurn};
use loadline_shared::log::workload_info::WorkloadInfo;
use loadline_shared::plan::endpoint::Api;
use loadline_shared::plan::{Class, HubDataset, MAX_TURNS, Plan};
use loadline_view::words::warning::files;
use loadline_wire::prompt;
use serde_json::Value;

use super::answer::{AnswerField, RowAnswer};
use super::choices::Convention;
use super::hub::Repository;
use super::media::Folder;
use super::media_parts::RowMedia;
use super::messages::{DatasetTurn, Division};
use super::shape::{ParsedRow, RowParser};
use super::stored::Dataset;
use super::{HeaderRules, Notes, Result, Row, each_row, recordings};
use crate::input::digest::Digest;
use crate::input::tokenizer::Estimator;

/// The file or the folder that `--data` stands for, and the folder of its media. A dataset on the hub is downloaded.
fn locate(data: &str, api: Api, workload_info: &mut WorkloadInfo) -> Result<(PathBuf, Folder)> {
    let parent = |file: &Path| file.parent().unwrap_or(file).to_owned();
    if let Some(dataset) = HubDataset::of(data)? {
        let repository = Repository::new(dataset)?;
        let (file, warning) = repository.data_file(dataset.path)?;
        workload_info.warnings.extend(warning.map(|warning| files::text(data, warning)));
        if file != dataset.path {
            workload_info.files.push(files::chosen(data, &file));
        }
        return Ok((repository.fetch(&file)?, Folder::Hub(repository, parent(Path::new(&file)))));
    }
    let path = std::path::absolute(data).unwrap_or(data.into());
    let path = if api.takes_audio() { recordings::table_or_itself(path)? } else { path };
    if path.is_dir() && !api.takes_audio() {
        let remedy = "Name a file in it. A folder of audio needs --api transcriptions";
        return Err(Invalid::new("it is a folder", remedy));
    }
    let folder = if path.is_dir() { path.clone() } else { parent(&path) };
    Ok((path, Folder::Local(folder)))
}

/// Reads the dataset of `class`. Returns its text and its lengths, and describes the file in `workload_info`.
pub fn read(
    path: &str,
    plan: &Plan,
    class: &Class,
    estimator: &mut Estimator<'_>,
    workload_info: &mut WorkloadInfo,
) -> Result<(Dataset, DatasetLengths)> {
    let (mut dataset, mut outline, mut first_model) = (Dataset::default(), DatasetLengths::new(), None);
    let (api, at_path) = (plan.api(), |invalid: Invalid| invalid.at(path));
    let (file, folder) = locate(path, api, workload_info).map_err(at_path)?;
    let prompt_field = class.prompt_field.as_deref();
    let answer_field = AnswerField::of(class);
    let mut convention = Convention::default();
    let division = match class.turns {
        None => Division::Whole,
        Some(_) if plan.inferred.turns.contains_key(&class.name) => Division::AtAnswers,
        Some(_) => Division::AtCalls,
    };
    let parser = RowParser { api, prompt_field, division, answer_field };
    let (mut digest, mut has_media) = (Digest::default(), false);
    let mut take = |mut row: Row, notes: &mut Notes| {
        let position = row.position;
        let media = api.has_messages().then(|| RowMedia::take(&mut row)).transpose()?;
        let mut parsed_row = match api.takes_audio() {
            true => recordings::shape(row, prompt_field, &folder, &mut dataset.media, notes)?,
            false => parser.shape(row, notes)?,
        };
        if parsed_row.dataset_turns.is_empty() {
            return Ok(());
        }
        check(plan, &parsed_row)?;
        if let Some(media) = media {
            has_media |= media.attach(api, &mut parsed_row.dataset_turns, &folder, &mut dataset.media)?;
        }
        if answer_field.is_some() {
            let Some(RowAnswer { answer, meanings, .. }) = parsed_row.answer.take() else {
                notes.add(RowChange::NoAnswer, position);
                return Ok(());
            };
            digest.add_text(&answer.text().unwrap_or_default());
            convention.add(dataset.answers.len(), position, meanings);
            dataset.answers.push(answer);
            // A graded reply must be free to be longer than a recorded one.
            parsed_row.dataset_turns.iter_mut().for_each(|turn| turn.reply = None);
        }
        if let Some(model) = parsed_row.model.take() {
            let sent = class.model.as_deref().or(plan.named_model()).map(Value::from);
            if model != *first_model.get_or_insert(sent.unwrap_or(model.clone())) {
                notes.add(RowChange::ModelReplaced, position);
            }
        }
        outline.push(lengths(&parsed_row, api.generates(), estimator));
        for turn in &parsed_row.dataset_turns {
            digest.add_number(turn.output_tokens.unwrap_or(0).into());
            digest.add_text(&turn.reply.as_ref().map(Value::to_string).unwrap_or_default());
        }
        dataset.add(parsed_row, &mut digest)
    };
    let header = HeaderRules {
        fits: &|names| parser.finds_prompt(names),
        missing_fields_error: &|names| parser.missing_fields_error(names),
        allows_plain_text: true,
    };
    let notes = match api.takes_audio() {
        true => recordings::each_recording(&file, prompt_field, &mut take),
        false => each_row(&file.to_string_lossy(), &header, &mut take),
    };
    let notes = notes.map_err(at_path)?;
    dataset.finish().and(convention.apply(&mut dataset.answers)).map_err(at_path)?;
    if outline.is_empty() {
        let row = format!("row with a prompt{}", answer_field.map_or("", |_| " and an answer"));
        let cause = format!("it has no {}", if api.takes_audio() { "audio" } else { &row });
        return Err(Invalid::new(cause, "Check that it is the right file").at(path));
    }
    check_lists(api, class, &mut outline).map_err(at_path)?;
    notes.report(path, &(describe(api, &outline) + &describe_media(api, &dataset)), workload_info);
    if has_media || dataset.has_media() {
        workload_info.classes_with_media.insert(class.name.clone());
    }
    workload_info.data_digests.insert(class.name.clone(), digest.into_hex());
    workload_info
        .warnings
        .extend(sorted(&outline).filter(|_| !class.is_shuffled()).map(|warning| files::text(path, warning)));
    Ok((dataset, outline))
}

/// If any row has its own list of texts, makes each row one request, or refuses a dataset for which that is impossible.
fn check_lists(api: Api, class: &Class, outline: &mut DatasetLengths) -> Result<()> {
    let is_list = |turn: &RowTurn| matches!(turn.quantity, Some(Quantity::Items(_)));
    if !outline.iter().flatten().any(is_list) {
        return Ok(());
    }
    if class.inputs.is_some() {
        return Err(Invalid::new(
            "its rows have their own lists of texts, so --inputs has no effect",
            "Leave out --inputs",
        ));
    }
    if api.has_query() && !outline.iter().flatten().all(is_list) {
        return Err(Invalid::new(
            "only some of its rows have documents",
            "Give every row a query and its documents",
        ));
    }
    outline.iter_mut().flatten().for_each(|turn| turn.quantity = turn.quantity.or(Some(Quantity::Items(1))));
    Ok(())
}

/// Refuses a row that the plan's API cannot send.
pub(super) fn check(plan: &Plan, parsed_row: &ParsedRow) -> Result<()> {
    let (api, mut messages) = (plan.api(), parsed_row.dataset_turns.iter().flat_map(|turn| &turn.messages));
    if !api.has_messages()
        && !api.takes_audio()
        && (parsed_row.fields.contains_key("tools") || !messages.all(prompt::is_plain))
    {
        Err(Invalid::new(
            format!("the row has images or tools, which the {api} API does not take"),
            "Use --api chat",
        ))
    } else if parsed_row.dataset_turns.len() > 1 && !api.generates() {
        Err(Invalid::new(
            format!("the row is a conversation, and the {api} API has none"),
            "Give one text in each row",
        ))
    } else if parsed_row.dataset_turns.len() > MAX_TURNS as usize {
        Err(Invalid::new(format!("the row has over {MAX_TURNS} turns"), "Shorten it, or remove it"))
    } else {
        Ok(())
    }
}

/// The input and output lengths of each turn of a row. The row must have a turn.
pub(super) fn lengths(
    parsed_row: &ParsedRow,
    generates: bool,
    estimator: &mut Estimator<'_>,
) -> Vec<RowTurn> {
    let tools = parsed_row.fields.get("tools").map_or(0, |tools| estimator.tokens(&tools.to_string()));
    let mut tokens = |message: &Value| {
        let functions = prompt::items(&message["tool_calls"]).map(|call| &call["function"]);
        let calls = functions.flat_map(|function| [&function["name"], &function["arguments"]]);
        let thinking = prompt::items(&message[prompt::THINKING_BLOCKS]).map(|block| &block["thinking"]);
        let reasoning = thinking.chain(message.get("reasoning_content").or(message.get("reasoning")));
        let texts =
            prompt::texts(&message["content"]).chain(calls.chain(reasoning).filter_map(Value::as_str));
        texts.map(|text| estimator.tokens(text)).sum::<u32>()
    };
    let turn = |turn: &DatasetTurn| RowTurn {
        input_tokens: turn.messages.iter().map(&mut tokens).sum::<u32>().max(1),
        output: match (turn.output_tokens, turn.reply.as_ref().map(&mut tokens)) {
            _ if !generates => ReplyLength::Unknown,
            (Some(given), _) => ReplyLength::Given(given),
            (None, Some(recorded @ 1..)) => ReplyLength::Recorded(recorded),
            (None, _) => ReplyLength::Unknown,
        },
        quantity: parsed_row.quantity,
        history: if turn.has_recorded_reply { History::Recorded } else { History::Live },
        is_tool_result: turn.has_recorded_reply
            && turn.messages.last().is_some_and(|last| last["role"] == "tool"),
    };
    let mut turns: Vec<RowTurn> = parsed_row.dataset_turns.iter().map(turn).collect();
    turns[0].input_tokens += tools;
    turns
}

fn mean_input(rows: &[Vec<RowTurn>]) -> f64 {
    let turns = || rows.iter().flatten();
    turns().map(|turn| f64::from(turn.input_tokens)).sum::<f64>() / turns().count() as f64
}

/// A summary of the dataset for the user.
fn describe(api: Api, outline: &DatasetLengths) -> String {
    let turns = || outline.iter().flatten();
    let quantities = || turns().filter_map(|turn| turn.quantity);
    let rows = outline.len() as u64;
    if api.takes_audio() {
        let seconds: f64 = quantities().filter_map(Quantity::audio).map(|length| length.as_secs_f64()).sum();
        return format!("{} of about {} s", count(rows, "recording"), number(seconds / rows as f64));
    }
    if let items @ 1.. = quantities().filter_map(Quantity::items).map(u64::from).sum::<u64>() {
        let (items, tokens) = (
            count(items, if api.has_query() { "document" } else { "text" }),
            number(mean_input(outline).round()),
        );
        return format!("{} with {items} in all, and about {tokens} tokens in each row", count(rows, "row"));
    }
    let given = turns().filter(|turn| matches!(turn.output, ReplyLength::Given(_))).count();
    let recorded = turns().filter(|turn| matches!(turn.output, ReplyLength::Recorded(_))).count();
    let rows = match turns().count() {
        prompts if prompts == outline.len() => {
            count(prompts as u64, if api.generates() { "prompt" } else { "text" })
        }
        turns => {
            format!("{} with {}", count(outline.len() as u64, "conversation"), count(turns as u64, "turn"))
        }
    };
    let lengths = [(given, "the file"), (recorded, "the recorded reply")];
    let lengths = lengths.iter().filter(|&&(turns, _)| turns > 0).map(|(turns, source)| {
        format!("; for {}, the reply’s length comes from {source}", count(*turns as u64, "request"))
    });
    let mean = count(mean_input(outline).round() as u64, "token");
    format!("{rows} of about {mean}{}", lengths.collect::<String>())
}

/// The clause on the files of media in a dataset, or on the recordings whose words are known.
fn describe_media(api: Api, dataset: &Dataset) -> String {
    match api.takes_audio() {
        true => format!("; the spoken text is known for {}", number(dataset.rows_with_spoken_text() as f64)),
        false if dataset.has_media() => ", besides their images, audio or video".into(),
        false => String::new(),
    }
}

/// A warning if the file looks sorted by length. Each step starts at the top of the file, so a longer step would get
/// different lengths.
fn sorted(outline: &DatasetLengths) -> Option<FileWarning> {
    const MIN_ROWS_COMPARED: usize = 50;
    let top = outline.get(..outline.len() / 10).filter(|top| top.len() >= MIN_ROWS_COMPARED)?;
    let (top, all) = (mean_input(top).round(), mean_input(outline).round());
    (top > all * 2.0 || top < all / 2.0).then_some(FileWarning::Sorted { top_tokens: top, all_tokens: all })
}
