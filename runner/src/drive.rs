//! Sends the load.
//!
//! The [`Ticker`] runs on the calling thread, where it ticks the conductor and writes the run folder. The [`Driver`]
//! owns the load threads, which send the requests and touch neither the conductor nor the folder.

mod counters;
mod heartbeat;
mod idle_sleep;
mod listener;
mod ordered_queue;
mod prefetch;
mod render_pool;
mod reply_texts;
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
use loadline_shared::control::job::TaskStatus;
use loadline_shared::load::limiter::Limiter;
use loadline_shared::load::retry::Retries;
use loadline_shared::load::schedule::Timetable;
use loadline_shared::load::step::Traffic;
use loadline_shared::log::event::{Cause, Event};
use loadline_shared::log::record::Record;

use self::counters::ThreadCounters;
use self::prefetch::Prefetcher;
use self::render_pool::RenderPool;
use self::reply_texts::CountedText;
pub use self::state::Context;
use self::state::{EndedAttempt, TrafficState};
pub use self::ticker::{Sender, TickObserver, Ticker};
use self::waiting::WaitQueue;
use self::worker::{Command, Worker};
use crate::check::Checker;
use crate::error::{Error, Result};
use crate::input::prompt::Renderer;
use crate::net::scrape::Scraper;

/// The time that the load threads get to receive a new traffic before its first request is due.
const HEAD_START: Duration = Duration::from_millis(2);
/// The limit on load threads for each core. Even an idle thread wakes for its heartbeat.
const MAX_THREADS_PER_CORE: u64 = 32;
/// Each group of this many load threads gets three helper threads: one renders first turns, one renders later turns,
/// and one parses the text of replies.
const LOAD_THREADS_PER_HELPER: usize = 4;

/// A traffic that is ready to start, and lacks only its start time.
pub struct PreparedTraffic {
    traffic: Traffic,
    timetable: Timetable,
    prefetcher: Prefetcher,
    waiting: WaitQueue,
}

/// The load threads of this process, as one [`Sender`].
pub struct Driver {
    context: Arc<Context>,
    workers: Vec<Worker>,
    records: mpsc::Receiver<EndedAttempt>,
    scraper: Option<Scraper>,
    traffic_state: Option<Arc<TrafficState>>,
    /// The tokenizer's correction to the load threads' count of tokens.
    recounted: i64,
    checker: Checker,
}

impl Driver {
    /// Starts the load threads. They send nothing until a traffic begins.
    pub fn start(context: Context, scraper: Option<Scraper>) -> Result<Self> {
        let context = Arc::new(context);
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
        let threads = context.plan.threads.map_or(cores, |threads| threads.get());
        if threads > cores * MAX_THREADS_PER_CORE {
            let cause = format!("{threads} threads are too many for {}", count(cores, "core"));
            let remedy = format!(
                "Leave out --threads to use one for each core, or use at most {MAX_THREADS_PER_CORE} for each core"
            );
            return Err(Error::bad_input(cause, &remedy));
        }
        let (sender, records) = mpsc::channel();
        let start = |thread: u64| {
            Worker::start(context.clone(), context.shard.thread(thread, threads), sender.clone())
        };
        let workers =
            (0..threads).map(start).collect::<std::io::Result<_>>().map_err(Error::out_of_resources)?;
        let checker = Checker::new(&context.plan);
        Ok(Self { checker, context, workers, records, scraper, traffic_state: None, recounted: 0 })
    }

    pub fn threads(&self) -> u64 {
        self.workers.len() as u64
    }

    pub fn limiter(&self) -> &Limiter {
        &self.context.limiter
    }

    /// Prepares a traffic, and starts it at once.
    pub fn begin(&mut self, conductor: &mut Conductor, traffic: &Traffic) -> Result<()> {
        let prepared = self.prepare(traffic)?;
        let start = self.context.clock.now() + HEAD_START;
        conductor.begin(traffic, start);
        self.launch(prepared, start);
        Ok(())
    }

