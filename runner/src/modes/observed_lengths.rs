//! Takes the lengths of prompts and replies from traffic that has been served: a server's metrics, or a run.

use std::path::Path;

use loadline_shared::base::text::Invalid;
use loadline_shared::plan::endpoint::MetricsUrl;
use loadline_shared::plan::length::{Length, Weighted};
use loadline_shared::summary::{Sample, SampleOutcome, StepSummary};
use loadline_wire::length_histograms;

use crate::error::{Error, Result};
use crate::net::scrape;
use crate::os::{runtime, text_file};
use crate::store;

const MAX_PAGE_MIB: u64 = 16;

/// The lengths of the prompts and of the replies in `source`: a run's folder, a saved metrics page, or the URL of one.
pub fn read(source: &str) -> Result<[Length; 2]> {
    let path = Path::new(source);
    if path.is_dir() {
        return of_run(path);
    }
    if path.exists() || !source.contains(':') {
        let page = text_file::read(
            path,
            MAX_PAGE_MIB,
            "Save the server’s /metrics page as it is, or name a run’s folder",
        );
        return Ok(page
            .and_then(|page| length_histograms::read(&page))
            .map_err(|invalid| invalid.at(source))?);
    }
    // An error names only the host, because the rest of a URL may hold a secret.
    let url: MetricsUrl = source.parse()?;
    let place = format!("the metrics of {}", url.0.authority());
    let unreadable = |why: String| {
        Error::could_not_measure(
            format!("cannot read {place}: {why}"),
            "Check the URL, or save the page to a file",
        )
    };
    let page = runtime::block_on(async { scrape::page_at(&url).await.map_err(unreadable) })?;
    Ok(length_histograms::read(&page).map_err(|invalid| invalid.at(&place))?)
}

/// The lengths that a run's server counted, without the tokens that its chat template adds.
fn of_run(folder: &Path) -> Result<[Length; 2]> {
    let (_, summary) = store::read_run(folder)?;
    let template = summary.setup.workload_info.lengths.template_tokens.unwrap_or(0);
    let steps = summary.steps.iter().filter(|step| !step.kind.has_other_lengths());
    let replies = steps.flat_map(StepSummary::samples).filter(|sample| sample.outcome == SampleOutcome::Ok);
    let tokens =
        |sample: Sample| Some((sample.input_tokens?.saturating_sub(template), sample.output_tokens?));
    let (prompts, replies): (Vec<u32>, Vec<u32>) = replies.filter_map(tokens).unzip();
    let uncounted =
        || Invalid::new("it has no reply whose tokens were counted", "Name another run").at(folder.display());
    let lengths = |sample: Vec<u32>| Weighted::of_sample(sample).map(Length::Weighted).ok_or_else(uncounted);
    Ok([lengths(prompts)?, lengths(replies)?])
}
