//! The JUnit export. A test case fails exactly when `loadline report` exits with a status above zero.

use std::io;

use loadline_shared::analysis::StepReport;
use loadline_shared::base::text::harmless;
use loadline_shared::report::snapshot::Snapshot;
use loadline_shared::report::{Conclusion, Report};
use loadline_shared::verdict::Verdict;
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use crate::words;

const FAILURE: &str = "failure";
const ERROR: &str = "error";

struct Case {
    name: String,
    seconds: f64,
    /// `FAILURE` or `ERROR`, with the message. `None` if the case passes.
    fault: Option<(&'static str, String)>,
}

pub(super) fn write(run: &Snapshot, report: &Report) -> String {
    let mut writer = Writer::new_with_indent(Vec::new(), b' ', 2);
    suite(&mut writer, run, report).expect("memory can be written to");
    String::from_utf8(writer.into_inner()).unwrap_or_default() + "\n"
}

/// One case for the run, one for leaks if it had canaries, and one for each judged step. A sweep is meant to reach loads that fail, so it has a single
/// case for its SLO in place of the steps.
fn cases(report: &Report) -> Vec<Case> {
    let conclusion = report.conclusion();
    let headline = words::headline(report).to_string();
    let why = words::warnings(report)
        .iter()
        .fold(headline.clone(), |why, warning| format!("{why} {}", warning.parts().0));
    let mut cases = vec![Case {
        name: "The run could be measured".into(),
        seconds: 0.0,
        fault: (conclusion == Conclusion::CouldNotMeasure).then_some((ERROR, why)),
    }];
    if report
        .quality
        .as_ref()
        .is_some_and(|quality| !quality.by_depth.is_empty() || quality.first_leak.is_some())
    {
        let fault = (report.leaks() > 0).then(|| (FAILURE, headline.clone()));
        cases.push(Case { name: "No reply holds another request’s code".into(), seconds: 0.0, fault });
    }
    let step_case = |step: &StepReport| Case {
        name: format!("{} meets the SLO at {}", step.name, words::load_noting_cut(step)),
        seconds: step.seconds,
        fault: match step.figures.verdict {
            Some(Verdict::Pass) => None,
            Some(Verdict::Fail) => Some((FAILURE, words::step_outcome(step))),
            verdict => Some((ERROR, format!("{}: {}", words::verdict(verdict), words::step_outcome(step)))),
        },
    };
    match (report.meta.slo.is_empty(), report.meta.sweep) {
        (true, _) => {}
        (false, false) => cases.extend(report.steps.judged().map(step_case)),
        (false, true) => {
            let fault = match conclusion {
                _ if report.slo_load.is_some() => None,
                Conclusion::MissedObjectives => Some((FAILURE, headline)),
                _ => Some((ERROR, headline)),
            };
            cases.push(Case { name: "Some load meets the SLO".into(), seconds: 0.0, fault });
        }
    }
    cases
}

fn suite(writer: &mut Writer<Vec<u8>>, run: &Snapshot, report: &Report) -> io::Result<()> {
    let cases = cases(report);
    let faults = |kind: &str| {
        cases.iter().filter(|case| case.fault.as_ref().is_some_and(|fault| fault.0 == kind)).count()
    };
    let title = harmless(&words::title(&run.summary.setup));
    let totals = [
        ("name", title.clone()),
        ("tests", cases.len().to_string()),
        ("failures", faults(FAILURE).to_string()),
        ("errors", faults(ERROR).to_string()),
        ("time", format!("{:.3}", run.summary.latest.as_secs_f64())),
    ];
    let totals = || totals.iter().map(|(name, value)| (*name, value.as_str()));
    let result = [("Result", words::headline(report).to_string())];
    let facts =
        [words::answer(report), words::details(report), words::run_facts(&run.plan, &run.summary, report)];
    let lines = result.into_iter().chain(facts.concat());
    let lines = lines.chain(words::warnings(report).into_iter().map(|warning| ("Warning", warning.message)));
    let output: String = lines.map(|(label, text)| harmless(&format!("{label}: {text}\n"))).collect();

    writer.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    writer.create_element("testsuites").with_attributes(totals()).write_inner_content(|writer| {
        let suite = writer.create_element("testsuite").with_attributes(totals());
        suite.write_inner_content(|writer| {
            cases.iter().try_for_each(|each| case(writer, &title, each))?;
            writer.create_element("system-out").write_text_content(BytesText::new(&output)).map(drop)
        })?;
        Ok(())
    })?;
    Ok(())
}

fn case(writer: &mut Writer<Vec<u8>>, title: &str, case: &Case) -> io::Result<()> {
    let seconds = format!("{:.3}", case.seconds);
    let name = harmless(&case.name);
    let attributes = [("classname", title), ("name", &name), ("time", &seconds)];
    let element = writer.create_element("testcase").with_attributes(attributes);
    match &case.fault {
        None => element.write_empty().map(drop),
        Some((kind, message)) => {
            let message = harmless(message);
            let fault = |writer: &mut Writer<Vec<u8>>| {
                let fault = writer.create_element(*kind).with_attribute(("message", message.as_str()));
                fault.write_text_content(BytesText::new(&message)).map(drop)
            };
            element.write_inner_content(fault).map(drop)
        }
    }
}
