//! The sessions of one class that began in one step, put together from the records of their turns.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::cache_lookup::{CacheLookup, EarlierPrompts};
use super::{Sample, SampleOutcome};
use crate::base::units::Time;
use crate::log::record::{Failure, Record};
use crate::log::session::SessionTurn;
use crate::log::tokens::Tokens;
use crate::plan::metric::PerMetric;

/// The turns are kept of this many finished sessions, and of the slowest.
const KEPT_EXAMPLES: usize = 5;

/// The totals of one session.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Session {
    /// When the first turn fell due.
    pub due: Time,
    /// When the latest turn ended.
    pub ended: Time,
    /// How the session ended: as the turn that ended it early, if one did. `None` while turns are missing.
    pub outcome: Option<SampleOutcome>,
    /// The number of turns that succeeded, or that the user cancelled.
    pub turns: u32,
    /// The number of times that a summary replaced the history.
    pub compactions: u32,
    /// The server refused a turn because it did not fit the model's context window.
    pub is_beyond_context: bool,
    /// The tokens of all the attempts at its turns. An abandoned reply counts with the tokens that came.
    pub tokens: Tokens,
    /// The time in which at least one of its requests was at the server. Only a finished session has this.
    pub at_server: Duration,
    /// The generator's own lateness, over all the turns.
    lag: Duration,
}

/// The times of one turn, for drawing its session.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct TurnTimes {
    /// The agent that sent the turn. 0 is the main agent.
    pub agent: u32,
    /// The wait since the same agent's last reply.
    pub pause: Option<Duration>,
    /// The wait was for tool results.
    pub has_tool_results: bool,
    /// A summary replaced the history before this turn.
    pub is_compacted: bool,
    /// When the server was first asked.
    pub began: Time,
    /// When the first token came, or without a stream the whole reply.
    pub first_token: Time,
    /// When the reply ended.
    pub ended: Time,
    /// The tokens of the request.
    pub tokens: Tokens,
}

/// A session with the times of its turns, in the order in which they began.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct SessionExample {
    /// The session's totals.
    pub session: Session,
    /// The turns that succeeded, or that the user cancelled.
    pub turns: Vec<TurnTimes>,
}

/// A session of which further records may come.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
struct OpenSession {
    so_far: SessionExample,
    /// The first turn fell due in the step's window.
    is_measured: bool,
    prompts: EarlierPrompts,
}

/// The sessions of one class that began in one step. A session is measured if it began in the window, however late it
/// ends.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Sessions {
    /// The measured sessions that are over.
    ended: Vec<Session>,
    /// The other sessions, measured or not, by the indexes of their conversations.
    open: BTreeMap<u64, OpenSession>,
    /// The number of sessions that are over, measured or not.
    pub(crate) ended_count: u64,
    /// When the latest turn of any session fell due, so the load was on until then.
    last_due: Time,
    first_examples: Vec<SessionExample>,
    slowest: Option<SessionExample>,
}

impl Session {
    /// The time from falling due to the end of the latest turn.
    pub fn time(&self) -> Duration {
        self.ended.saturating_sub(self.due)
    }

    /// The session as a sample whose only latency is its whole time, so that it is judged as a request is.
    pub(crate) fn sample(&self) -> Sample {
        Sample {
            outcome: self.outcome.unwrap_or(SampleOutcome::Cancelled),
            due: self.due,
            age: self.time(),
            delay: Some(Duration::ZERO),
            lag: self.lag,
            latency: PerMetric { session: Some(self.time()), ..PerMetric::default() },
            ..Sample::default()
        }
    }
}

