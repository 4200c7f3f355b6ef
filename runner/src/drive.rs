//! The conductor's real driver. The ticker's thread ticks it and writes the run folder; the workers
//! make the load, and touch neither.

mod counters;
mod heartbeat;
mod idle_sleep;
mod listener;
mod prefetch;
mod render_thread;
mod request_task;
mod state;
mod ticker;
mod waiting;
mod worker;

use std::sync::{Arc, mpsc};
use std::time::Duration;

use loadline_shared::base::format::count;
use loadline_shared::base::units::Time;
use loadline_shared::control::conductor::{Conductor, Counters, Order};
use loadline_shared::control::job::Account;
use loadline_shared::load::gate::Gate;
use loadline_shared::load::retry::Retries;
use loadline_shared::load::schedule::Timetable;
use loadline_shared::load::step::Traffic;
use loadline_shared::log::event::{Cause, Event};
use loadline_shared::log::record::Record;

use self::prefetch::Feed;
use self::render_thread::RenderThread;
pub use self::state::Context;
use self::state::{Assignment, Ended};
pub use self::ticker::{Sender, TickObserver, Ticker};
use self::waiting::WaitingRoom;
use self::worker::{Command, Worker};
use crate::error::{Error, Result};
use crate::input::prompt::Renderer;
use crate::net::scrape::Scraper;

/// The time that the workers get to take up a new traffic before its first request is due.
const HEAD_START: Duration = Duration::from_millis(2);
/// Even an idle thread wakes for its heartbeat.
const MOST_THREADS_A_CORE: u64 = 32;

/// A traffic that lacks only the time of its start.
pub struct Readied {
    traffic: Traffic,
    timetable: Timetable,
    feed: Feed,
    waiting: WaitingRoom,
}

pub struct Driver {
    context: Arc<Context>,
    workers: Vec<Worker>,
    records: mpsc::Receiver<Ended>,
    scraper: Option<Scraper>,
    assignment: Option<Arc<Assignment>>,
    /// What the tokenizer has added to the workers' count of tokens.
    recounted: i64,
}

impl Driver {
    pub fn start(context: Context, scraper: Option<Scraper>) -> Result<Self> {
        let context = Arc::new(context);
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
        let threads = context.plan.threads.map_or(cores, |threads| threads.get());
        if threads > cores * MOST_THREADS_A_CORE {
            let cause = format!("{threads} threads would starve each other on {}", count(cores, "core"));
            let remedy =
                format!("Leave out --threads for one a core, or give at most {MOST_THREADS_A_CORE} a core");
            return Err(Error::bad_input(cause, &remedy));
        }
        let (sender, records) = mpsc::channel();
        let start = |thread: u64| {
            Worker::start(context.clone(), context.shard.thread(thread, threads), sender.clone())
        };
        let workers =
            (0..threads).map(start).collect::<std::io::Result<_>>().map_err(Error::out_of_resources)?;
        Ok(Self { context, workers, records, scraper, assignment: None, recounted: 0 })
    }

    pub fn threads(&self) -> u64 {
        self.workers.len() as u64
    }

    pub fn gate(&self) -> &Gate {
        &self.context.gate
    }

    pub fn begin(&mut self, conductor: &mut Conductor, traffic: &Traffic) -> Result<()> {
        let readied = self.prepare(traffic)?;
        let start = self.context.clock.now() + HEAD_START;
        conductor.begin(traffic, start);
        self.launch(readied, start);
        Ok(())
    }

    /// Does all that takes time before a traffic can start.
    pub fn prepare(&self, traffic: &Traffic) -> Result<Readied> {
        let Context { plan, gate, sources, salt, shard, .. } = &*self.context;
        let (renderer, load) = (Renderer::new(plan, sources, *salt, *traffic), traffic.step.load);
        let burst = shard.part(traffic.step.opening_burst(), load).max(1);
        let cap = plan.limits.max_concurrency.map(|cap| shard.share(cap.get()) as usize);
        let waiting =
            WaitingRoom::new(cap, RenderThread::start(renderer.clone()).map_err(Error::out_of_resources)?);
        let feed = Feed::start(renderer.clone(), shard.in_load(load), burst as usize, &waiting);
        Ok(Readied {
            traffic: *traffic,
            feed: feed.map_err(Error::out_of_resources)?,
            waiting,
            timetable: Timetable::new(&renderer.script, gate.clone(), *shard),
        })
    }

    pub fn launch(&mut self, Readied { traffic, timetable, feed, waiting }: Readied, start: Time) {
        let plan = &self.context.plan;
        let assignment = Arc::new(Assignment {
            number: traffic.number,
            timetable: Arc::new(timetable.later_by(start)),
            retries: Retries::new(plan, &traffic),
            feed,
            waiting,
        });
        self.workers.iter().for_each(|worker| worker.tell(Command::Begin(assignment.clone())));
        self.assignment = Some(assignment);
    }

    /// How it stands as a task of a job, with the ended records. `spent` is a limit that the job has reached.
    pub fn account(&mut self, spent: Option<Cause>) -> (Account, Vec<Record>) {
        spent.into_iter().for_each(|cause| self.gate().close(cause));
        let (records, counters) = (self.take_records(), self.counters());
        (Account { at: self.context.clock.now(), counters, left: self.gate().left() }, records)
    }

    /// Ends the threads, and returns the records of anything still in flight.
    pub fn stop(mut self) -> Vec<Record> {
        self.workers.drain(..).for_each(Worker::stop);
        self.take_records()
    }
}

impl Sender for Driver {
    fn take_records(&mut self) -> Vec<Record> {
        // Taken first, or counting could go on for as long as replies keep coming.
        let ended: Vec<Ended> = self.records.try_iter().collect();
        let counted = |Ended { mut record, uncounted }: Ended| {
            if let Some((tokenizer, spoken)) =
                self.context.counter.as_ref().zip(uncounted).map(|(tokenizer, text)| (tokenizer, text.read()))
                && let tokens @ 1.. = tokenizer.count(&spoken.reasoning) + tokenizer.count(&spoken.answer)
            {
                self.recounted += i64::from(tokens) - i64::from(record.useful_tokens());
                record.recount(tokens);
            }
            record
        };
        ended.into_iter().map(counted).collect()
    }

    fn take_events(&mut self) -> Vec<Event> {
        self.scraper.as_ref().map(Scraper::take_events).unwrap_or_default()
    }

    fn obey(&mut self, order: Order) {
        if let (Order::Stop { .. } | Order::Cancel, Some(assignment)) = (order, &self.assignment) {
            assignment.waiting.close();
        }
        self.workers.iter().for_each(|worker| worker.tell(Command::Obey(order)));
    }

    fn counters(&self) -> Counters {
        let gauges = || self.workers.iter().map(Worker::gauge);
        Counters {
            // A worker counts a request as started before it moves its next due time on.
            next_due: gauges().filter_map(|gauge| gauge.next_due()).min(),
            started: self.context.gate.started(),
            sent: gauges().map(|gauge| gauge.sent()).sum(),
            tokens: gauges().map(|gauge| gauge.tokens()).sum::<i64>() + self.recounted,
            spent: self.context.gate.spent(),
            read: None,
        }
    }
}
