//! Reads the rows that hold a list of texts: those to embed in one request, or a query and its documents.

use loadline_shared::analysis::warning::files::RowChange;
use loadline_shared::base::text::Invalid;
use loadline_shared::plan::MAX_INPUTS;
use loadline_wire::prompt::as_list;
use serde_json::Value;

use super::row::{Row, as_written, is_blank, matches_any, named_or, names_match};
use super::settings::list_in_cell;
use super::{Notes, Result};

/// The fields that may hold one text to embed, or a list of them.
pub const TEXT_FIELDS: [&str; 8] =
    ["input", "inputs", "texts", "sentences", "sentence", "documents", "document", "passage"];
/// The fields that usually hold one prompt, but may hold a list of texts to embed.
const PROMPT_FIELDS: [&str; 3] = ["text", "prompt", "prompts"];
const QUERY_FIELDS: [&str; 6] = ["query", "queries", "question", "anchor", "prompt", "text"];
/// The fields that may hold a query's documents. A row may have some under each group of names, as MTEB's do.
const DOCUMENT_FIELDS: [&[&str]; 3] = [
    &[
        "documents",
        "texts",
        "passages",
        "docs",
        "candidates",
        "contexts",
        "document",
        "passage",
        "context",
        "text",
    ],
    &["positive", "positives", "pos"],
    &["negative", "negatives", "neg"],
];
/// The fields that hold one document each if a number follows their name.
const NUMBERED_FIELDS: [&str; 6] = ["doc", "document", "passage", "positive", "negative", "candidate"];

/// Whether these field names are those of a query and its documents. `query_field` is what `--prompt-field` names.
pub fn has_documents(names: &[&str], query_field: Option<&str>) -> bool {
    let is_query = |name: &&str| matches_any(name, named_or(&query_field, &QUERY_FIELDS));
    let is_document = |name: &&str| {
        document_sort_key(name).is_some() || DOCUMENT_FIELDS.iter().any(|wanted| matches_any(name, wanted))
    };
    // A field named `text` may hold the query or a document, so the two must be different fields.
    names
        .iter()
        .any(|query| is_query(query) && names.iter().any(|other| other != query && is_document(other)))
}

/// The sort key of a numbered document field, such as `doc1` or `negative_2`: the index in `NUMBERED_FIELDS` of the name
/// without its number, and then the number. Returns `None` for any other field.
fn document_sort_key(name: &str) -> Option<(usize, u64)> {
    let name = name.trim_end();
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let number = name[stem.len()..].parse().ok()?;
    Some((NUMBERED_FIELDS.iter().position(|wanted| names_match(stem, wanted))?, number))
}

/// Takes out a row's query and then its documents. The result is empty if either is blank.
pub fn take_documents(row: &mut Row, query_field: Option<&str>, notes: &mut Notes) -> Result<Vec<String>> {
    let query = row.take(named_or(&query_field, &QUERY_FIELDS))?;
    let query = query.map(|(name, query)| text(&query).map_err(|invalid| invalid.at(name))).transpose()?;
    let mut documents = Vec::new();
    let mut numbered: Vec<String> =
        row.names().filter(|name| document_sort_key(name).is_some()).map(Into::into).collect();
    numbered.sort_by_key(|name| document_sort_key(name));
    let numbered: Vec<&str> = numbered.iter().map(String::as_str).collect();
    for names in DOCUMENT_FIELDS.into_iter().chain(numbered.chunks(1)) {
        if let Some((name, value)) = row.take(names)? {
            documents.extend(texts(name, value, row, notes)?);
        }
    }
    let Some(query) = query.filter(|_| !documents.is_empty()) else { return Ok(Vec::new()) };
    check_count(documents.len())?;
    Ok([query].into_iter().chain(documents).collect())
}

/// Takes out a row's list of texts to embed, if it has one. `field` is what `--prompt-field` names.
pub fn take_texts(row: &mut Row, field: Option<&str>, notes: &mut Notes) -> Result<Option<Vec<String>>> {
    let usual = [&TEXT_FIELDS[..], &PROMPT_FIELDS].concat();
    let wanted = named_or(&field, &usual);
    for (name, value) in row.fields.iter_mut().filter(|(name, _)| matches_any(name, wanted)) {
        *value = list_in_cell(name, value.take())?;
    }
    let is_list = |value: &Value| value.is_array() && value[0]["role"].is_null();
    let Some(list) = row.take_if(wanted, is_list)? else { return Ok(None) };
    let texts = texts("the list of texts", list, row, notes)?;
    check_count(texts.len())?;
    Ok(Some(texts))
}

fn check_count(texts: usize) -> Result<()> {
    if texts > MAX_INPUTS as usize {
        return Err(Invalid::new(
            format!("the row has over {MAX_INPUTS} texts"),
            "Divide it into several rows",
        ));
    }
    Ok(())
}

/// The texts in the field `name`: a list, a single text, or MS MARCO's object with a list.
fn texts(name: &str, value: Value, row: &Row, notes: &mut Notes) -> Result<Vec<String>> {
    let value = list_in_cell(name, value)?;
    let list = value.get("passage_text").unwrap_or(&value);
    let mut texts = Vec::new();
    for item in as_list(list) {
        let item = item.get("text").unwrap_or(item);
        match is_blank(item) {
            true => notes.add(RowChange::EmptyText, row.position),
            false => texts.push(text(item).map_err(|invalid| invalid.at(name))?),
        }
    }
    Ok(texts)
}

fn text(value: &Value) -> Result<String> {
    let remedy = "Give each as a string. Lists of token ids are not read";
    value.as_str().map(Into::into).ok_or_else(|| Invalid::value(&as_written(value), "a text", remedy))
}