impl SessionExample {
    fn add(&mut self, record: &Record, sample: &Sample, place: SessionTurn) {
        let session = &mut self.session;
        let mut tokens = record.billed_tokens();
        if record.hang_up.is_some() {
            tokens.output = record.useful_tokens().into();
        }
        session.tokens += tokens;
        if !record.is_last() || session.outcome.is_some() {
            return;
        }
        session.ended = session.ended.max(record.ended);
        session.lag += record.lag;
        session.compactions += u32::from(place.is_compacted);
        if !record.lets_session_go_on() {
            session.outcome = Some(sample.outcome);
            session.is_beyond_context = record.error.as_ref().is_some_and(Failure::is_beyond_context);
            return;
        }
        let SessionTurn { agent, pause, has_tool_results, is_compacted, .. } = place;
        // The wait for a retry is the server's doing.
        let began = if record.attempt > 0 { record.due } else { sample.tried() };
        let (first_token, ended) = (record.first_token(), record.ended);
        self.turns.push(TurnTimes {
            agent,
            pause,
            has_tool_results,
            is_compacted,
            began,
            first_token,
            ended,
            tokens,
        });
        session.turns += 1;
        if session.turns >= place.turns {
            session.outcome =
                Some(if place.is_partial { SampleOutcome::Cancelled } else { SampleOutcome::Ok });
            self.turns.sort_by_key(|turn| turn.began);
            session.at_server = time_at_server(&self.turns);
        }
    }
}

/// The time that `turns` cover, which must be in the order in which they began. Overlaps count once.
fn time_at_server(turns: &[TurnTimes]) -> Duration {
    let (mut total, mut covered_until) = (Duration::ZERO, Time::ZERO);
    for turn in turns {
        total += turn.ended.saturating_sub(turn.began.max(covered_until));
        covered_until = covered_until.max(turn.ended);
    }
    total
}

impl Sessions {
    /// Adds an attempt at a turn, and returns what the server's cache held of the session's earlier turns.
    pub(super) fn add(
        &mut self,
        record: &Record,
        sample: &Sample,
        place: SessionTurn,
    ) -> Option<CacheLookup> {
        self.last_due = self.last_due.max(record.due);
        let open = self.open.entry(record.conversation).or_default();
        let was_over = open.so_far.session.outcome.is_some();
        open.so_far.session.due = place.due;
        open.is_measured |= record.turn == 0 && record.measured;
        open.so_far.add(record, sample, place);
        let lookup = (record.is_ok() && place.agent == 0).then(|| open.prompts.add(record)).flatten();
        let Session { outcome, turns, .. } = open.so_far.session;
        self.ended_count += u64::from(outcome.is_some() && !was_over);
        // Other turns of a session that has failed may still be in flight.
        let awaits_records = outcome.is_none() || (place.may_overlap && turns < place.turns);
        if !awaits_records
            && let Some(over) = self.open.remove(&record.conversation).filter(|over| over.is_measured)
        {
            self.keep(over.so_far);
        }
        lookup
    }

    fn keep(&mut self, example: SessionExample) {
        self.ended.push(example.session);
        if example.session.outcome != Some(SampleOutcome::Ok) {
            return;
        }
        if self.first_examples.len() < KEPT_EXAMPLES {
            self.first_examples.push(example.clone());
        }
        if self.slowest.as_ref().is_none_or(|slowest| slowest.session.time() < example.session.time()) {
            self.slowest = Some(example);
        }
    }

    /// Whether no session began in the step.
    pub fn is_empty(&self) -> bool {
        self.open.is_empty() && self.ended_count == 0
    }

    /// Whether a measured session still has turns to come.
    pub(crate) fn has_unfinished(&self) -> bool {
        self.open.values().any(|open| open.is_measured && open.so_far.session.outcome.is_none())
    }

    /// The measured sessions, in the order of falling due. One that lacks turns lasts until the load was stopped.
    pub fn measured(&self) -> Vec<Session> {
        let open = self.open.values().filter(|open| open.is_measured).map(|open| match open.so_far.session {
            session @ Session { outcome: None, ended, .. } => {
                Session { ended: ended.max(self.last_due), ..session }
            }
            session => session,
        });
        let mut all: Vec<Session> = self.ended.iter().copied().chain(open).collect();
        all.sort_by_key(|session| session.due);
        all
    }

    /// The slowest finished session.
    pub fn slowest(&self) -> Option<&SessionExample> {
        self.slowest.as_ref()
    }

    /// The kept session whose time is closest to `time`.
    pub fn closest_to(&self, time: Duration) -> Option<&SessionExample> {
        self.first_examples.iter().min_by_key(|example| example.session.time().abs_diff(time))
    }

    /// Only the sessions whose turns are kept, which is enough for charts.
    pub(super) fn examples_only(&self) -> Self {
        Self { first_examples: self.first_examples.clone(), slowest: self.slowest.clone(), ..Self::default() }
    }
}
