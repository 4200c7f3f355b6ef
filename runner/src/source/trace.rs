//! Traces: Azure's, Mooncake's, BurstGPT's and our own, which differ mostly in their names.

use std::time::Duration;

use loadline_shared::draw::{Key, Purpose};
use loadline_shared::format::{clock, count, number};
use loadline_shared::plan::Plan;
use loadline_shared::text::Invalid;
use loadline_shared::workload::{BLOCK_TOKENS, Briefing, Trace, TraceEntry, Turn};
use rand::Rng;
use serde_json::Value;

use super::row::{Position, listed, shown};
use super::{Header, Notes, Result, Row, each_row, times};

const TIMES: [&str; 5] = ["due_ms", "timestamp_ms", "timestamp_s", "timestamp", "time"];
const INPUTS: [&str; 6] = [
    "planned_input_tokens",
    "ContextTokens",
    "input_length",
    "Request tokens",
    "input_tokens",
    "prompt_tokens",
];
const OUTPUTS: [&str; 6] = [
    "GeneratedTokens",
    "output_length",
    "Response tokens",
    "output_tokens",
    "completion_tokens",
    "max_tokens",
];

fn lacking(names: &[&str]) -> Invalid {
    let remedy = format!(
        "The line has {}. A trace is Azure’s, Mooncake’s, BurstGPT’s or a run’s requests.jsonl, or has \
         timestamp_s, input_tokens and output_tokens",
        listed(names.iter().copied())
    );
    Invalid::new("a request’s time or one of its lengths is not there", remedy)
}

pub fn read(path: &str, plan: &Plan, briefing: &mut Briefing) -> Result<Trace> {
    let mut rows = Rows::default();
    let header = Header { needs: &[&TIMES, &INPUTS, &OUTPUTS], lacking: &lacking };
    let mut read = || {
        let mut notes = each_row(path, &header, &mut |row, notes| rows.add(row, plan, notes))?;
        let (mut entries, mut latest) = (std::mem::take(&mut rows.entries), 0.0);
        let seconds = times::seconds(&rows.times, rows.unit.flatten())?;
        for ((entry, &(position, _)), seconds) in entries.iter_mut().zip(&rows.times).zip(seconds) {
            entry.at = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
            // Our own log is in the order in which requests ended.
            if seconds < latest && !rows.is_ours {
                notes.add("a row that is out of order is sent at its own time", position);
            }
            latest = seconds;
        }
        let none = || Invalid::new("it has no request", "Check that it is the right file");
        Ok((Trace::new(entries).ok_or_else(none)?, notes))
    };
    let (trace, notes) = read().map_err(|invalid: Invalid| invalid.at(path))?;
    notes.tell(path, &described(trace.entries()), briefing);
    Ok(trace)
}

/// The entries get their times once all rows have been read.
#[derive(Default)]
struct Rows {
    entries: Vec<TraceEntry>,
    times: Vec<(Position, String)>,
    /// That of a time which is a number, in seconds, as the first row has it.
    unit: Option<Option<f64>>,
    is_ours: bool,
}

