//! The words for the warnings of an imported run.

use loadline_shared::analysis::warning::import::{ImportWarning, Tool};
use loadline_shared::log::warning::WarningText;

/// Words a caveat of an imported run, as the run folder saves it.
pub fn text(warning: ImportWarning) -> WarningText {
    match warning {
        ImportWarning::Imported(tool) => WarningText::new(
            "imported",
            &format!("This run was measured by {}, and not by loadline.", tool.name()),
            "Its file has no capacity, timeline, stage times, server metrics or client delays, so those are missing here.",
        ),
        ImportWarning::Converted(Tool::Vllm) => WarningText::new(
            "converted",
            "TPOT and throughput are recomputed from the requests, so they may differ from vLLM’s own figures.",
            "Here TPOT ends at the last token, and throughput starts at the first request. vLLM may count a closing chunk, and counts the wait before the first request.",
        ),
        ImportWarning::Converted(Tool::Guidellm) => WarningText::new(
            "converted",
            "GuideLLM does not save the gaps between chunks, so ITL and stall are missing. TPOT here is its inter_token_latency_ms.",
            "Its time_per_output_token_ms includes the first token, and its percentiles are not interpolated, so both differ from the figures here.",
        ),
        ImportWarning::Converted(Tool::Aiperf) => WarningText::new(
            "converted",
            "Throughput and token counts are recomputed from the requests, so they may differ from AIPerf’s own figures.",
            "Here throughput runs from the first request to the last reply, and the server counts the tokens. AIPerf uses the whole phase and its own tokenizer. Its E2EL, which is kept, ends at the last token.",
        ),
        ImportWarning::NoRequests(tool) => WarningText::new(
            "no_requests",
            "The file has only the tool’s summary, and not every request. Its figures are shown as they are, with no verdict, goodput or interval.",
            how_to_get_requests(tool),
        ),
        ImportWarning::NoLoad => WarningText::new(
            "no_load",
            "The file does not say what the load or the model was.",
            "Import profile_export_aiperf.json together with it.",
        ),
        ImportWarning::CancelledRequestsMissing => WarningText::new(
            "cut_short",
            "AIPerf keeps no record of a request that it cancels when its grace period ends.",
            "If the server was overloaded, the slowest requests may be missing.",
        ),
        ImportWarning::RequestsCancelled => WarningText::new(
            "cut_short",
            "GuideLLM cancelled the requests that were in flight when a step’s time was up.",
            "Those tend to be the slowest, so tail latencies may be too low.",
        ),
    }
}

fn how_to_get_requests(tool: Tool) -> &'static str {
    match tool {
        Tool::Vllm => {
            "Run vLLM’s bench with --save-detailed. Its TPOT may end at the last chunk, and its throughput is over the whole run."
        }
        Tool::Guidellm => {
            "GuideLLM saved only a sample of the requests. Run it with no sample size. Its TPOT is weighted by tokens."
        }
        Tool::Aiperf => {
            "Import profile_export.jsonl together with it. Its throughput is over the whole phase."
        }
    }
}
