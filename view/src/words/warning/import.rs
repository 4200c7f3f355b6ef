//! The words for the warnings of an imported run.

use loadline_shared::analysis::warning::import::{ImportWarning, Tool};
use loadline_shared::log::warning::WarningText;

/// Words a caveat of an imported run, as the run folder saves it.
pub fn text(warning: ImportWarning) -> WarningText {
    match warning {
        ImportWarning::Imported(tool) => WarningText::new(
            "imported",
            &format!("This run was measured by {}, and not by loadline.", tool.name()),
            "What its file lacks is null: the generator’s own lag, stage times, server metrics, the timeline and any capacity.",
        ),
        ImportWarning::Converted(Tool::Vllm) => WarningText::new(
            "converted",
            "TPOT ends at the last token and throughput starts at the first send, so both may differ from vLLM’s own.",
            "It may count a closing chunk as a token’s gap, and it counts the wait for the first arrival.",
        ),
        ImportWarning::Converted(Tool::Guidellm) => WarningText::new(
            "converted",
            "GuideLLM keeps no gaps between chunks, so itl and stall are null. TPOT is its inter_token_latency_ms.",
            "Its time_per_output_token_ms includes the first token, and its percentiles are not interpolated, so those differ from these.",
        ),
        ImportWarning::Converted(Tool::Aiperf) => WarningText::new(
            "converted",
            "Throughput runs from the first send to the last end, and tokens are the server’s count, so both may differ from AIPerf’s own.",
            "It takes the whole phase, and counts with its own tokenizer. Its E2EL, kept here, ends at the last token.",
        ),
        ImportWarning::NoRequests(tool) => WarningText::new(
            "no_requests",
            "The file has the tool’s own figures and not every request, so they stand unconverted, and there is no verdict, goodput or interval.",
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
            "Those tend to be the slowest, so the tails may read low.",
        ),
    }
}

fn how_to_get_requests(tool: Tool) -> &'static str {
    match tool {
        Tool::Vllm => {
            "Run it with --save-detailed. Its TPOT may end at the last chunk, and its throughput is over the whole run."
        }
        Tool::Guidellm => {
            "It kept a sample of them; run it with no sample size. Its TPOT is weighted by tokens."
        }
        Tool::Aiperf => {
            "Import profile_export.jsonl together with it. Its throughput is over the whole phase."
        }
    }
}
