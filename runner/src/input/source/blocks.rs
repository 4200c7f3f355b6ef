//! The `hash_ids` of a trace, which name the blocks that each prompt is made of, and the size of those blocks.

use loadline_shared::base::text::Invalid;
use loadline_shared::load::workload::TraceEntry;
use serde_json::Value;

use super::Result;
use super::row::{Position, Row, as_written};

/// The block sizes, in tokens, that are tried if the format's usual size does not fit.
const FALLBACK_SIZES: [u32; 5] = [16, 32, 64, 128, 256];

/// Takes the `hash_ids` out of a row. They may be a JSON list, or such a list as text in a table's cell.
pub fn take_ids(row: &mut Row) -> Result<Box<[u64]>> {
    let Some((_, ids)) = row.take(&["hash_ids"])? else { return Ok(Box::default()) };
    let parsed: Option<Value> = ids.as_str().and_then(|text| serde_json::from_str(text).ok());
    let id = |id: &Value| {
        id.as_u64().or_else(|| {
            let text = as_written(id);
            let whole = text.parse::<f64>().ok().filter(|id| id.fract() == 0.0);
            text.parse::<i128>().ok().or(whole.map(|id| id as i128)).map(|id| id as u64)
        })
    };
    let list = parsed.as_ref().unwrap_or(&ids).as_array().and_then(|list| list.iter().map(id).collect());
    list.ok_or_else(|| {
        Invalid::value(&as_written(&ids), "a list of hash_ids", "Write whole numbers, as in [0, 1, 2]")
    })
}

/// The number of tokens in a block.
///
/// It is `usual` if no prompt has more ids than blocks of that size, since ids may cover only the start of a prompt.
/// Otherwise it is the size at which every prompt has one id for each block, with or without a last, partial block.
pub fn block_size(
    entries: &[TraceEntry],
    usual: u32,
    position_of: impl Fn(usize) -> Position,
) -> Result<u32> {
    let has_excess =
        |entry: &TraceEntry| entry.blocks.len() as u32 > entry.asked.input_tokens.div_ceil(usual);
    let Some(excess) = entries.iter().position(has_excess) else { return Ok(usual) };
    let covers = |entry: &TraceEntry, block_size: u32| {
        let tokens = entry.asked.input_tokens;
        entry.blocks.is_empty()
            || (tokens / block_size..=tokens.div_ceil(block_size)).contains(&(entry.blocks.len() as u32))
    };
    FALLBACK_SIZES.into_iter().find(|&block_size| entries.iter().all(|entry| covers(entry, block_size))).ok_or_else(|| {
        let (ids, tokens) = (entries[excess].blocks.len(), entries[excess].asked.input_tokens);
        let cause = format!(
            "there are {ids} hash_ids for a prompt of {tokens} tokens, which is too many for blocks of {usual}, \
             and no smaller size fits every row"
        );
        let remedy = "Give one id for each block, whose size is a power of two from 16 to 512, or remove the ids";
        Invalid::new(cause, remedy).at(position_of(excess))
    })
}
