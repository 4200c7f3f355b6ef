//! A run as a page receives it: the summary, and as much of the plan as may be shared.
//!
//! A packed snapshot is read only by the app of the same build, so its format may change freely.

mod engines;

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::base::text::Invalid;
use crate::log::record::{ErrorKind, Failure};
use crate::plan::{ChosenCeilings, ChosenSlo, Cost, Plan, PlanFile, Withheld, file_name, is_secret};
use crate::report::Report;
use crate::summary::{Failures, Summary};

/// The most requests that a page holds, which takes about 13 MB.
pub const MAX_ROWS: usize = 500_000;
/// A page of a larger run holds a sample of this many requests.
const SAMPLE_ROWS: usize = 100_000;

/// A withheld value that is shorter than this is not removed from messages, where it might occur by chance.
const MIN_BLANKED_CHARS: usize = 4;
/// A text in the extra body may be a prompt or a key, unless it is one word of at most this length.
const MAX_SETTING_CHARS: usize = 12;
/// The level of compression. Most of the bytes are the noise of latencies, on which a higher level gains nothing.
const COMPRESSION: u8 = 4;

const LEFT_OUT: &str =
    "the server’s message is left out because it may quote a prompt or a reply; see requests.jsonl";

/// A run that is safe to share. It holds no key, no value of a request's header, no prompt and no reply. Of a file it
/// holds only the name.
#[derive(Debug, Clone, PartialEq)]
pub struct Snapshot {
    /// The plan, without what is private.
    pub plan: Plan,
    /// What was taken out of the plan, such as `the header X-Tenant`.
    pub withheld: Vec<String>,
    /// The summary, without what is private.
    pub summary: Summary,
    /// The report of all the requests, if the summary has only a sample of them.
    whole: Option<Box<Report>>,
    /// Nothing had to be taken out of the summary.
    is_verbatim: bool,
}

#[derive(Serialize, Deserialize)]
struct Stored<S> {
    plan: String,
    withheld: Vec<String>,
    summary: S,
    whole: Option<Report>,
}

impl Snapshot {
    /// Takes everything private out of a run's plan and summary.
    pub fn new(mut plan: Plan, mut summary: Summary) -> Self {
        // These are all the parts of the summary that may be changed here.
        let words = |all: &Summary| (all.setup.clone(), all.failures.clone(), all.engines.clone());
        let before = words(&summary);
        let taken = withhold(&mut plan);
        plan.files_mut().for_each(|path| *path = file_name(path).into());
        engines::hide_folders(&mut plan, &mut summary);
        plan.target.tokenizer.clone_from(&summary.setup.workload_info.lengths.tokenizer);
        summary.setup.target.clone_from(&plan.target.url);
        let classes = summary.steps.iter_mut().flat_map(|step| step.classes.values_mut());
        classes.for_each(|class| class.recordings.keep_typical(&class.requests));
        let has_data = has_data(&plan, &summary);
        for Failures { first, .. } in summary.failures.values_mut() {
            first.message = public_message(first, has_data, &taken);
        }
        let mut withheld = summary.setup.withheld.clone();
        withheld.extend(taken.into_iter().map(|taken| taken.what));
        withheld.dedup();
        Self { plan, withheld, is_verbatim: words(&summary) == before, summary, whole: None }
    }

    /// Replaces the figures that the run is sized by.
    pub fn set_cost(&mut self, cost: Cost) {
        (self.plan.cost, self.summary.setup.cost) = (cost, cost);
    }

    /// Replaces the ceilings of the run's latency budgets.
    pub fn set_ceilings(&mut self, ceilings: &ChosenCeilings) {
        self.plan = ceilings.applied_to(&self.plan);
        self.summary.setup.budgets = self.plan.budgets();
    }

    /// The report under the run's own objectives.
    pub fn report(&self) -> Report {
        self.report_under(None)
    }

