//! Draws what each turn of one conversation adds: its lengths, its source and its waits.

use std::sync::Arc;
use std::time::Duration;

use super::{Pick, Script, quantile};
use crate::base::draw::{Key, Purpose};
use crate::base::units::{Count, Span};
use crate::load::arrivals::Pace;
use crate::load::step::Load;
use crate::load::workload::{
    Conversation, Dependency, History, Leaving, Origin, Part, Prefix, Quantity, SessionLink, Trace, Trigger,
    Turn, TurnGraph,
};
use crate::plan::{Class, WaitTime};

/// A canary's prompt has room for its code and its question.
const MIN_CANARY_INPUT: u32 = 40;
/// A canary's reply has room for a sentence and the code.
const MIN_CANARY_OUTPUT: u32 = 48;

impl Script {
    pub(super) fn conversation(&self, pick: Pick, prefix: Option<Prefix>, mut reusable: u32) -> Conversation {
        let Pick { index, class, place, .. } = pick;
        let source = &self.workload.sources[class];
        let parts: Arc<[Part]> =
            (0..pick.turns).map(|turn| self.with_canary(self.part(pick, turn), pick, turn)).collect();
        // A canary repeats no row, so it needs no new salt, which would also change its shared prefix.
        let mut pass = match parts[0].origin {
            Origin::Canary { .. } => 0,
            _ => self.pass_of(class, place),
        };
        let (mut graph, mut is_partial) = (None, false);
        if let Some(trace) = self.workload.trace() {
            (reusable, pass) = (parts[0].reusable, self.session(index).1);
            is_partial = pick.turns < trace.turns_within(self.session(index).0, u64::MAX);
            graph = parts
                .get(1)
                .filter(|part| part.history == History::Included)
                .map(|_| self.graph(trace, pick));
        }
        let mut asked = parts[0].new;
        asked.input_tokens += prefix.map_or(0, |prefix| prefix.tokens);
        let is_synthetic = source.rows.is_empty() && self.workload.trace().is_none();
        let context_window = source.class.context_window.map(Count::get).or(self.context_window);
        Conversation {
            index,
            class,
            key: self.keys[class],
            pass,
            prefix,
            parts,
            turn: 0,
            asked,
            reusable,
            is_reference: false,
            wait: Duration::ZERO,
            is_session: self.workload.mix.classes[class].turns > 1.0,
            is_partial,
            graph,
            context_window: context_window
                .filter(|_| is_synthetic && source.class.compacts())
                .and_then(|window| window.try_into().ok()),
            answered_calls: 0,
        }
    }

    fn class(&self, pick: Pick) -> &Class {
        &self.workload.sources[pick.class].class
    }

    fn key_of_turn(&self, pick: Pick, turn: u32) -> Key {
        if turn == 0 { self.keys[pick.class] } else { self.keys[pick.class].with(turn.into()) }
    }

    /// The quantile of one draw for a turn.
    fn draw(&self, pick: Pick, turn: u32, purpose: Purpose) -> f64 {
        quantile(self.key_of_turn(pick, turn), purpose, pick.nth, self.traffic.step.kind.evens_out_lengths())
    }

    /// The wait after the reply to `turn`. Capacity does not depend on waits, so the search for capacity has none.
    fn wait_after(&self, pick: Pick, turn: u32, wait: Option<WaitTime>) -> Duration {
        let wait = wait.filter(|_| self.traffic.step.kind.is_judged());
        wait.map_or(Duration::ZERO, |wait| wait.at(self.draw(pick, turn, Purpose::Think)))
    }

    /// `part`, or a canary of the same lengths in its place. Only a last turn can be a canary, so that no later turn
    /// repeats the short reply.
    fn with_canary(&self, part: Part, pick: Pick, turn: u32) -> Part {
        let share = self.class(pick).canary_share();
        let draw = |purpose: Purpose| quantile(self.keys[pick.class], purpose, pick.nth, true);
        let may_be_canary = self.has_canaries && share > 0.0 && turn + 1 == pick.turns;
        if !may_be_canary || draw(Purpose::Canary) >= share * f64::from(pick.turns) {
            return part;
        }
        let new = Turn {
            input_tokens: part.new.input_tokens.max(MIN_CANARY_INPUT),
            output_tokens: part.new.output_tokens.max(MIN_CANARY_OUTPUT),
        };
        let depth = (draw(Purpose::Depth) * 100.0).round() as u8;
        Part {
            new,
            origin: Origin::Canary { depth, replaces_recorded: part.origin != Origin::Words },
            // The canary takes the place of any recorded reply too, so it follows the server's.
            history: if part.history == History::Recorded { History::Live } else { part.history },
            reusable: 0,
            ..part
        }
    }

    fn part(&self, pick: Pick, turn: u32) -> Part {
        let (source, class) = (&self.workload.sources[pick.class], self.class(pick));
        let part = Part {
            new: Turn { input_tokens: 0, output_tokens: 1 },
            quantity: source.api.has_items().then_some(Quantity::Items(1)),
            think: self.wait_after(pick, turn, class.think),
            origin: Origin::Words,
            is_question: class.is_graded(),
            history: History::Live,
            is_tool_result: false,
            tool_tokens: class
                .tool_tokens
                .as_ref()
                .map(|length| length.at(self.draw(pick, turn, Purpose::ToolLength))),
            tool_time: turn.checked_sub(1).map_or(Duration::ZERO, |before| {
                self.wait_after(pick, before, class.tool_time.or(class.think))
            }),
            reusable: 0,
            agent: 0,
            leaving: self.leaving(pick, turn),
        };
        match self.workload.trace() {
            Some(trace) => self.of_trace(trace, part, pick, turn),
            None if source.gathers_texts() => self.of_texts(part, pick),
            None if source.api.takes_audio() && source.rows.is_empty() => {
                let length = class.audio_length().at(self.draw(pick, turn, Purpose::Audio));
                Part { quantity: Some(Quantity::of_audio(length)), ..part }
            }
            None => self.of_class(part, pick, turn),
        }
    }

