//! Reads the histograms of prompt and reply lengths from the Prometheus text of vLLM or SGLang.

use std::collections::BTreeMap;

use loadline_shared::base::text::Invalid;
use loadline_shared::plan::length::{Histogram, Length, Weighted};

use crate::prometheus::{Line, is_named};

const PROMPTS: [&str; 2] = ["vllm:request_prompt_tokens", "sglang:prompt_tokens_histogram"];
const REPLIES: [&str; 2] = ["vllm:request_generation_tokens", "sglang:generation_tokens_histogram"];

/// The lengths of the prompts and of the replies that a server has served, of all its models and engines together.
pub fn read(page: &str) -> Result<[Length; 2], Invalid> {
    let lengths = |names: [&str; 2]| {
        let found = names.into_iter().find_map(|name| Some((name, histogram(page, name)?)));
        let (name, histogram) = found.ok_or_else(|| {
            let remedy = "Give the /metrics page of vLLM or SGLang, or a run’s folder. SGLang has these histograms only with \
                          --enable-metrics, and older versions also need --collect-tokens-histogram";
            Invalid::new(format!("it has neither {} nor {}", names[0], names[1]), remedy)
        })?;
        Weighted::of_histogram(&histogram).map(Length::Weighted).map_err(|invalid| invalid.at(name))
    };
    Ok([lengths(PROMPTS)?, lengths(REPLIES)?])
}

/// The sum of all the histograms that have this name. Returns `None` if the page has none.
fn histogram(page: &str, name: &str) -> Option<Histogram> {
    let (bucket_name, sum_name) = (format!("{name}_bucket"), format!("{name}_sum"));
    // For each set of other labels, the requests up to each bound. Bounds are not negative, so their bits sort as they do.
    let (mut by_labels, mut sum) = (BTreeMap::<Vec<&str>, BTreeMap<u64, f64>>::new(), None);
    for line in page.split(['\n', '\r']).filter_map(Line::parse) {
        if is_named(line.name, &sum_name) {
            *sum.get_or_insert(0.0) += line.value;
        } else if is_named(line.name, &bucket_name) {
            let (bounds, others): (Vec<&str>, Vec<&str>) =
                line.labels().partition(|label| label.starts_with("le="));
            let bound =
                bounds.first().and_then(|label| label["le=".len()..].trim_matches('"').parse::<f64>().ok());
            if let Some(bound) = bound.filter(|&bound| bound >= 0.0) {
                by_labels.entry(others).or_default().insert(bound.abs().to_bits(), line.value);
            }
        }
    }
    // Models with different context windows have different buckets, so each histogram is made non-cumulative first.
    let mut in_bucket = BTreeMap::<u64, f64>::new();
    for buckets in by_labels.values() {
        let mut below = 0.0_f64;
        for (&bound, &requests) in buckets {
            *in_bucket.entry(bound).or_default() += (requests - below).max(0.0);
            below = below.max(requests);
        }
    }
    let cumulative = in_bucket.into_iter().scan(0.0, |total, (bound, requests)| {
        *total += requests;
        Some((f64::from_bits(bound), *total))
    });
    (!by_labels.is_empty()).then(|| Histogram { cumulative: cumulative.collect(), sum })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A page with the same histogram for prompts and replies, for each of the `engines`.
    fn page(names: [&str; 2], engines: usize) -> String {
        let of_engine = |name: &str, engine: usize| {
            let buckets = [("100.0", 0), ("200.0", 30), ("500.0", 30), ("1000.0", 40), ("+Inf", 40)].map(|(bound, requests)| {
                format!("{name}_bucket{{engine=\"{engine}\",le=\"{bound}\",model_name=\"a,le=\\\"b\"}} {requests}.0\n")
            });
            format!(
                "# TYPE {name} histogram\n{}{name}_sum{{engine=\"{engine}\"}} 10000.0\n",
                buckets.concat()
            )
        };
        names.iter().flat_map(|name| (0..engines).map(|engine| of_engine(name, engine))).collect()
    }

    #[test]
    fn the_histograms_of_several_engines_are_added() {
        for nth in 0..2 {
            let lengths = read(&page([PROMPTS[nth], REPLIES[nth]], 2)).unwrap();
            assert_eq!(lengths.map(|length| length.to_string()), ["101..150:60,501..747:20"; 2]);
        }
    }

    #[test]
    fn other_line_ends_and_exported_names_give_the_same_lengths() {
        let clean = page([PROMPTS[0], REPLIES[0]], 1);
        for other in [clean.replace('\n', "\r\n"), clean.replace('\n', "\r"), clean.replace("vllm:", "vllm_")]
        {
            assert_eq!(read(&other), read(&clean));
        }
    }

    #[test]
    fn a_page_without_either_histogram_names_what_it_lacks() {
        assert!(read(&page([PROMPTS[0], "other"], 1)).unwrap_err().cause.contains(REPLIES[0]));
    }
}
