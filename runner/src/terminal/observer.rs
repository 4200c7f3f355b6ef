//! Prints the notices and the progress of a run on stderr.

use std::io;
use std::path::Path;

use loadline_shared::base::format::count;
use loadline_shared::base::text::excerpt;
use loadline_shared::plan::Plan;
use loadline_view::words;

use super::progress::Progress;
use super::{note, say, warn};
use crate::drive::TickObserver;
use crate::session::{Notice, Observer};

const MAX_MODEL_NAME_CHARS: usize = 200;

/// The observer of a run that was started from the command line.
pub struct TerminalObserver;

impl Observer for TerminalObserver {
    fn notify(&self, notice: Notice<'_>) {
        match notice {
            Notice::WaitingForServer { wait, cause } => {
                note(&format!("Waiting up to {wait} for the server: {cause}"))
            }
            Notice::StartCancelled => note("The run was cancelled in the app. No load was sent."),
            Notice::Measuring(plan) => announce(plan),
            Notice::WorkloadLoaded(workload) => {
                workload.files.iter().for_each(|file| note(file));
                workload.warnings.iter().for_each(|warning| self.notify(Notice::Warning(warning)));
            }
            Notice::Warning(warning) => warn(&warning.message),
            Notice::ServerNote(text) => note(text),
            Notice::WaitingForScrape(time) => note(&format!(
                "Waiting up to {} s for Prometheus to fetch the last counts. Ctrl-C skips this.",
                time.as_secs() + 1
            )),
            Notice::DryRunPlaceholderModel => {
                note("MODEL stands for the model that the server lists; set it with --model.")
            }
            Notice::DryRunSampled { requests } => {
                let text = format!(
                    "The number of requests depends on the server. These are the first {requests} of one step."
                );
                note(&text);
            }
            Notice::DryRunFakeReplies => note(
                "A conversation’s turns are shown together, with random words for any reply that the server would write.",
            ),
            Notice::ShortClusterSecret { variable, min_length } => {
                let risk = "Someone who records the traffic between the tasks could guess it.";
                warn(&format!("{variable} has under {min_length} characters.\n{risk}"));
            }
            Notice::WaitingForTasks { tasks, port } => {
                let others = count(tasks, "other task");
                note(&format!("Rank 0 is waiting for {others}, at port {port}."));
            }
            Notice::ProcessRefused(reason) => warn(&format!("A process was refused: {}.", reason.cause)),
        }
    }

    fn run_started(&self, _folder: &Path) -> io::Result<Option<Box<dyn TickObserver>>> {
        Ok(Some(Box::new(Progress::start(true)?)))
    }
}

/// Prints what is about to be measured.
fn announce(plan: &Plan) {
    let (target, classes) = (&plan.target, words::workload(plan));
    say(&format!(
        "Measuring {} at {} (time-out {}), with{}{}",
        excerpt(target.model.as_deref().unwrap_or_default(), MAX_MODEL_NAME_CHARS),
        target
            .url
            .iter()
            .chain(&target.other_replicas)
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join(", "),
        target.timeout,
        if classes.len() > 1 { "\n  " } else { " " },
        classes.join("\n  "),
    ));
    if target.insecure {
        note("Certificates are not checked, so someone on the network could read the API key.");
    }
}