    /// Completes `part` from the class's lengths, or from its dataset.
    fn of_class(&self, mut part: Part, pick: Pick, turn: u32) -> Part {
        let (source, class) = (&self.workload.sources[pick.class], self.class(pick));
        let (input_tokens, output, calls_tools) = if source.rows.is_empty() {
            part.is_tool_result = turn > 0 && class.assumes_tool_calls();
            let result = part.tool_tokens.filter(|_| part.is_tool_result);
            let input = result
                .unwrap_or_else(|| class.input_length().at(self.draw(pick, turn, Purpose::InputLength)));
            (input, class.output_length(), class.assumes_tool_calls())
        } else {
            let (later_rows, turn) = if source.is_chained { (turn.into(), 0) } else { (0, turn as usize) };
            let row = self.row(pick.class, pick.place + later_rows);
            let (row_turn, next) = (source.rows[row][turn], source.rows[row].get(turn + 1));
            part.is_question &= next.is_none();
            (part.origin, part.history) = (Origin::Row { row, turn }, row_turn.history);
            part.is_tool_result = row_turn.is_tool_result;
            part.quantity = row_turn.quantity.or(part.quantity);
            (
                row_turn.input_tokens,
                source.output_length(row_turn),
                next.is_some_and(|next| next.is_tool_result),
            )
        };
        if calls_tools && turn + 1 < pick.turns {
            part.think = self.wait_after(pick, turn, class.tool_time.or(class.think));
        }
        let output_tokens = output.at(self.draw(pick, turn, Purpose::OutputLength));
        let scale = self.traffic.step.prompt_scale;
        let input_tokens = scale.map_or(input_tokens, |scale| scale.apply(input_tokens, output_tokens));
        Part { new: Turn { input_tokens, output_tokens }, ..part }
    }

    /// Completes `part` from its entry of the trace.
    fn of_trace(&self, trace: &Trace, mut part: Part, pick: Pick, turn: u32) -> Part {
        let entry = trace.entry_of(self.session(pick.index).0, turn);
        if let Some(link) = self.link(trace, pick, turn) {
            (part.history, part.is_tool_result, part.agent) = (link.history, link.is_tool_result, link.agent);
            part.tool_time = self.delay(link, link.recorded_wait(), pick, turn);
        }
        if let Some(next) = self.link(trace, pick, turn + 1) {
            part.think = self.delay(next, next.recorded_wait(), pick, turn + 1);
        }
        Part {
            new: trace.entries()[entry].asked,
            origin: Origin::Entry(entry),
            reusable: trace.reusable(entry),
            ..part
        }
    }

    fn link<'a>(&self, trace: &'a Trace, pick: Pick, turn: u32) -> Option<&'a SessionLink> {
        let entry = (turn < pick.turns).then(|| trace.entry_of(self.session(pick.index).0, turn))?;
        trace.entries()[entry].link.as_deref()
    }

    /// The wait before a trace's `turn`: the class's own, or else the `recorded` one at the speed of the replay.
    fn delay(&self, link: &SessionLink, recorded: Duration, pick: Pick, turn: u32) -> Duration {
        let speed = match self.traffic.step.load {
            Load::Open(Pace::Replay { speed, .. }) => speed,
            _ => 1.0,
        };
        let recorded =
            Duration::try_from_secs_f64(recorded.as_secs_f64() / speed).unwrap_or(Span::MAX).min(Span::MAX);
        let wait = link.chosen_wait(self.class(pick)).unwrap_or(WaitTime::fixed(recorded));
        self.wait_after(pick, turn.saturating_sub(1), Some(wait))
    }

    fn graph(&self, trace: &Trace, pick: Pick) -> Arc<TurnGraph> {
        let dependencies = |turn: u32| {
            let Some(link) = self.link(trace, pick, turn) else { return Vec::new() };
            let timed = |&dependency: &Dependency| {
                // A wait that the class chooses follows replies. A recorded wait from a start would outlast it.
                let is_replaced =
                    dependency.trigger == Trigger::Start && link.chosen_wait(self.class(pick)).is_some();
                let delay =
                    if is_replaced { Duration::ZERO } else { self.delay(link, dependency.delay, pick, turn) };
                Dependency { delay, ..dependency }
            };
            link.dependencies.iter().map(timed).collect()
        };
        Arc::new(TurnGraph::new((0..pick.turns).map(dependencies)))
    }

    /// When the user of a turn hangs up. The search for capacity needs whole replies, so its users never do.
    fn leaving(&self, pick: Pick, turn: u32) -> Leaving {
        let class = self.class(pick);
        if !class.has_users_who_leave() || !self.traffic.step.kind.is_judged() {
            return Leaving::default();
        }
        // The draws are even, so that any stretch of the step has the share that was asked for.
        let draw = quantile(self.key_of_turn(pick, turn), Purpose::Cancel, pick.nth, true);
        let cancel = class.cancel.filter(|cancel| draw < cancel.share.fraction());
        Leaving {
            cancel_after: cancel.map(|cancel| cancel.after.at(draw / cancel.share.fraction())),
            patience: class.patience.map(|patience| patience.0),
        }
    }
}
