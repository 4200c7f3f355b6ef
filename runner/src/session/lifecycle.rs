//! The stages that every kind of run goes through: [`Pending`] creates the folder, [`Running`] is ticked, and
//! [`Finished`] has the report.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use loadline_shared::FORMAT;
use loadline_shared::control::conductor::{Conductor, Counters};
use loadline_shared::log::event::{Event, Status};
use loadline_shared::log::record::Record;
use loadline_shared::plan::{Class, Plan, Withheld};
use loadline_shared::report::Report;
use loadline_shared::report::snapshot::Snapshot;

use super::caller::{Notice, Observer};
use super::probe::ProbeReport;
use super::waiting::Waiting;
use crate::drive::Ticker;
use crate::error::{Error, Result};
use crate::exporter::Exporter;
use crate::input::prompt::PromptSources;
use crate::os::clock::{RunClock, WallClockStart};
use crate::os::signal::Interrupts;
use crate::store::{self, Place, RunWriter};

/// A run that has no folder yet.
pub struct Pending<'a> {
    pub place: Place,
    pub waiting: Waiting,
    pub interrupts: Interrupts,
    pub observer: &'a dyn Observer,
}

/// A run whose folder exists, and whose load may be sent.
pub struct Running<'a> {
    observer: &'a dyn Observer,
    pub ticker: Ticker,
    plan: Plan,
    start: Event,
}

/// How a run ended, if no error stopped it.
pub enum RunOutcome {
    /// The load was started, and has a report. It may still have been cut short: see the report's status.
    Finished(Box<Finished>),
    /// An interrupt or a cancellation came before any load was sent, so there is no folder.
    InterruptedBeforeLoad,
}

/// A run that has ended.
pub struct Finished {
    pub folder: PathBuf,
    pub report: Report,
    /// Whether the whole run was saved in the folder.
    pub saved: Result<()>,
}

impl<'a> Pending<'a> {
    /// Waits for `work`. Returns `None` if the run is interrupted or cancelled first.
    pub async fn unless_interrupted<T>(
        &mut self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<Option<T>> {
        let done = tokio::select! {
            biased;
            () = self.waiting.cancelled() => None,
            () = self.interrupts.next() => None,
            done = work => Some(done),
        };
        // Work that blocks the thread hides a cancellation until it is done.
        if self.waiting.is_cancelled() {
            self.observer.notify(Notice::StartCancelled);
            return Ok(None);
        }
        done.transpose()
    }

    /// Creates the folder, and writes the first events. The plan must be without its secrets, which `withheld` lists.
    pub fn begin(
        self,
        (plan, withheld): (Plan, Vec<Withheld>),
        sources: &PromptSources,
        probe_report: ProbeReport,
        clock: RunClock,
    ) -> Result<Running<'a>> {
        let since_epoch = clock.since_epoch();
        let exporter = plan.prometheus.map(|address| Exporter::start(address, &plan)).transpose()?;
        let mut folder = RunWriter::create(&self.place, &plan, plan.verb())?;
        let start = Event::Start {
            format: FORMAT,
            version: env!("CARGO_PKG_VERSION").into(),
            since_epoch,
            server: probe_report.server_name,
            withheld: withheld.into_iter().map(|secret| secret.what).collect(),
            workload: Box::new(sources.workload_info.clone()),
        };
        // A tick is written at once, because the probe may have taken long, and a folder without a recent tick looks
        // like that of a killed run.
        folder.append(&[start.clone(), Event::first_tick(clock.now())], &[]);
        let trial = |(trial, class): (&Record, &Class)| {
            Event::Trial(Box::new(Record { class: class.name.clone(), ..trial.clone() }))
        };
        folder.append(&probe_report.trials.iter().zip(&plan.classes).map(trial).collect::<Vec<Event>>(), &[]);
        // The run counts as running from its first tick, so at no time is it neither waiting nor running.
        drop(self.waiting);
        let progress = self.observer.run_started(folder.path()).map_err(Error::out_of_resources)?;
        let latencies: Vec<Duration> = probe_report.trials.iter().filter_map(|trial| trial.e2el).collect();
        let ticker = Ticker {
            conductor: Conductor::new(&plan, &sources.workload, &latencies, &sources.workload_info),
            folder,
            clock,
            wall_clock_start: WallClockStart(since_epoch),
            interrupts: self.interrupts,
            progress,
            exporter,
            earlier: Counters::default(),
        };
        Ok(Running { observer: self.observer, ticker, plan, start })
    }
}

impl Running<'_> {
    /// Ends the run, and writes its report. The report is made from the folder, so that `loadline report` gives
    /// exactly the same one.
    pub fn end(mut self, last: Vec<Record>) -> Result<Box<Finished>> {
        self.ticker.finish(last);
        let (Ticker { conductor, folder: writer, exporter, mut interrupts, .. }, ended) =
            (self.ticker, Instant::now());
        let (folder, saved) = writer.close();
        let mut summary = conductor.into_summary();
        summary.add_event(&self.start)?;
        if saved.is_ok() {
            drop(summary);
            (_, summary) = store::read_run(&folder)?;
        }
        let report = Report::new(&summary, &self.plan.objectives());
        let saved =
            saved.and_then(|()| store::write_reports(&folder, &report, &Snapshot::new(self.plan, summary)));
        if let Some(exporter) =
            exporter.filter(|exporter| report.status != Status::Interrupted && !exporter.was_scraped(ended))
            && let Some(time) = exporter.time_to_next_scrape()
        {
            self.observer.notify(Notice::WaitingForScrape(time));
            exporter.wait_for_scrape(ended, || interrupts.has_come());
        }
        Ok(Box::new(Finished { folder, report, saved }))
    }
}
