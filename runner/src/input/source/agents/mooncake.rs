//! The fields by which a row of a Mooncake trace belongs to a session, or waits for other rows.

use std::collections::HashMap;

use loadline_shared::base::text::Invalid;
use loadline_shared::load::workload::History;
use loadline_wire::tools;
use serde_json::Value;

use super::link::Wait;
use super::{RecordedRequest, blocks_of, unknown_request};
use crate::input::source::Result;
use crate::input::source::number::parse_number;
use crate::input::source::row::{Row, as_written, matches_any};

const DELAY_FIELDS: [&str; 2] = ["delay", "delay_ms"];

/// Whether rows with these fields may belong to sessions. BurstGPT has session ids too, but its rows stand alone.
pub fn may_have_sessions(names: &[&str]) -> bool {
    let has = |wanted: &[&str]| names.iter().any(|name| matches_any(name, wanted));
    has(&["session_id", "wait_for"]) && !has(&["Request tokens"])
}

/// What one row says about its place among the others.
#[derive(Debug, Default)]
pub struct Place {
    session: Option<String>,
    id: Option<String>,
    /// The ids of the requests that the row waits for, if it lists them.
    wait_for: Option<Vec<String>>,
    delay_s: Option<f64>,
    tool_wait_s: Option<f64>,
    /// The row's text is only the user's next message.
    has_new_text: bool,
    /// The row gives its text in place of a length.
    pub has_text: bool,
    /// The row gives its time.
    pub has_time: bool,
}

impl Place {
    /// Takes the fields out of `row`.
    pub fn take(row: &mut Row) -> Result<Self> {
        let mut seconds = |names: &[&str]| {
            let Some((name, value)) = row.take(names)? else { return Ok(None) };
            let text = as_written(&value);
            let ms = value.as_f64().or_else(|| parse_number(text.trim(), '.')).filter(|&ms| ms >= 0.0);
            let invalid =
                || Invalid::value(&text, "a wait", "Give milliseconds, such as 1500 or 2.5").at(name);
            ms.map(|ms| Some(ms / 1e3)).ok_or_else(invalid)
        };
        let (delay_s, tool_wait_s) = (seconds(&DELAY_FIELDS)?, seconds(&["tool_wait_ms"])?);
        let wait_for = row.take(&["wait_for"])?.map(|(_, ids)| match tools::parsed(ids) {
            Value::Array(ids) => ids.iter().map(as_written).collect(),
            id => vec![as_written(&id)],
        });
        // Dynamo writes these beside `wait_for`, which says the same.
        for name in ["branches", "prefix_reset", "tool_events"] {
            row.take(&[name])?;
        }
        let mut name = |field: &str| row.take(&[field]).map(|taken| taken.map(|(_, name)| as_written(&name)));
        let (session, id) = (name("session_id")?, name("request_id")?);
        Ok(Self {
            session,
            id,
            wait_for,
            delay_s,
            tool_wait_s,
            has_new_text: row.has(&["text_input"]),
            ..Self::default()
        })
    }

    /// Whether the row says what or how long it waits for.
    pub fn has_wait(&self) -> bool {
        self.wait_for.is_some() || self.delay_s.is_some()
    }

    /// Whether the row is due at its own time, and not after a delay.
    fn is_timed(&self) -> bool {
        self.has_time && self.delay_s.is_none()
    }

    fn wait_s(&self) -> f64 {
        self.delay_s.unwrap_or(0.0) + self.tool_wait_s.unwrap_or(0.0)
    }
}

/// Sets what each request waits for. `places` has one for each of them.
pub fn connect(requests: &mut [RecordedRequest], places: &[Place], block_tokens: u32) -> Result<()> {
    let ids: HashMap<&str, usize> =
        places.iter().zip(0..).filter_map(|(place, nth)| Some((place.id.as_deref()?, nth))).collect();
    let lists_waits = places.iter().any(|place| place.wait_for.is_some());
    let mut latest: HashMap<&str, usize> = HashMap::new();
    let before: Vec<Option<usize>> = (places.iter().zip(0..))
        .map(|(place, nth)| latest.insert(place.session.as_deref()?, nth).filter(|_| !lists_waits))
        .collect();
    let gives_additions = gives_additions(requests, places, &before);
    let prompts_grow = holds_for_most(&before, |nth, before| {
        requests[nth].asked.input_tokens > requests[before].asked.input_tokens
    });
    for (nth, place) in places.iter().enumerate() {
        let since_before = before[nth].map(|before| requests[nth].at - requests[before].at);
        let request = &mut requests[nth];
        for id in place.wait_for.iter().flatten() {
            let on = *ids.get(id.as_str()).ok_or_else(|| unknown_request(id, request.position))?;
            request.waits.push(Wait::after(on, place.wait_s()));
        }
        if let Some((before, since_before)) = before[nth].zip(since_before) {
            let is_timed = place.is_timed();
            request.keeps_its_time = is_timed && !gives_additions;
            request.waits.push(Wait::after(
                before,
                if is_timed && gives_additions { since_before } else { place.wait_s() },
            ));
        }
        request.is_tool_result = place.tool_wait_s > Some(0.0);
        request.agent = place.session.clone().unwrap_or_default();
        if gives_additions {
            request.history = History::Live;
        } else if let Some(session) =
            place.session.as_ref().filter(|_| prompts_grow && request.blocks.is_empty() && !place.has_text)
        {
            request.blocks = blocks_of(session, request.asked.input_tokens.div_ceil(block_tokens));
        }
    }
    Ok(())
}

/// Whether a session's later rows give only what they add, as AIPerf reads them. Dynamo reads whole prompts, which
/// begin as the prompt before them does, and are mostly longer. A log with a time in each row has whole prompts too.
fn gives_additions(requests: &[RecordedRequest], places: &[Place], before: &[Option<usize>]) -> bool {
    holds_for_most(before, |nth, before| {
        let (request, before) = (&requests[nth], &requests[before]);
        match request.blocks.first().zip(before.blocks.first()) {
            _ if places[nth].has_text => places[nth].has_new_text,
            _ if places[nth].is_timed() => false,
            Some((first, first_before)) => first != first_before,
            None => request.asked.input_tokens <= before.asked.input_tokens,
        }
    })
}

/// Whether `holds` is true of most later turns. It is given the index of each, and that of the turn `before` it.
fn holds_for_most(before: &[Option<usize>], holds: impl Fn(usize, usize) -> bool) -> bool {
    let later_turns = || before.iter().enumerate().filter_map(|(nth, before)| Some((nth, (*before)?)));
    later_turns().filter(|&(nth, before)| holds(nth, before)).count() * 2 > later_turns().count()
}
