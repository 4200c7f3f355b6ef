//! Reads a dataset whose rows are texts: prompts, conversations, or lists to embed or to rerank.

use loadline_shared::analysis::warning::files::RowChange;
use loadline_shared::base::format::{count, number};
use loadline_shared::base::text::Invalid;
use loadline_shared::load::workload::{DatasetLengths, Quantity, ReplyLength, RowTurn};
use loadline_shared::plan::endpoint::Api;
use loadline_shared::plan::{Class, MAX_TURNS, Plan};
use loadline_wire::prompt;
use serde_json::Value;

use super::answer::{AnswerField, RowAnswer};
use super::builder::{DatasetBuilder, ReadRows};
use super::choices::Convention;
use super::location::Location;
use super::media_parts::RowMedia;
use super::messages::Division;
use super::row_lengths::mean_input;
use super::shape::{ParsedRow, RowParser};
use super::{HeaderRules, Notes, Result, Row, each_row};
use crate::input::tokenizer::Estimator;

/// Reads the rows of the file at `location`.
pub fn read(
    location: &Location,
    plan: &Plan,
    class: &Class,
    estimator: &mut Estimator<'_>,
) -> Result<ReadRows> {
    if location.path.is_dir() {
        let remedy = "Name a file in it. A folder of audio needs --api transcriptions";
        return Err(Invalid::new("it is a folder", remedy));
    }
    let (api, answer_field) = (plan.api(), AnswerField::of(class));
    let division = match class.turns {
        None => Division::Whole,
        Some(_) if plan.inferred.turns.contains_key(&class.name) => Division::AtAnswers,
        Some(_) => Division::AtCalls,
    };
    let parser = RowParser { api, prompt_field: class.prompt_field.as_deref(), division, answer_field };
    let (mut rows, mut convention, mut first_model) =
        (DatasetBuilder::default(), Convention::default(), None);
    let mut take = |mut row: Row, notes: &mut Notes| {
        let position = row.position;
        let media = api.has_messages().then(|| RowMedia::take(&mut row)).transpose()?;
        let mut parsed_row = parser.shape(row, notes)?;
        if parsed_row.dataset_turns.is_empty() {
            return Ok(());
        }
        check(api, &parsed_row)?;
        if let Some(media) = media {
            let turns = &mut parsed_row.dataset_turns;
            rows.has_media |= media.attach(api, turns, &location.folder, &mut rows.dataset.media)?;
        }
        if answer_field.is_some() {
            let Some(RowAnswer { answer, meanings, .. }) = parsed_row.answer.take() else {
                notes.add(RowChange::NoAnswer, position);
                return Ok(());
            };
            rows.digest.add_text(&answer.text().unwrap_or_default());
            convention.add(rows.dataset.answers.len(), position, meanings);
            rows.dataset.answers.push(answer);
            // A graded reply must be free to be longer than a recorded one.
            parsed_row.dataset_turns.iter_mut().for_each(|turn| turn.reply = None);
        }
        if let Some(model) = parsed_row.model.take() {
            let sent = class.model.as_deref().or(plan.named_model()).map(Value::from);
            if model != *first_model.get_or_insert(sent.unwrap_or(model.clone())) {
                notes.add(RowChange::ModelReplaced, position);
            }
        }
        rows.add(parsed_row, api, estimator)
    };
    let header = HeaderRules {
        fits: &|names| parser.finds_prompt(names),
        missing_fields_error: &|names| parser.missing_fields_error(names),
        allows_plain_text: true,
    };
    let notes = each_row(&location.path.to_string_lossy(), &header, &mut take)?;
    convention.apply(&mut rows.dataset.answers)?;
    if rows.outline.is_empty() {
        let cause = format!("it has no row with a prompt{}", answer_field.map_or("", |_| " and an answer"));
        return Err(Invalid::new(cause, "Check that it is the right file"));
    }
    check_lists(api, class, &mut rows.outline)?;
    let files = if rows.dataset.has_media() { ", besides their images, audio or video" } else { "" };
    Ok(ReadRows { description: describe(api, &rows.outline) + files, rows, notes })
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

/// Refuses a row that `api` cannot send.
pub fn check(api: Api, parsed_row: &ParsedRow) -> Result<()> {
    let mut messages = parsed_row.dataset_turns.iter().flat_map(|turn| &turn.messages);
    if !api.has_messages() && (parsed_row.fields.contains_key("tools") || !messages.all(prompt::is_plain)) {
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

/// A summary of the dataset for the user.
fn describe(api: Api, outline: &DatasetLengths) -> String {
    let turns = || outline.iter().flatten();
    let rows = outline.len() as u64;
    if let items @ 1.. = turns().filter_map(|turn| turn.quantity?.items()).map(u64::from).sum::<u64>() {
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