    /// The snapshot's report, given the `report` of the original summary. That one is reused if nothing was taken out.
    pub fn report_like<'a>(&self, report: &'a Report) -> Cow<'a, Report> {
        if self.is_verbatim { Cow::Borrowed(report) } else { Cow::Owned(self.report()) }
    }

    /// The report under `slo`, if given, and otherwise under the run's own objectives. A sample has only the report
    /// that came with it.
    pub fn report_under(&self, slo: Option<&ChosenSlo>) -> Report {
        if let Some(whole) = &self.whole {
            return Report::clone(whole);
        }
        let chosen = slo.map(|slo| slo.applied_to(&self.plan));
        Report::new(&self.summary, &chosen.as_ref().unwrap_or(&self.plan).objectives())
    }

    /// Whether the summary has only a sample of the requests, so that it cannot be judged again.
    pub fn is_sample(&self) -> bool {
        self.whole.is_some()
    }

    /// A snapshot with at most this many `requests`, and the `report` of all of them.
    pub fn sample(&self, requests: usize, report: Report) -> Self {
        let (plan, withheld) = (self.plan.clone(), self.withheld.clone());
        Self {
            plan,
            withheld,
            summary: self.summary.thinned(requests),
            whole: Some(Box::new(report)),
            ..*self
        }
    }

    /// Compresses the snapshot into Base64 text, for a page.
    pub fn pack(&self) -> Result<String, Invalid> {
        self.pack_with(|| self.report())
    }

    /// Packs the snapshot. `report` is called only if the run is so large that a sample is packed.
    pub fn pack_with(&self, report: impl FnOnce() -> Report) -> Result<String, Invalid> {
        if self.summary.rows() > MAX_ROWS {
            return self.sample(SAMPLE_ROWS, report()).pack();
        }
        Ok(packed(&Stored {
            plan: self.plan.to_toml()?,
            withheld: self.withheld.clone(),
            summary: &self.summary,
            whole: self.is_sample().then(report),
        }))
    }

    /// Reads the text that [`pack`](Self::pack) made.
    pub fn unpack(text: &str) -> Result<Self, Invalid> {
        let Stored::<Summary> { plan, withheld, summary, whole } = unpacked(text).ok_or_else(|| {
            Invalid::new("the run's data is damaged", "Make the page anew with `loadline report RUN`")
        })?;
        let whole = whole.map(Box::new);
        Ok(Self {
            plan: Plan::unchecked(PlanFile::from_toml(&plan)?),
            withheld,
            summary,
            whole,
            is_verbatim: false,
        })
    }
}

/// Compresses any value into Base64 text, for a page.
pub fn packed(value: &impl Serialize) -> String {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes).expect("memory can be written to");
    BASE64.encode(miniz_oxide::deflate::compress_to_vec_zlib(&bytes, COMPRESSION))
}

/// Reads the text that [`packed`] made.
pub fn unpacked<T: DeserializeOwned>(text: &str) -> Option<T> {
    let bytes = miniz_oxide::inflate::decompress_to_vec_zlib(&BASE64.decode(text.trim()).ok()?).ok()?;
    ciborium::from_reader(bytes.as_slice()).ok()
}

/// The message of a `failure` in a run, as a shared page or a viewer may see it.
pub fn shareable_message(failure: &Failure, plan: &Plan, summary: &Summary) -> String {
    public_message(failure, has_data(plan, summary), &withhold(&mut plan.clone()))
}

/// Takes the private values out of `plan`, and returns them.
fn withhold(plan: &mut Plan) -> Vec<Withheld> {
    let mut taken = plan.withhold(|_, _| true, |name, _| name != "api-version");
    taken.extend(plan.withhold_fields(is_private));
    let path = plan.target.ca_cert.take();
    taken.extend(path.map(|value| Withheld { what: "the path of --ca-cert".into(), value }));
    taken
}

/// Whether any prompt of the run comes from the user's own files.
fn has_data(plan: &Plan, summary: &Summary) -> bool {
    plan.classes.iter().any(|class| class.data.is_some()) || summary.setup.workload_info.trace_has_text
}

fn public_message(failure: &Failure, has_data: bool, taken: &[Withheld]) -> String {
    match failure.status {
        // A server may quote a prompt in ways that cannot be recognised, and these prompts are the user's own data.
        Some(status) if has_data => format!("HTTP {status}; {LEFT_OUT}"),
        None if has_data && matches!(failure.kind, ErrorKind::Stream | ErrorKind::Overload) => {
            LEFT_OUT.into()
        }
        _ => blanked(failure.kind, &failure.message, taken),
    }
}

fn is_private(name: &str, text: &str) -> bool {
    let is_setting = text.len() <= MAX_SETTING_CHARS && text.bytes().all(|byte| byte.is_ascii_graphic());
    !is_setting || is_secret(name, text)
}

/// A server's message without any withheld value that it echoed. A message that may hold a reply is left out whole.
fn blanked(kind: ErrorKind, message: &str, taken: &[Withheld]) -> String {
    if kind == ErrorKind::Malformed
        || ["\"choices\"", "\"output\"", "\"content\""].iter().any(|field| message.contains(field))
    {
        return LEFT_OUT.into();
    }
    // In a header's value with a placeholder, the text around the placeholder is echoed unchanged.
    let pieces = taken
        .iter()
        .flat_map(|taken| taken.value.split("{conversation}").flat_map(|part| part.split("{request}")));
    let pieces = pieces.flat_map(|piece| [Some(piece), piece.split_whitespace().last()]).flatten();
    let long = pieces.filter(|piece| piece.len() >= MIN_BLANKED_CHARS);
    long.fold(message.to_owned(), |message, piece| message.replace(piece, "[withheld]"))
}
