//! What a tune tells whoever started it.

use std::path::Path;
use std::time::Duration;

use loadline_shared::tune::{Candidate, Tune};

/// Hears how a tune is going.
pub type TuneObserver<'a> = &'a (dyn Fn(TuneNotice<'_>) + Sync);

/// Something that has happened in a tune.
pub enum TuneNotice<'a> {
    /// The tune's folder exists. The tune holds what an earlier start has measured.
    Began { tune: &'a Tune, folder: &'a Path },
    /// Work on a candidate has begun, which the tune's activity names.
    Starting(&'a Tune),
    /// The tune will take about this much longer. It is told once, as soon as that is known.
    TimeLeft(Duration),
    /// A sweep of this candidate has ended, or the candidate has failed.
    Measured(&'a Candidate),
    /// The server may not have stopped cleanly, for this reason.
    StopProblem(&'a str),
}
