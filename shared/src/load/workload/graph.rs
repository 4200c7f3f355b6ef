//! The order of a recorded session's turns: which of them wait for which.

use std::time::Duration;

/// The moment of an earlier turn that a later one waits for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trigger {
    /// The earlier turn falls due.
    Start,
    /// The earlier turn's reply ends.
    End,
}

/// One thing that a turn waits for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Dependency {
    /// The earlier turn, counted from the start of the session.
    pub turn: u32,
    /// The moment of the earlier turn.
    pub trigger: Trigger,
    /// The further wait after that moment.
    pub delay: Duration,
}

/// What each turn of a session waits for. Every turn but the first waits for something, and only for earlier turns.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TurnGraph {
    /// For each turn, the number of its dependencies.
    pub(in crate::load) waits: Vec<u32>,
    /// For each turn, the turns that wait for it, each with its dependency.
    pub(in crate::load) followers: Vec<Vec<(u32, Dependency)>>,
}

impl TurnGraph {
    /// `dependencies` has those of each turn, in order.
    pub(super) fn new(dependencies: impl Iterator<Item = Vec<Dependency>>) -> Self {
        let mut graph = Self { waits: Vec::new(), followers: Vec::new() };
        for (of_turn, turn) in dependencies.zip(0..) {
            graph.waits.push(of_turn.len() as u32);
            graph.followers.push(Vec::new());
            for dependency in of_turn {
                graph.followers[dependency.turn as usize].push((turn, dependency));
            }
        }
        graph
    }
}
