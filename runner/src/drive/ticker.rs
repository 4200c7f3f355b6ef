//! The one run loop: it ticks the conductor and writes the run folder, whatever sends the requests.

use loadline_shared::base::units::Time;
use loadline_shared::control::conductor::{Conductor, Counters, Order, TICK};
use loadline_shared::log::event::{Cause, Event};
use loadline_shared::log::job::Loss;
use loadline_shared::log::record::Record;

use crate::os::clock::{RunClock, TimeOfDay, since_epoch};
use crate::os::signal::Interrupts;
use crate::store::RunWriter;

/// Load threads, an engine in a Python process, or the tasks of a job.
pub trait Sender {
    /// Fetches from elsewhere what the other methods will hand over. It may be given up halfway.
    async fn gather(&mut self) {}

    fn take_losses(&mut self) -> Vec<Loss> {
        Vec::new()
    }

    /// The attempts that have ended since the last call.
    fn take_records(&mut self) -> Vec<Record>;

    fn take_events(&mut self) -> Vec<Event> {
        Vec::new()
    }

    /// Its `sent` and `tokens` are its own alone.
    fn counters(&self) -> Counters;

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

pub struct Ticker {
    pub conductor: Conductor,
    pub folder: RunWriter,
    pub clock: RunClock,
    pub time_of_day: TimeOfDay,
    pub interrupts: Interrupts,
    pub progress: Option<Box<dyn TickObserver>>,
    /// What the senders before the present one have counted.
    pub earlier: Counters,
}

impl Ticker {
    /// Until the traffic that has begun has drained. An interrupt ends it in good order.
    pub async fn play(&mut self, sender: &mut impl Sender) {
        while !self.conductor.is_drained() {
            self.tick(sender).await;
        }
    }

    pub async fn tick(&mut self, sender: &mut impl Sender) {
        let gathered = async {
            tokio::time::sleep(TICK).await;
            sender.gather().await;
        };
        let halt = tokio::select! {
            biased;
            () = self.interrupts.next() => Some(Cause::Interrupted),
            () = gathered => {
                self.take_from(sender);
                self.folder.cause_to_halt()
            }
            () = self.clock.sleep_until(self.conductor.overdue()) => Some(Cause::MaxTime),
        };
        if let Some(order) = halt.and_then(|cause| self.conductor.halt(self.clock.now(), cause)) {
            sender.obey(order);
        }
    }

    fn take_from(&mut self, sender: &mut impl Sender) {
        for loss in sender.take_losses() {
            self.conductor.lose(loss).into_iter().for_each(|order| sender.obey(order));
        }
        // Records first, so that the counters and the time are not behind them.
        let mut ended = sender.take_records();
        if let Some(order) = self.conductor.tick(self.clock.now(), self.totals(sender), &mut ended) {
            sender.obey(order);
        }
        if let Some(progress) = &mut self.progress {
            progress.update(self.clock.now(), &self.conductor, &ended);
        }
        self.folder.append(self.time_of_day.jump(since_epoch(), self.clock.now()).as_slice(), &[]);
        self.folder.append(&[sender.take_events(), self.conductor.take_events()].concat(), &ended);
    }

    fn totals(&self, sender: &impl Sender) -> Counters {
        let own = sender.counters();
        Counters { sent: self.earlier.sent + own.sent, tokens: self.earlier.tokens + own.tokens, ..own }
    }

    /// To be called when `sender` has sent its last.
    pub fn take_leave_of(&mut self, sender: &impl Sender) {
        self.earlier = self.totals(sender);
    }

    /// Files any last records, and ends the run.
    pub fn finish(mut self, mut ended: Vec<Record>) -> (Conductor, RunWriter) {
        self.conductor.finish(self.clock.now(), &mut ended);
        self.folder.append(&self.conductor.take_events(), &ended);
        self.progress.into_iter().for_each(TickObserver::finish);
        (self.conductor, self.folder)
    }
}
