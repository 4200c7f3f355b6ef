//! The state that is shared: by a whole run, by the threads of one step, and by the requests of one thread.

use std::rc::Rc;
use std::sync::{Arc, mpsc};

use loadline_shared::load::gate::Gate;
use loadline_shared::load::retry::Retries;
use loadline_shared::load::schedule::Timetable;
use loadline_shared::load::shard::Shard;
use loadline_shared::log::record::Record;
use loadline_shared::plan::Plan;
use loadline_wire::Transcript;

use super::counters::Gauge;
use super::heartbeat::Heartbeat;
use super::idle_sleep::Nap;
use super::prefetch::Feed;
use super::waiting::WaitingRoom;
use crate::input::prompt::{PromptSources, RunSalt};
use crate::input::tokenizer::Tokenizer;
use crate::net::{Pool, Server};
use crate::os::clock::RunClock;

/// What all the threads of a run share.
pub struct Context {
    pub plan: Plan,
    pub server: Server,
    pub gate: Arc<Gate>,
    pub sources: PromptSources,
    pub salt: RunSalt,
    /// Counts the tokens of replies that come without usage; `None` if all are expected to have it.
    pub counter: Option<Arc<Tokenizer>>,
    pub shard: Shard,
    pub clock: RunClock,
}

/// A request that has ended.
pub struct Ended {
    pub record: Record,
    /// The text of a reply that the server has not counted, if it was kept.
    pub uncounted: Option<Transcript>,
}

/// One traffic, as every worker gets it.
pub struct Assignment {
    pub number: u32,
    pub timetable: Arc<Timetable>,
    pub retries: Retries,
    pub feed: Feed,
    pub waiting: WaitingRoom,
}

/// What the requests of one thread share.
pub struct Local {
    pub context: Arc<Context>,
    pub gauge: Arc<Gauge>,
    pub records: mpsc::Sender<Ended>,
    pub pool: Pool,
    pub heartbeat: Heartbeat,
    pub nap: Arc<Nap>,
    /// Each request that is being sent or read holds a clone, so that those are counted apart from waiting ones.
    pub streams: Rc<()>,
}
