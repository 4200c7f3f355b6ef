//! The kinds of step that a run can have.

keywords! {
    pub enum StepKind: "a kind of step" {
        Sync = "sync",
        Ramp = "ramp",
        Hold = "hold",
        Throughput = "throughput",
        Rate = "rate",
        Concurrency = "concurrency",
        /// A segment of a pattern.
        Pattern = "pattern",
        Trace = "trace",
        Batch = "batch",
    }
}

impl StepKind {
    /// Whether requests fall due whatever the server does. Then a verdict counts their `delay`.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Ramp | Self::Rate | Self::Pattern | Self::Trace)
    }

    /// Whether a latency that climbs means a queue that grows. In a trace it may be the traffic that
    /// does, and a pattern is not meant to settle.
    pub(crate) fn has_steady_arrivals(self) -> bool {
        matches!(self, Self::Ramp | Self::Rate)
    }

    /// Whether its load was chosen to be judged, by the user or by the sweep.
    pub fn is_judged(self) -> bool {
        matches!(self, Self::Rate | Self::Concurrency | Self::Pattern | Self::Trace)
    }

    /// Whether the load stays on after the window, until the measured requests have ended.
    /// One request at a time has no neighbours to keep, and a ramp or a flood would only pile up.
    pub(crate) fn keeps_load_on(self) -> bool {
        !matches!(self, Self::Sync | Self::Ramp | Self::Throughput)
    }

    /// Whether lengths follow an even sequence, so that any stretch has the planned mean.
    pub(crate) fn evens_out_lengths(self) -> bool {
        !self.is_judged()
    }
}
