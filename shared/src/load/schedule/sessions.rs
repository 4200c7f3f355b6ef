//! The sessions that one thread has begun: when each began, and which of its turns may follow.

use std::collections::{BTreeMap, HashMap};

use crate::base::units::Time;
use crate::load::workload::{Conversation, Trigger};
use crate::log::session::SessionTurn;

/// A turn of a session with a graph, all of whose dependencies have been met.
#[derive(Debug)]
pub struct ReadyTurn<T> {
    /// When the turn falls due.
    pub due: Time,
    /// The conversation, at that turn.
    pub conversation: T,
}

#[derive(Debug)]
struct Session {
    began: Time,
    /// The user who sends the session, in a closed load.
    user: Option<u64>,
    /// The conversation at its first turn.
    first: Conversation,
    /// When the latest reply to each agent ended.
    last_replies: BTreeMap<u32, Time>,
    /// For each turn of a graph, the dependencies that are still open, and the due time by those that are met.
    waiting: Vec<(u32, Time)>,
    started: u32,
    ended: u32,
}

/// A session that is over.
pub(super) struct EndedSession {
    pub user: Option<u64>,
    /// The number of its turns that were never sent.
    pub lost_turns: u32,
}

/// The open sessions of one thread, by the indexes of their conversations.
#[derive(Debug, Default)]
pub(super) struct Sessions {
    open: HashMap<u64, Session>,
    pub ready: Vec<ReadyTurn<Conversation>>,
}

impl Sessions {
    /// Notes that the present turn of `conversation` fell due, and returns its place in its session.
    pub fn start_turn(
        &mut self,
        due: Time,
        user: Option<u64>,
        conversation: &Conversation,
    ) -> Option<SessionTurn> {
        if !conversation.is_session {
            return None;
        }
        if conversation.turn == 0 {
            let waits = conversation.graph.iter().flat_map(|graph| &graph.waits);
            let session = Session {
                began: due,
                user,
                first: conversation.clone(),
                last_replies: BTreeMap::new(),
                waiting: waits.map(|&waits| (waits, due)).collect(),
                started: 0,
                ended: 0,
            };
            self.open.insert(conversation.index, session);
        }
        let (session, part) = (self.open.get_mut(&conversation.index)?, conversation.part());
        session.started += 1;
        session.trigger(conversation.turn, Trigger::Start, due, &mut self.ready);
        Some(SessionTurn {
            due: session.began,
            turns: conversation.parts.len() as u32,
            agent: part.agent,
            pause: session.last_replies.get(&part.agent).map(|&ended| due.saturating_sub(ended)),
            has_tool_results: part.is_tool_result || conversation.answered_calls > 0,
            is_compacted: conversation.is_compacted(),
            may_overlap: conversation.graph.is_some(),
            is_partial: conversation.is_partial,
        })
    }

    /// Notes that a turn ended at the time `at`, and its session goes on. Returns its session if that was the last turn.
    pub fn end_turn(&mut self, index: u64, turn: u32, at: Time) -> Option<EndedSession> {
        let session = self.open.get_mut(&index)?;
        session.ended += 1;
        session.last_replies.insert(session.first.parts[turn as usize].agent, at);
        session.trigger(turn, Trigger::End, at, &mut self.ready);
        if session.ended as usize == session.first.parts.len() { self.close(index) } else { None }
    }

    /// Ends a session, whatever turns it has left.
    pub fn close(&mut self, index: u64) -> Option<EndedSession> {
        let Session { user, first, started, .. } = self.open.remove(&index)?;
        Some(EndedSession { user, lost_turns: (first.parts.len() as u32).saturating_sub(started) })
    }

    pub fn is_open(&self, index: u64) -> bool {
        self.open.contains_key(&index)
    }

    /// The user of an open session, in a closed load.
    pub fn user_of(&self, index: u64) -> Option<u64> {
        self.open.get(&index)?.user
    }
}

impl Session {
    /// Meets the dependencies on one moment of `turn`, and adds the turns that wait for nothing else to `ready`.
    fn trigger(&mut self, turn: u32, trigger: Trigger, at: Time, ready: &mut Vec<ReadyTurn<Conversation>>) {
        let followers = self.first.graph.iter().flat_map(|graph| &graph.followers[turn as usize]);
        for &(follower, dependency) in followers.filter(|(_, dependency)| dependency.trigger == trigger) {
            let (open, due) = &mut self.waiting[follower as usize];
            (*open, *due) = (*open - 1, (*due).max(at + dependency.delay));
            if *open == 0 {
                ready.push(ReadyTurn { due: *due, conversation: self.first.at_recorded_turn(follower) });
            }
        }
    }
}
