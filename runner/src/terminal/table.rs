//! The table of steps.

use std::io::Write;

use loadline_shared::report::{Report, StepReport};
use loadline_shared::stats::Distribution;
use loadline_shared::step::StepKind;
use loadline_shared::words::{load, number};
use tabwriter::{Alignment, TabWriter};

const NOT_MEASURED: &str = "-";

pub fn steps(report: &Report) -> String {
    let is_judged = !report.meta.slo.is_empty();
    let mut steps: Vec<&StepReport> = report.steps.iter().collect();
    if report.meta.sweep {
        // Refining jumps about; in order of rate, the steps read as a curve.
        let place = |step: &StepReport| {
            step.figures.offered_rps.filter(|_| step.kind == StepKind::Rate).unwrap_or(0.0)
        };
        steps.sort_by(|a, b| place(a).total_cmp(&place(b)));
    }
    let mut head =
        String::from("step\tload\treq/s\ttok/s\tok\tfailed\tTTFT p50\tp99\tTPOT p50\tp99\tE2EL p50\tp99\t");
    head += if is_judged { "within\tSLO\t\n" } else { "\n" };
    let rows: String = steps.into_iter().map(|step| row(step, is_judged).join("\t") + "\t\n").collect();

    let mut table = TabWriter::new(Vec::new()).alignment(Alignment::Right).minwidth(0).padding(2);
    let written = table.write_all((head + &rows).as_bytes()).ok().and_then(|()| table.into_inner().ok());
    let text = String::from_utf8(written.unwrap_or_default()).unwrap_or_default();
    let legend = if is_judged {
        "Latencies in ms; \"within\" is the share of requests that met every limit."
    } else {
        "Latencies in ms."
    };
    text.lines().map(str::trim_end).chain([legend]).collect::<Vec<_>>().join("\n")
}

fn row(step: &StepReport, is_judged: bool) -> Vec<String> {
    let figures = &step.figures;
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| NOT_MEASURED.into());
    let figure = |value: Option<f64>| or_dash(value.map(number));
    let spread = |found: Option<Distribution>| [figure(found.map(|d| d.p50)), figure(found.map(|d| d.p99))];
    let mut cells =
        vec![step.kind.to_string(), load(step), figure(figures.achieved_rps), figure(figures.output_tps)];
    cells.extend([figures.requests.ok, figures.requests.error].map(|count| number(count as f64)));
    cells.extend([figures.ttft_ms, figures.tpot_ms, figures.e2el_ms].into_iter().flat_map(spread));
    if is_judged {
        // Rounded down, so that 100% means every request.
        cells.push(or_dash(
            figures.attainment.map(|share| format!("{}%", (share * 1e3 + 1e-9).floor() / 10.0)),
        ));
        cells.push(or_dash(figures.verdict.map(|verdict| verdict.to_string())));
    }
    cells
}
