//! A thread that makes load: one runtime, one schedule, and a task for each request.

use std::rc::Rc;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use loadline_shared::base::units::Time;
use loadline_shared::control::conductor::Order;
use loadline_shared::load::schedule::{Landing, Schedule};
use loadline_shared::load::shard::Shard;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;

use super::counters::Gauge;
use super::heartbeat::Heartbeat;
use super::idle_sleep::Nap;
use super::request_task::Flight;
use super::state::{Assignment, Context, Ended, Local};
use super::waiting::Request;
use crate::net::{LowPriorityQueue, Pool};
use crate::os::clock::RunClock;
use crate::os::kernel::Alarm;

/// After starting this many requests in a row, the thread sees to its sockets.
const BURST: usize = 32;
/// The wait for a body that is not ready.
const RETRY: Duration = Duration::from_millis(1);

pub enum Command {
    Begin(Arc<Assignment>),
    Obey(Order),
}

pub struct Worker {
    commands: UnboundedSender<Command>,
    gauge: Arc<Gauge>,
    thread: JoinHandle<()>,
}

impl Worker {
    /// `own` says which users it looks after.
    pub fn start(context: Arc<Context>, own: Shard, records: mpsc::Sender<Ended>) -> std::io::Result<Self> {
        let ((commands, inbox), gauge, nap) =
            (unbounded_channel(), Arc::<Gauge>::default(), Arc::<Nap>::default());
        let (runtime, its_gauge) =
            (napping_runtime(context.clock, gauge.clone(), nap.clone())?, gauge.clone());
        let alarm = {
            let _within = runtime.enter();
            Alarm::new(context.clock)?
        };
        let thread = thread::Builder::new().name("load".into()).spawn(move || {
            let local = Local {
                context,
                gauge: its_gauge,
                records,
                pool: Pool::default(),
                heartbeat: Heartbeat::new(),
                nap,
                streams: Rc::default(),
            };
            // Apart from `local`, which the lane's own tasks hold, so that both are dropped in the end.
            let low_priority = Rc::<LowPriorityQueue>::default();
            low_priority.block_on(&runtime, work(Rc::new(local), low_priority.clone(), own, alarm, inbox));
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

fn napping_runtime(clock: RunClock, gauge: Arc<Gauge>, nap: Arc<Nap>) -> std::io::Result<Runtime> {
    let before_parking =
        move || nap.length(clock.now(), gauge.next_due()).into_iter().for_each(thread::sleep);
    Builder::new_current_thread().enable_all().on_thread_park(before_parking).build()
}

async fn work(
    local: Rc<Local>,
    low_priority: Rc<LowPriorityQueue>,
    own: Shard,
    mut alarm: Alarm,
    mut inbox: UnboundedReceiver<Command>,
) {
    let beating = local.clone();
    tokio::task::spawn_local(async move { beating.heartbeat.beat().await });
    let mut next = inbox.recv().await;
    while let Some(Command::Begin(assignment)) = next {
        next = serve(&local, &low_priority, own, &assignment, &mut alarm, &mut inbox).await;
    }
}

/// Sends one traffic, until told to begin the next.
async fn serve(
    local: &Rc<Local>,
    low_priority: &Rc<LowPriorityQueue>,
    own: Shard,
    assignment: &Arc<Assignment>,
    alarm: &mut Alarm,
    inbox: &mut UnboundedReceiver<Command>,
) -> Option<Command> {
    let clock = local.context.clock;
    let mut schedule: Schedule<Request> = Schedule::new(assignment.timetable.clone(), own);
    let mut flights: JoinSet<Option<Landing<Request>>> = JoinSet::new();
    loop {
        let now = clock.now();
        let due = std::iter::from_fn(|| schedule.poll(now, || assignment.feed.claim())).take(BURST);
        let started = due
            .map(|start| {
                let flight = Flight::new(local.clone(), low_priority.clone(), assignment.clone(), start);
                flights.spawn_local(Box::new(flight).fly())
            })
            .count();
        let next_due = schedule.next_due();
        local.gauge.set_next_due(next_due);
        local.nap.set_streams(Rc::strong_count(&local.streams) - 1);
        let rest = async {
            match started {
                BURST => low_priority.yield_to_readers().await,
                _ => alarm.sleep_until(next_due.map(|due| if due > now { due } else { now + RETRY })).await,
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
            Some(landing) = flights.join_next() => match landing {
                Ok(Some(landing)) => schedule.release(landing),
                // Its user would never send again, and the step would run below the load that it states.
                Err(fault) if fault.is_panic() => std::panic::resume_unwind(fault.into_panic()),
                Ok(None) | Err(_) => {}
            },
            () = rest => {}
        }
    }
}
