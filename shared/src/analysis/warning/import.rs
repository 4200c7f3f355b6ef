//! The caveats of a run that was imported from another tool.

/// A benchmark tool whose results can be imported.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tool {
    /// `vllm bench serve`.
    Vllm,
    /// GuideLLM.
    Guidellm,
    /// NVIDIA's AIPerf.
    Aiperf,
}

impl Tool {
    /// The tool's name in messages.
    pub fn name(self) -> &'static str {
        match self {
            Self::Vllm => "vLLM’s bench",
            Self::Guidellm => "GuideLLM",
            Self::Aiperf => "AIPerf",
        }
    }
}

/// A way in which imported results differ from those of a run by loadline.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ImportWarning {
    /// The run was measured by this tool, so some figures are missing.
    Imported(Tool),
    /// The figures were recomputed from the requests, and may differ from the tool's own.
    Converted(Tool),
    /// The file has only the tool's figures, and not each request.
    NoRequests(Tool),
    /// AIPerf's file of requests came without the summary, which states the load.
    NoLoad,
    /// AIPerf does not record the requests that it cancels.
    CancelledRequestsMissing,
    /// GuideLLM cancelled requests at the end of a step.
    RequestsCancelled,
}
