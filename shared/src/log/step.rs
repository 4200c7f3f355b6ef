//! The kinds of step that a run can have.

keywords! {
    /// What a step is for.
    pub enum StepKind: "a kind of step" {
        /// A sweep sends one request at a time, to measure the unloaded latency.
        Sync = "sync",
        /// A sweep doubles the rate again and again, to find roughly where the server saturates.
        Ramp = "ramp",
        /// A sweep holds a number of users, to measure the capacity.
        Hold = "hold",
        /// A sweep sends a large fixed number of users, with `--peak fixed`.
        Throughput = "throughput",
        /// A sweep sends shorter prompts than its workload's, so that its model can predict other workloads.
        ShortPrompts = "short_prompts",
        /// A sweep sends longer prompts than its workload's, for the same purpose.
        LongPrompts = "long_prompts",
        /// Requests arrive at a rate that is to be judged.
        Rate = "rate",
        /// A number of users that is to be judged.
        Concurrency = "concurrency",
        /// One segment of a pattern.
        Pattern = "pattern",
        /// A trace is replayed at one speed.
        Trace = "trace",
        /// One round of a batch.
        Batch = "batch",
    }
}

impl StepKind {
    /// Whether requests fall due whatever the server does. In such an open load, a verdict counts their `delay`.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Ramp | Self::Rate | Self::Pattern | Self::Trace) || self.has_other_lengths()
    }

    /// Whether the step's prompts are not as long as the workload's, so that its figures say nothing about the workload.
    pub fn has_other_lengths(self) -> bool {
        matches!(self, Self::ShortPrompts | Self::LongPrompts)
    }

    /// Whether arrivals are steady, so that a rising latency means a growing queue. In a trace the traffic itself may
    /// rise, and a pattern is not meant to settle.
    pub(crate) fn has_steady_arrivals(self) -> bool {
        matches!(self, Self::Ramp | Self::Rate)
    }

    /// Whether the step's load was chosen, by the user or by the sweep, to be judged against the objectives.
    pub fn is_judged(self) -> bool {
        matches!(self, Self::Rate | Self::Concurrency | Self::Pattern | Self::Trace)
    }

    /// Whether the load stays on after the window, until the measured requests have ended. The sync step has no other
    /// requests to keep running, and a ramp or `--peak fixed` would only build up a queue.
    pub(crate) fn keeps_load_on(self) -> bool {
        !matches!(self, Self::Sync | Self::Ramp | Self::Throughput)
    }

    /// Whether lengths follow an even sequence instead of random draws, so that any stretch of the step has the
    /// planned mean.
    pub(crate) fn evens_out_lengths(self) -> bool {
        !self.is_judged()
    }
}
