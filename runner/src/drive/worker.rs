//! A load thread: one runtime, one schedule, and a task for each request.

use std::rc::Rc;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use loadline_shared::base::units::Time;
use loadline_shared::control::conductor::Order;
use loadline_shared::load::schedule::{Completion, ReadyTurn, Schedule};
use loadline_shared::load::shard::Shard;
use loadline_shared::load::workload::Conversation;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;

use super::counters::ThreadCounters;
use super::heartbeat::Heartbeat;
use super::idle_sleep::IdleSleep;
use super::request_task::RequestTask;
use super::state::{Context, EndedAttempt, ThreadState, TrafficState};
use super::waiting::Request;
use crate::net::{LowPriorityQueue, Pool};
use crate::os::clock::RunClock;
use crate::os::kernel::Alarm;

/// After starting this many requests in a row, the thread reads its sockets.
const MAX_STARTS_IN_A_ROW: usize = 32;
/// How long to wait before trying again, if a due request has no body yet.
const BODY_POLL_INTERVAL: Duration = Duration::from_millis(1);

/// A message from the run loop to a load thread.
pub enum Command {
    Begin(Arc<TrafficState>),
    Obey(Order),
}

/// The handle of a load thread.
pub struct Worker {
    commands: UnboundedSender<Command>,
    counters: Arc<ThreadCounters>,
    thread: JoinHandle<()>,
}

impl Worker {
    /// Starts a thread that sends the users of `shard`.
    pub fn start(
        context: Arc<Context>,
        shard: Shard,
        records: mpsc::Sender<EndedAttempt>,
    ) -> std::io::Result<Self> {
        let (commands, inbox) = unbounded_channel();
        let counters = Arc::<ThreadCounters>::default();
        let idle_sleep = Arc::<IdleSleep>::default();
        let runtime = build_runtime(context.clock, counters.clone(), idle_sleep.clone())?;
        let shared_counters = counters.clone();
        let alarm = {
            let _within = runtime.enter();
            Alarm::new(context.clock)?
        };
        let thread = thread::Builder::new().name("load".into()).spawn(move || {
            let thread_state = ThreadState {
                pools: context.servers.iter().map(|_| Pool::default()).collect(),
                context,
                counters: shared_counters,
                records,
                heartbeat: Heartbeat::new(),
                idle_sleep,
                streams: Rc::default(),
            };
            // The queue is kept outside `thread_state`. Its tasks hold `thread_state`, so that would be a reference cycle.
            let low_priority = Rc::<LowPriorityQueue>::default();
            low_priority.block_on(
                &runtime,
                run_thread(Rc::new(thread_state), low_priority.clone(), shard, alarm, inbox),
            );
        })?;
        Ok(Self { commands, counters, thread })
    }

    pub fn send(&self, command: Command) {
        self.commands.send(command).expect("a worker runs until it is stopped");
    }

    pub fn counters(&self) -> &ThreadCounters {
        &self.counters
    }

    /// Cancels any requests in flight, and waits until their records have been sent.
    pub fn stop(self) {
        drop(self.commands);
        self.thread.join().expect("a worker does not panic");
    }
}

/// A runtime that may sleep briefly before it parks. See [`IdleSleep`].
fn build_runtime(
    clock: RunClock,
    counters: Arc<ThreadCounters>,
    idle_sleep: Arc<IdleSleep>,
) -> std::io::Result<Runtime> {
    let before_parking =
        move || idle_sleep.length(clock.now(), counters.next_due()).into_iter().for_each(thread::sleep);
    Builder::new_current_thread().enable_all().on_thread_park(before_parking).build()
}

/// Sends one traffic after another, until the channel of commands closes.
async fn run_thread(
    thread_state: Rc<ThreadState>,
    low_priority: Rc<LowPriorityQueue>,
    shard: Shard,
    mut alarm: Alarm,
    mut inbox: UnboundedReceiver<Command>,
) {
    let for_heartbeat = thread_state.clone();
    tokio::task::spawn_local(async move { for_heartbeat.heartbeat.beat().await });
    let mut next = inbox.recv().await;
    while let Some(Command::Begin(traffic_state)) = next {
        next =
            send_traffic(&thread_state, &low_priority, shard, &traffic_state, &mut alarm, &mut inbox).await;
    }
}

/// Sends one traffic. Returns the command that begins the next, or `None` if the thread should end.
async fn send_traffic(
    thread_state: &Rc<ThreadState>,
    low_priority: &Rc<LowPriorityQueue>,
    shard: Shard,
    traffic_state: &Arc<TrafficState>,
    alarm: &mut Alarm,
    inbox: &mut UnboundedReceiver<Command>,
) -> Option<Command> {
    let clock = thread_state.context.clock;
    let mut schedule: Schedule<Request> = Schedule::new(traffic_state.timetable.clone(), shard);
    let mut tasks: JoinSet<Option<Completion<Request>>> = JoinSet::new();
    let mut later_turns: JoinSet<ReadyTurn<Request>> = JoinSet::new();
    loop {
        let now = clock.now();
        let due = std::iter::from_fn(|| schedule.poll(now, || traffic_state.prefetcher.claim()))
            .take(MAX_STARTS_IN_A_ROW);
        let started = due
            .map(|start| {
                let task = RequestTask::new(
                    thread_state.clone(),
                    low_priority.clone(),
                    traffic_state.clone(),
                    start,
                );
                tasks.spawn_local(Box::new(task).run())
            })
            .count();
        for turn in schedule.take_ready_turns() {
            later_turns.spawn_local(prepare(turn, traffic_state.clone(), clock));
        }
        let next_due = schedule.next_due();
        thread_state.counters.set_next_due(next_due);
        thread_state.idle_sleep.set_streams(Rc::strong_count(&thread_state.streams) - 1);
        let wait = async {
            match started {
                MAX_STARTS_IN_A_ROW => low_priority.yield_to_readers().await,
                _ => {
                    alarm
                        .sleep_until(
                            next_due.map(|due| if due > now { due } else { now + BODY_POLL_INTERVAL }),
                        )
                        .await
                }
            }
        };
        tokio::select! {
            biased;
            command = inbox.recv() => match command {
                Some(Command::Obey(Order::SetUsers { at, users })) => schedule.set_users(at, users),
                Some(Command::Obey(Order::Stop { at })) => schedule.stop(at),
                Some(Command::Obey(Order::Cancel)) => {
                    schedule.stop(Time::ZERO);
                    tasks.abort_all();
                    later_turns.abort_all();
                }
                next => return next,
            },
            Some(completion) = tasks.join_next() => match completion {
                Ok(Some(completion)) => schedule.release(completion),
                // A panic is passed on. Otherwise the request's user would never send again, and the step would run
                // below its stated load.
                Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
                Ok(None) | Err(_) => {}
            },
            Some(turn) = later_turns.join_next() => match turn {
                Ok(turn) => schedule.add_turn(turn),
                Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
                Err(_) => {}
            },
            () = wait => {}
        }
    }
}

/// Waits until shortly before a turn of a recorded session is due, and renders its body.
async fn prepare(
    ReadyTurn { due, conversation }: ReadyTurn<Conversation>,
    traffic_state: Arc<TrafficState>,
    clock: RunClock,
) -> ReadyTurn<Request> {
    let mut request = Request::Draft(conversation.into());
    traffic_state.waiting.hold(&mut request, due, clock).await;
    ReadyTurn { due, conversation: request }
}
