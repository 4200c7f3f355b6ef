//! Prints the progress and the result of a tune.

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use loadline_shared::base::format::{about, count};
use loadline_shared::base::text::harmless;
use loadline_shared::tune::{Candidate, Tune};
use loadline_view::{json, sheet, words};

use super::progress::Progress;
use super::wrap::paragraph;
use super::{TerminalObserver, labelled, note, print, say, table, warn};
use crate::drive::TickObserver;
use crate::error::Result;
use crate::modes::tune::TuneNotice;
use crate::session::{Notice, Observer};
use crate::store::{self, TuneFolder};

/// The terminal shows this many of the last lines of a failed server's log.
const LOG_LINES: usize = 8;

/// The observer of a tune's sweeps. Only the first sweep describes its workload, which the others share.
#[derive(Default)]
pub struct SweepObserver {
    has_started: AtomicBool,
}

impl Observer for SweepObserver {
    fn notify(&self, notice: Notice<'_>) {
        let is_description =
            matches!(notice, Notice::Measuring(_) | Notice::WorkloadLoaded(_) | Notice::ServerNote(_));
        if !(is_description && self.has_started.load(Ordering::Relaxed)) {
            TerminalObserver.notify(notice);
        }
    }

    fn run_started(&self, _folder: &Path) -> io::Result<Option<Box<dyn TickObserver>>> {
        self.has_started.store(true, Ordering::Relaxed);
        Ok(Some(Box::new(Progress::start(false)?)))
    }
}

/// Prints a notice of a tune on stderr.
pub fn notify(notice: TuneNotice<'_>) {
    match notice {
        TuneNotice::Began { tune, folder } => {
            let all = tune.candidates.len();
            say(&format!("Tuning {}, into {}", count(all as u64, "candidate"), folder.display()));
            let tried = tune.candidates.iter().filter(|candidate| !candidate.is_untried()).count();
            if tried > 0 {
                note(&format!("This tune is resumed. It has a result for {tried} of its {all} candidates."));
            }
        }
        TuneNotice::Starting(tune) => {
            tune.activity.iter().for_each(|now| say(&words::tune::assignment(tune, now)))
        }
        TuneNotice::TimeLeft(left) => {
            // The progress line of the sweep is cleared, and is then drawn again below.
            if io::stderr().is_terminal() {
                let _ = write!(io::stderr(), "\r\x1b[2K");
            }
            say(&format!("Expected time: {} more for the whole tune", about(left)));
        }
        TuneNotice::Measured(Candidate { failure: None, sweeps, .. }) => {
            sweeps.last().iter().for_each(|sweep| say(&paragraph(&sweep.headline)));
        }
        TuneNotice::Measured(candidate) => warn(&words::tune::problem(candidate)),
        TuneNotice::StopProblem(problem) => {
            warn(&format!("{}\nThe server’s log has its output.", words::sentence(problem)))
        }
    }
}

/// The text of a tune that is not running: its answer, its tables, its failures and its warnings.
pub fn text(tune: &Tune) -> String {
    text_with(tune, false, None)
}

/// Like [`text`], with a line that names the `page` or the folder. The command is never wrapped, so that it can be pasted.
fn text_with(tune: &Tune, is_running: bool, place: Option<(&'static str, String)>) -> String {
    let ranking = tune.ranking();
    let mut parts = vec![paragraph(&words::tune::headline(tune, &ranking).to_string())];
    parts.extend(
        words::tune::command(tune, &ranking).map(|command| format!("To start that server:\n  {command}")),
    );
    parts.push(table::facts(words::tune::conditions(tune).into_iter().chain(place)));
    parts.push(table::text(&sheet::ranking::standings(&ranking, Some(tune))));
    parts.extend(sheet::ranking::effects(&ranking).as_ref().map(table::text));
    parts.extend(words::tune::failed(tune, &ranking).map(failure));
    let warnings = words::tune::warnings(tune, &ranking, is_running).into_iter();
    parts.push(warnings.map(|warning| labelled("warning", &warning.message)).collect::<Vec<_>>().join("\n"));
    parts.retain(|part| !part.is_empty());
    harmless(&parts.join("\n\n"))
}

fn failure(candidate: &Candidate) -> String {
    let mut text = paragraph(&format!("{} failed. {}", candidate.settings, words::tune::problem(candidate)));
    if let Some(failure) = candidate.failure.as_ref().filter(|failure| !failure.log.is_empty()) {
        text += &format!("\nThe end of {}:", failure.log_file.as_deref().unwrap_or("its log"));
        let last = &failure.log[failure.log.len().saturating_sub(LOG_LINES)..];
        text.extend(last.iter().map(|line| format!("\n  {line}")));
    }
    text
}

/// Prints the result of the `tune` in `folder`.
pub fn show(tune: &Tune, folder: &TuneFolder, has_page: bool, as_json: bool) -> Result<()> {
    let (path_of, is_running) = (|name: &str| folder.0.join(name).display().to_string(), folder.is_running());
    if as_json {
        words::tune::warnings(tune, &tune.ranking(), is_running)
            .iter()
            .for_each(|warning| warn(&warning.message));
        return print(&json::tune(tune, is_running, path_of));
    }
    let place = if has_page {
        ("Full report", path_of(store::PAGE))
    } else {
        ("Folder", folder.0.display().to_string())
    };
    print(&text_with(tune, is_running, Some(place)))
}
