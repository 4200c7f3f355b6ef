//! Rewrites advice for the app, where a setting is a field and not a flag.

use loadline_shared::plan::settings;

/// The environment variable that holds the API key of the server under test.
pub const KEY_VARIABLE: &str = "LOADLINE_API_KEY";

/// The label of the Compare page's field for `--gate`, which is no setting of a plan.
pub const GATE_LABEL: &str = "Figures to gate on";

/// Replaces each flag in `advice`, and the variable of the API key, by the label of its field, in quotation marks.
///
/// A command between backticks is meant for a terminal, and stays as it is. So does a flag without a field, such as
/// one of vLLM's. Pass only loadline's own words: a server's message may name the server's flags.
pub fn naming_fields(advice: &str) -> String {
    let parts = advice.split('`').enumerate().map(|(index, part)| match index % 2 {
        0 => part.split(' ').map(rename).collect::<Vec<_>>().join(" "),
        _ => part.to_owned(),
    });
    parts.collect::<Vec<_>>().join("`")
}

/// Renames one word, and keeps the punctuation after it.
fn rename(word: &str) -> String {
    let flag = word.trim_end_matches(['.', ',', ';', ':', ')']);
    match label_of(flag) {
        Some(label) => format!("“{label}”{}", &word[flag.len()..]),
        None => word.into(),
    }
}

fn label_of(flag: &str) -> Option<&'static str> {
    match flag {
        KEY_VARIABLE => Some("API key"),
        "--gate" => Some(GATE_LABEL),
        _ => settings::fields()
            .find(|field| Some(field.name) == flag.strip_prefix("--"))
            .map(|field| field.label),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_becomes_the_label_of_its_field() {
        assert_eq!(naming_fields("Raise --max-time, or --timeout."), "Raise “Time limit”, or “Time-out”.");
    }

    #[test]
    fn commands_and_the_flags_of_other_programs_stay() {
        let advice =
            "Start vLLM with --enable-per-request-metrics, or run `loadline report RUN --slo ttft=1s`.";
        assert_eq!(naming_fields(advice), advice);
    }

    #[test]
    fn a_label_names_only_one_field() {
        let mut labels: Vec<&str> = settings::fields().map(|field| field.label).collect();
        labels.sort_unstable();
        assert_eq!(labels.array_windows().find(|[first, second]| first == second), None);
    }
}
