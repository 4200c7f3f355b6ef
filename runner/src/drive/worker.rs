//! A thread that makes load: one runtime, one schedule, and a task for each request.

use std::rc::Rc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use loadline_shared::conductor::Order;
use loadline_shared::retry::Retries;
use loadline_shared::schedule::{Landing, Schedule, Timetable};
use loadline_shared::shard::Shard;
use loadline_shared::units::Time;
use tokio::sync::Semaphore;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::{JoinSet, LocalSet};

use super::feed::Feed;
use super::flight::Flight;
use super::heartbeat::Heartbeat;
use super::sequels::Sequels;
use super::slow_lane::SlowLane;
use super::{Context, Ended};
use crate::client::Pool;
use crate::clock::runtime;
use crate::prompt::Prepared;

/// After starting this many requests in a row, the thread sees to its sockets.
const BURST: usize = 32;
/// The wait for a body that is not ready.
const RETRY: Duration = Duration::from_millis(1);

/// One traffic, as every worker gets it.
pub struct Assignment {
    pub number: u32,
    pub timetable: Arc<Timetable>,
    pub retries: Retries,
    pub feed: Feed,
    pub sequels: Sequels,
    /// The permits of `max_concurrency`.
    pub cap: Option<Semaphore>,
}

pub enum Command {
    Begin(Arc<Assignment>),
    Obey(Order),
}

/// A worker's counters, on a cache line of their own.
#[derive(Debug, Default)]
#[repr(align(128))]
pub struct Gauge {
    sent: AtomicU64,
    tokens: AtomicI64,
    /// One more than the next due time in nanoseconds, or zero if there is none.
    next_due: AtomicU64,
}

impl Gauge {
    pub fn add_sent(&self) {
        self.sent.fetch_add(1, Relaxed);
    }

    pub fn add_tokens(&self, tokens: i64) {
        self.tokens.fetch_add(tokens, Relaxed);
    }

    fn set_next_due(&self, due: Option<Time>) {
        self.next_due.store(due.map_or(0, |due| due.as_nanos() as u64 + 1), Release);
    }

    pub fn sent(&self) -> u64 {
        self.sent.load(Relaxed)
    }

    pub fn tokens(&self) -> i64 {
        self.tokens.load(Relaxed)
    }

    pub fn next_due(&self) -> Option<Time> {
        self.next_due.load(Acquire).checked_sub(1).map(Duration::from_nanos)
    }
}

/// What the requests of one thread share.
pub struct Local {
    pub context: Arc<Context>,
    pub gauge: Arc<Gauge>,
    pub records: mpsc::Sender<Ended>,
    pub pool: Pool,
    pub heartbeat: Heartbeat,
    pub slow_lane: Arc<SlowLane>,
}

pub struct Worker {
    commands: UnboundedSender<Command>,
    gauge: Arc<Gauge>,
    thread: JoinHandle<()>,
}

impl Worker {
    /// `own` says which users it looks after.
    pub fn start(context: Arc<Context>, own: Shard, records: mpsc::Sender<Ended>) -> std::io::Result<Self> {
        let (runtime, (commands, inbox), gauge) = (runtime()?, unbounded_channel(), Arc::<Gauge>::default());
        let its_gauge = gauge.clone();
        let thread = thread::Builder::new().name("load".into()).spawn(move || {
            let local = Local {
                context,
                gauge: its_gauge,
                records,
                pool: Pool::default(),
                heartbeat: Heartbeat::new(),
                slow_lane: Arc::default(),
            };
            // As a task it queues behind the replies that are ready, where the main future would
            // go first and start requests faster than their replies could be read.
            let tasks = LocalSet::new();
            tasks
                .block_on(&runtime, tasks.spawn_local(work(Rc::new(local), own, inbox)))
                .expect("the work does not panic");
        })?;
        Ok(Self { commands, gauge, thread })
    }

    pub fn tell(&self, command: Command) {
        self.commands.send(command).expect("a worker runs until it is stopped");
    }

    pub fn gauge(&self) -> &Gauge {
        &self.gauge
    }

    /// Cancels anything still in flight, and waits for its records.
    pub fn stop(self) {
        drop(self.commands);
        self.thread.join().expect("a worker does not panic");
    }
}

async fn work(local: Rc<Local>, own: Shard, mut inbox: UnboundedReceiver<Command>) {
    let beating = local.clone();
    tokio::task::spawn_local(async move { beating.heartbeat.beat().await });
    let lane = local.slow_lane.clone();
    tokio::task::spawn_local(async move { lane.let_in().await });
    let mut next = inbox.recv().await;
    while let Some(Command::Begin(assignment)) = next {
        next = serve(&local, own, &assignment, &mut inbox).await;
    }
}

/// Sends one traffic, until told to begin the next.
async fn serve(
    local: &Rc<Local>,
    own: Shard,
    assignment: &Arc<Assignment>,
    inbox: &mut UnboundedReceiver<Command>,
) -> Option<Command> {
    let clock = local.context.clock;
    let mut schedule: Schedule<Prepared> = Schedule::new(assignment.timetable.clone(), own);
    let mut flights: JoinSet<Option<Landing<Prepared>>> = JoinSet::new();
    loop {
        let now = clock.now();
        let due = std::iter::from_fn(|| schedule.poll(now, || assignment.feed.claim())).take(BURST);
        let started = due
            .map(|start| flights.spawn_local(Flight::new(local.clone(), assignment.clone(), start).fly()))
            .count();
        let next_due = schedule.next_due();
        local.gauge.set_next_due(next_due);
        let rest = async {
            match started {
                BURST => local.slow_lane.give_way().await,
                _ => clock.sleep_until(next_due.map(|due| if due > now { due } else { now + RETRY })).await,
            }
        };
        tokio::select! {
            biased;
            command = inbox.recv() => match command {
                Some(Command::Obey(Order::SetUsers { at, users })) => schedule.set_users(at, users),
                Some(Command::Obey(Order::Stop { at })) => schedule.stop(at),
                Some(Command::Obey(Order::Cancel)) => {
                    schedule.stop(Time::ZERO);
                    flights.abort_all();
                }
                next => return next,
            },
            Some(landing) = flights.join_next() => {
                if let Ok(Some(landing)) = landing {
                    schedule.release(landing);
                }
            }
            () = rest => {}
        }
    }
}
