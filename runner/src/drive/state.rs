//! The shared state of the load, at three scopes: a whole run, one traffic, and one thread.

use std::rc::Rc;
use std::sync::{Arc, mpsc};

use loadline_shared::load::limiter::Limiter;
use loadline_shared::load::retry::Retries;
use loadline_shared::load::schedule::Timetable;
use loadline_shared::load::shard::Shard;
use loadline_shared::log::record::Record;
use loadline_shared::plan::Plan;
use loadline_wire::Transcript;

use super::counters::ThreadCounters;
use super::heartbeat::Heartbeat;
use super::idle_sleep::IdleSleep;
use super::prefetch::Prefetcher;
use super::waiting::WaitQueue;
use crate::input::expectation::Expectation;
use crate::input::prompt::{PromptSources, RunSalt};
use crate::input::tokenizer::Tokenizer;
use crate::net::{Pool, Server};
use crate::os::clock::RunClock;

/// What all the threads of a run share.
pub struct Context {
    pub plan: Plan,
    /// The server, or each of its replicas.
    pub servers: Vec<Server>,
    /// Enforces the limits on requests and tokens.
    pub limiter: Arc<Limiter>,
    pub sources: PromptSources,
    pub salt: RunSalt,
    /// Counts the tokens of replies that have no usage. It is `None` if every reply is expected to have usage, or if
    /// there is no tokenizer.
    pub reply_tokenizer: Option<Arc<Tokenizer>>,
    /// This process's part of the load.
    pub shard: Shard,
    pub clock: RunClock,
}

/// An attempt that has ended.
pub struct EndedAttempt {
    pub record: Record,
    /// The text of a success, if that is to be checked or its tokens are to be counted.
    pub transcript: Option<Transcript>,
    /// What the text is checked against, if it is checked.
    pub expectation: Option<Arc<Expectation>>,
}

/// What all the load threads share while they send one traffic.
pub struct TrafficState {
    pub number: u32,
    pub timetable: Arc<Timetable>,
    pub retries: Retries,
    pub prefetcher: Prefetcher,
    pub waiting: WaitQueue,
}

/// What the requests of one thread share.
pub struct ThreadState {
    pub context: Arc<Context>,
    pub counters: Arc<ThreadCounters>,
    pub records: mpsc::Sender<EndedAttempt>,
    /// The idle connections to each replica.
    pub pools: Vec<Pool>,
    pub heartbeat: Heartbeat,
    pub idle_sleep: Arc<IdleSleep>,
    /// Each request that is being sent or read holds a clone, so the reference count gives the number of open streams.
    pub streams: Rc<()>,
}