impl Rows {
    fn add(&mut self, mut row: Row, plan: &Plan, notes: &mut Notes) -> Result<()> {
        if ![&TIMES[..], &INPUTS, &OUTPUTS].iter().all(|wanted| row.has(wanted)) {
            return Err(lacking(&row.names().collect::<Vec<_>>()));
        }
        let blank = |what: &str| {
            Invalid::new(format!("the request’s {what} is blank"), "Fill it in, or remove the row")
        };
        let (name, time) = row.take(&TIMES)?.ok_or_else(|| blank("time"))?;
        let unit = match name {
            "timestamp_s" => Some(1.0),
            _ if name.ends_with("_ms") || row.has(&["input_length"]) => Some(0.001),
            _ => row.has(&["Request tokens"]).then_some(1.0),
        };
        // Other traces have Mooncake's names for their lengths, and their times in seconds.
        if unit == Some(0.001)
            && !name.ends_with("_ms")
            && !row.has(&["hash_ids"])
            && !shown(&time).contains(':')
        {
            notes.add(
                "a time is taken for milliseconds, as in Mooncake; if it is seconds, name it timestamp_s",
                row.position,
            );
        }
        if *self.unit.get_or_insert(unit) != unit {
            return Err(Invalid::new(
                "the row has other fields than those above",
                "Keep one format in a file",
            ));
        }
        self.is_ours = name == "due_ms";
        // Of the attempts at one request, the last stands for them all.
        if self.is_ours && row.take(&["retry_in_ms"])?.is_some() {
            return Ok(());
        }
        // What a failed request of ours received is not what it was for.
        if self.is_ours && row.take(&["outcome"])?.is_some_and(|(_, outcome)| outcome != "ok") {
            row.take(&["output_tokens"])?;
        }
        let input_tokens = row.take_tokens(&INPUTS)?.ok_or_else(|| blank("input length"))?;
        let output_tokens = row.take_tokens(&OUTPUTS)?.ok_or_else(|| blank("output length"))?;
        let output_tokens = if plan.api().generates() { output_tokens } else { 1 };
        if input_tokens == 0 || output_tokens == 0 {
            notes.add("a failed request, with no input or no output, is left out", row.position);
            return Ok(());
        }
        let length = input_tokens.div_ceil(BLOCK_TOKENS) as usize;
        let blocks =
            if self.is_ours { blocks_of_conversation(&mut row, length)? } else { blocks(&mut row, length)? };
        let asked = Turn { input_tokens, output_tokens };
        self.entries.push(TraceEntry { at: Duration::ZERO, asked, class: class(&mut row, plan)?, blocks });
        self.times.push((row.position, shown(&time).trim().into()));
        Ok(())
    }
}

fn class(row: &mut Row, plan: &Plan) -> Result<Option<u8>> {
    let Some((_, name)) = row.take(&["class"])?.filter(|_| plan.classes.len() > 1) else { return Ok(None) };
    let (name, names) = (shown(&name), || plan.classes.iter().map(|class| class.name.as_str()));
    match names().position(|known| known == name) {
        Some(nth) => Ok(Some(nth as u8)),
        None => Err(Invalid::value(
            &name,
            "a class of the plan",
            format!("Add it, or use one of {}", listed(names())),
        )),
    }
}

/// Mooncake's, of which a prompt has room for `most`.
fn blocks(row: &mut Row, most: usize) -> Result<Box<[u64]>> {
    let Some((_, ids)) = row.take(&["hash_ids"])? else { return Ok(Box::default()) };
    let list: Option<Vec<Value>> = serde_json::from_str(&shown(&ids)).ok();
    let id = |id: &Value| {
        let text = shown(id);
        let whole = text.parse::<f64>().ok().filter(|id| id.fract() == 0.0);
        text.parse::<i128>().ok().or(whole.map(|id| id as i128)).map(|id| id as u64)
    };
    match list.and_then(|list| list.iter().map(id).collect::<Option<Box<[u64]>>>()) {
        None => {
            Err(Invalid::value(&shown(&ids), "a list of hash_ids", "Write whole numbers, as in [0, 1, 2]"))
        }
        Some(blocks) if blocks.len() > most => Err(Invalid::new(
            format!("there are {} hash_ids for a prompt of {}", blocks.len(), count(most as u64, "block")),
            format!(
                "Each stands for {BLOCK_TOKENS} tokens; if this trace has smaller blocks remove them, and if its times are seconds name those timestamp_s"
            ),
        )),
        Some(blocks) => Ok(blocks),
    }
}

/// The turns of one of our own conversations begin alike.
fn blocks_of_conversation(row: &mut Row, length: usize) -> Result<Box<[u64]>> {
    let Some(((_, step), (_, conversation))) = row.take(&["step"])?.zip(row.take(&["conversation"])?) else {
        return Ok(Box::default());
    };
    let key = Key::new(0).with_text(&format!("{step} {conversation}"));
    Ok(key.rng(Purpose::Text, 0).random_iter().take(length).collect())
}

fn described(entries: &[TraceEntry]) -> String {
    let total = |of: fn(Turn) -> u32| number(entries.iter().map(|entry| f64::from(of(entry.asked))).sum());
    format!(
        "{} in {}, with {} input and {} output tokens",
        count(entries.len() as u64, "request"),
        clock(entries.last().map_or(0.0, |last| last.at.as_secs_f64())),
        total(|turn| turn.input_tokens),
        total(|turn| turn.output_tokens),
    )
}