    /// Does the slow work that comes before a traffic, such as rendering its first bodies.
    pub fn prepare(&self, traffic: &Traffic) -> Result<PreparedTraffic> {
        let Context { plan, limiter, sources, salt, shard, .. } = &*self.context;
        let (renderer, load) = (Renderer::new(plan, sources, *salt, *traffic), traffic.step.load);
        let burst = shard.part(traffic.step.opening_burst(), load).max(1);
        let max_concurrency =
            plan.limits.max_concurrency.map(|max_concurrency| shard.share(max_concurrency.get()) as usize);
        let threads = self.helper_threads();
        let render_pool = RenderPool::start(renderer.clone(), threads).map_err(Error::out_of_resources)?;
        let waiting = WaitQueue::new(max_concurrency, render_pool);
        let prefetcher =
            Prefetcher::start(renderer.clone(), shard.in_load(load), burst as usize, &waiting, threads);
        Ok(PreparedTraffic {
            traffic: *traffic,
            prefetcher: prefetcher.map_err(Error::out_of_resources)?,
            waiting,
            timetable: Timetable::new(&renderer.script, limiter.clone(), *shard),
        })
    }

    /// Hands a prepared traffic to the load threads, to begin at `start`.
    pub fn launch(
        &mut self,
        PreparedTraffic { traffic, timetable, prefetcher, waiting }: PreparedTraffic,
        start: Time,
    ) {
        let plan = &self.context.plan;
        let traffic_state = Arc::new(TrafficState {
            number: traffic.number,
            timetable: Arc::new(timetable.later_by(start)),
            retries: Retries::new(plan, &traffic),
            prefetcher,
            waiting,
        });
        self.workers.iter().for_each(|worker| worker.send(Command::Begin(traffic_state.clone())));
        self.traffic_state = Some(traffic_state);
    }

    /// This process's state as a task of a job, with the records that have ended. `spent` is a limit that the whole
    /// job has reached.
    pub fn account(&mut self, spent: Option<Cause>) -> (TaskStatus, Vec<Record>) {
        spent.into_iter().for_each(|cause| self.limiter().close(cause));
        let (records, counters) = (self.take_records(), self.counters());
        (TaskStatus { at: self.context.clock.now(), counters, left: self.limiter().left() }, records)
    }

    /// The number of helper threads of each kind. It is at least 1, because the last records are read after the load
    /// threads have ended.
    fn helper_threads(&self) -> usize {
        self.workers.len().div_ceil(LOAD_THREADS_PER_HELPER).max(1)
    }

    /// Completes the record of an attempt with what its reply's `text` shows, if the text was kept.
    fn complete_record(&mut self, attempt: EndedAttempt, text: Option<CountedText>) -> Record {
        let EndedAttempt { mut record, expectation, .. } = attempt;
        let Some(CountedText { text, tokens }) = text else { return record };
        if let Some(tokens) = tokens {
            self.recounted += i64::from(tokens) - i64::from(record.useful_tokens());
            record.recount(tokens);
        }
        if let Some(expectation) = expectation {
            let servers = self.context.servers.iter();
            let hide_secrets =
                |text: &str| servers.clone().fold(text.to_owned(), |text, server| server.hide_secrets(&text));
            self.checker.check(&mut record, &text, &expectation, hide_secrets);
        }
        record
    }

    /// Ends the threads, and returns the records of any requests that were still in flight.
    pub fn stop(mut self) -> Vec<Record> {
        self.workers.drain(..).for_each(Worker::stop);
        self.take_records()
    }
}

impl Sender for Driver {
    fn take_records(&mut self) -> Vec<Record> {
        // The channel is drained before any counting, or this could go on for as long as replies keep arriving.
        let ended: Vec<EndedAttempt> = self.records.try_iter().collect();
        let texts =
            reply_texts::read_all(&ended, self.context.reply_tokenizer.as_deref(), self.helper_threads());
        ended.into_iter().zip(texts).map(|(attempt, text)| self.complete_record(attempt, text)).collect()
    }

    fn take_events(&mut self) -> Vec<Event> {
        self.scraper.as_ref().map(Scraper::take_events).unwrap_or_default()
    }

    fn obey(&mut self, order: Order) {
        if let (Order::Stop { .. } | Order::Cancel, Some(traffic_state)) = (order, &self.traffic_state) {
            traffic_state.waiting.close();
        }
        self.workers.iter().for_each(|worker| worker.send(Command::Obey(order)));
    }

    fn counters(&self) -> Counters {
        let threads = || self.workers.iter().map(Worker::counters);
        Counters {
            // `next_due` is read before `started`, because a load thread updates them in the opposite order.
            next_due: threads().filter_map(ThreadCounters::next_due).min(),
            started: self.context.limiter.started(),
            sent: threads().map(ThreadCounters::sent).sum(),
            streaming: threads().map(ThreadCounters::streaming).sum(),
            tokens: threads().map(ThreadCounters::tokens).sum::<i64>() + self.recounted,
            spent: self.context.limiter.spent(),
            read: None,
        }
    }
}
