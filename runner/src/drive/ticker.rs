//! The run loop. Ten times a second it collects records, ticks the conductor and writes the run folder.

use loadline_shared::base::units::Time;
use loadline_shared::control::conductor::{Conductor, Counters, Order, TICK};
use loadline_shared::log::event::{Cause, Event};
use loadline_shared::log::job::Loss;
use loadline_shared::log::record::Record;

use crate::exporter::Exporter;
use crate::os::clock::{RunClock, WallClockStart, since_epoch};
use crate::os::signal::Interrupts;
use crate::store::RunWriter;

/// Whatever sends the requests: load threads, an engine in a Python process, or the tasks of a job.
pub trait Sender {
    /// Fetches from other processes what the other methods will return. It must be safe to cancel.
    async fn gather(&mut self) {}

    /// The tasks of a job that were lost since the last call.
    fn take_losses(&mut self) -> Vec<Loss> {
        Vec::new()
    }

    /// The attempts that have ended since the last call.
    fn take_records(&mut self) -> Vec<Record>;

    /// The events, such as scraped metrics, since the last call.
    fn take_events(&mut self) -> Vec<Event> {
        Vec::new()
    }

    /// The current counters. `sent` and `tokens` cover only this sender, and not earlier senders of the run.
    fn counters(&self) -> Counters;

    /// Carries out an order of the conductor.
    fn obey(&mut self, order: Order);
}

/// Watches a run at each tick, to show its progress. No method may block, because the ticks enforce the limits.
pub trait TickObserver {
    /// Called after each tick, with the attempts that have ended since the tick before.
    fn update(&mut self, now: Time, conductor: &Conductor, ended: &[Record]);

    /// Called with the name of an in-process engine when it starts to load its model, and with `None` when it is done.
    fn set_loading(&mut self, engine: Option<&str>);

    /// Called once, after the last tick.
    fn finish(self: Box<Self>);
}

/// The run loop, which is the same for every kind of [`Sender`].
pub struct Ticker {
    pub conductor: Conductor,
    pub folder: RunWriter,
    pub clock: RunClock,
    pub wall_clock_start: WallClockStart,
    pub interrupts: Interrupts,
    pub progress: Option<Box<dyn TickObserver>>,
    pub exporter: Option<Exporter>,
    /// The totals of the senders that came before the current one, as in a batch of several engines.
    pub earlier: Counters,
}

impl Ticker {
    /// Ticks until the current traffic has drained. An interrupt stops the traffic in good order.
    pub async fn play(&mut self, sender: &mut impl Sender) {
        while !self.conductor.is_drained() {
            self.tick(sender).await;
        }
    }

    /// Waits for the next tick, or for an interrupt or the time limit if that comes first.
    pub async fn tick(&mut self, sender: &mut impl Sender) {
        let gathered = async {
            tokio::time::sleep(TICK).await;
            sender.gather().await;
        };
        let halt = tokio::select! {
            biased;
            () = self.interrupts.next() => Some(Cause::Interrupted),
            () = gathered => {
                self.collect_from(sender);
                self.folder.cause_to_halt()
            }
            () = self.clock.sleep_until(self.conductor.overdue()) => Some(Cause::MaxTime),
        };
        if let Some(order) = halt.and_then(|cause| self.conductor.halt(self.clock.now(), cause)) {
            sender.obey(order);
        }
    }

    fn collect_from(&mut self, sender: &mut impl Sender) {
        for loss in sender.take_losses() {
            self.conductor.lose(loss).into_iter().for_each(|order| sender.obey(order));
        }
        // The records are taken first, so that the counters and the time are never older than a record.
        let mut ended = sender.take_records();
        self.conductor.add_events(sender.take_events());
        if let Some(order) = self.conductor.tick(self.clock.now(), self.totals(sender), &mut ended) {
            sender.obey(order);
        }
        if let Some(progress) = &mut self.progress {
            progress.update(self.clock.now(), &self.conductor, &ended);
        }
        if let Some(exporter) = &self.exporter {
            exporter.update(self.conductor.progress(self.clock.now()), &ended);
        }
        self.folder.append(self.wall_clock_start.jump(since_epoch(), self.clock.now()).as_slice(), &[]);
        self.folder.append(&self.conductor.take_events(), &ended);
    }

    fn totals(&self, sender: &impl Sender) -> Counters {
        let current = sender.counters();
        Counters {
            sent: self.earlier.sent + current.sent,
            tokens: self.earlier.tokens + current.tokens,
            ..current
        }
    }

    /// Adds the counters of `sender` to the totals. Call this when `sender` has finished and another may follow.
    pub fn retire(&mut self, sender: &impl Sender) {
        self.earlier = self.totals(sender);
    }

    /// Writes the last records and the end of the run.
    pub fn finish(&mut self, mut ended: Vec<Record>) {
        self.conductor.finish(self.clock.now(), &mut ended);
        self.folder.append(&self.conductor.take_events(), &ended);
        self.exporter.iter().for_each(|exporter| exporter.update(None, &ended));
        self.progress.take().into_iter().for_each(TickObserver::finish);
    }
}
