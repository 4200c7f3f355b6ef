//! Estimates the tokens in the rows of a dataset or a trace.

use loadline_shared::load::workload::{History, ReplyLength, RowTurn};
use loadline_shared::plan::endpoint::Api;
use loadline_wire::prompt;
use serde_json::Value;

use super::messages::DatasetTurn;
use super::shape::ParsedRow;
use crate::input::tokenizer::Estimator;

/// The input and output lengths of each turn of a row. The row must have a turn.
pub fn lengths(parsed_row: &ParsedRow, api: Api, estimator: &mut Estimator<'_>) -> Vec<RowTurn> {
    let mut tools = parsed_row.fields.get("tools").map(|tools| estimator.tokens(&tools.to_string()));
    let turn = |turn: &DatasetTurn| {
        let of_messages: Vec<u32> = turn.messages.iter().map(|message| tokens(message, estimator)).collect();
        let recorded = turn.reply.as_ref().map(|reply| tokens(reply, estimator));
        // The tools count only in the first turn.
        let input_tokens = of_messages.iter().sum::<u32>().max(1) + tools.take().unwrap_or(0);
        RowTurn {
            input_tokens,
            context_tokens: longest_of_list(api, &of_messages).unwrap_or(input_tokens),
            output: match (turn.output_tokens, recorded) {
                (Some(given), _) => ReplyLength::Given(given),
                (None, Some(recorded @ 1..)) => ReplyLength::Recorded(recorded),
                (None, _) => ReplyLength::Unknown,
            },
            quantity: parsed_row.quantity,
            history: if turn.has_recorded_reply { History::Recorded } else { History::Live },
            is_tool_result: turn.has_recorded_reply
                && turn.messages.last().is_some_and(|last| last["role"] == "tool"),
        }
    };
    parsed_row.dataset_turns.iter().map(turn).collect()
}

/// The tokens of a message's text, tool calls and reasoning.
fn tokens(message: &Value, estimator: &mut Estimator<'_>) -> u32 {
    let functions = prompt::items(&message["tool_calls"]).map(|call| &call["function"]);
    let calls = functions.flat_map(|function| [&function["name"], &function["arguments"]]);
    let thinking = prompt::items(&message[prompt::THINKING_BLOCKS]).map(|block| &block["thinking"]);
    let reasoning = thinking.chain(message.get("reasoning_content").or(message.get("reasoning")));
    let texts = prompt::texts(&message["content"]).chain(calls.chain(reasoning).filter_map(Value::as_str));
    texts.map(|text| estimator.tokens(text)).sum()
}

/// The most tokens that a model reads at once of a list of `texts`: one text, or the query and one document. Returns
/// `None` if the API takes no list.
fn longest_of_list(api: Api, texts: &[u32]) -> Option<u32> {
    match texts {
        _ if !api.has_items() => None,
        [query, documents @ ..] if api.has_query() => Some(query + documents.iter().max()?),
        _ => texts.iter().copied().max(),
    }
}

/// The mean input tokens of the turns of `rows`.
pub fn mean_input(rows: &[Vec<RowTurn>]) -> f64 {
    let turns = || rows.iter().flatten();
    turns().map(|turn| f64::from(turn.input_tokens)).sum::<f64>() / turns().count() as f64
}
