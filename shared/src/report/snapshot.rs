//! A run as a page gets it: the summary, and as much of the plan as may be passed on.
//!
//! A snapshot is read only by the app that was built with it.

mod engines;

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::base::text::Invalid;
use crate::log::record::ErrorKind;
use crate::plan::{ChosenCeilings, ChosenSlo, Cost, Plan, PlanFile, Withheld, file_name, is_secret};
use crate::report::Report;
use crate::summary::{Failures, Summary};

/// A page of so many takes about 13 MB. One of more has a sample.
const MOST_ROWS: usize = 500_000;
const SAMPLE: usize = 100_000;

/// A shorter value would be blanked out wherever it happens to occur.
const SHORTEST_BLANKED: usize = 4;
/// A text in the extra body may be a prompt or a key, unless it is one word as short as a setting's.
const LONGEST_SETTING: usize = 12;
/// Most of the bytes are the noise of latencies, on which a higher level gains nothing.
const COMPRESSION: u8 = 4;

const LEFT_OUT: &str =
    "its words are left out here, since they may hold a prompt or a reply; requests.jsonl has them";

/// It holds no key, value of a request's header, prompt or reply, and of a file only its name.
#[derive(Debug, Clone, PartialEq)]
pub struct Snapshot {
    pub plan: Plan,
    /// What was taken out of the plan, such as `the header X-Tenant`.
    pub withheld: Vec<String>,
    pub summary: Summary,
    /// The report of all the requests, if the summary has only a sample of them.
    whole: Option<Box<Report>>,
    /// Nothing was taken out of the summary.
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
    pub fn new(mut plan: Plan, mut summary: Summary) -> Self {
        // All of it that may be changed here.
        let words = |all: &Summary| (all.setup.clone(), all.failures.clone(), all.engines.clone());
        let before = words(&summary);
        let mut taken = plan.withhold(|_, _| true, |name, _| name != "api-version");
        taken.extend(plan.withhold_fields(is_private));
        let path = plan.target.ca_cert.take();
        taken.extend(path.map(|value| Withheld { what: "the path of --ca-cert".into(), value }));
        plan.files_mut().for_each(|path| *path = file_name(path).into());
        engines::hide_folders(&mut plan, &mut summary);
        plan.target.tokenizer.clone_from(&summary.setup.workload_info.lengths.tokenizer);
        summary.setup.target.clone_from(&plan.target.url);
        let has_data = plan.classes.iter().any(|class| class.data.is_some())
            || summary.setup.workload_info.trace_has_text;
        for (&kind, Failures { first, .. }) in &mut summary.failures {
            first.message = match first.status {
                // A server may quote a prompt in ways that are not recognised, and these are the user's own.
                Some(status) if has_data => format!("HTTP {status}; {LEFT_OUT}"),
                None if has_data && matches!(kind, ErrorKind::Stream | ErrorKind::Overload) => {
                    LEFT_OUT.into()
                }
                _ => blanked(kind, &first.message, &taken),
            };
        }
        let mut withheld = summary.setup.withheld.clone();
        withheld.extend(taken.into_iter().map(|taken| taken.what));
        withheld.dedup();
        Self { plan, withheld, is_verbatim: words(&summary) == before, summary, whole: None }
    }

    pub fn set_cost(&mut self, cost: Cost) {
        (self.plan.cost, self.summary.setup.cost) = (cost, cost);
    }

    pub fn set_ceilings(&mut self, ceilings: &ChosenCeilings) {
        self.plan = ceilings.applied_to(&self.plan);
        self.summary.setup.budgets = self.plan.budgets();
    }

    pub fn report(&self) -> Report {
        self.report_under(None)
    }

    /// The same, for a caller that has the `report` of the summary as it was given.
    pub fn report_like<'a>(&self, report: &'a Report) -> Cow<'a, Report> {
        if self.is_verbatim { Cow::Borrowed(report) } else { Cow::Owned(self.report()) }
    }

    /// With `slo`, if given, in place of the run's own. A sample has only the report that came with it.
    pub fn report_under(&self, slo: Option<&ChosenSlo>) -> Report {
        if let Some(whole) = &self.whole {
            return Report::clone(whole);
        }
        let chosen = slo.map(|slo| slo.applied_to(&self.plan));
        Report::new(&self.summary, &chosen.as_ref().unwrap_or(&self.plan).objectives())
    }

    /// Whether its summary lacks requests, so that it cannot be judged anew.
    pub fn is_sample(&self) -> bool {
        self.whole.is_some()
    }

    /// With at most so many of its requests, and the `report` of them all.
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

    /// Compressed, as Base64.
    pub fn pack(&self) -> Result<String, Invalid> {
        self.pack_with(|| self.report())
    }

    /// The same. `report` is the one to show if only a sample is packed.
    pub fn pack_with(&self, report: impl FnOnce() -> Report) -> Result<String, Invalid> {
        if self.summary.rows() > MOST_ROWS {
            return self.sample(SAMPLE, report()).pack();
        }
        Ok(packed(&Stored {
            plan: self.plan.to_toml()?,
            withheld: self.withheld.clone(),
            summary: &self.summary,
            whole: self.is_sample().then(report),
        }))
    }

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

pub fn packed(value: &impl Serialize) -> String {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes).expect("memory can be written to");
    BASE64.encode(miniz_oxide::deflate::compress_to_vec_zlib(&bytes, COMPRESSION))
}

pub fn unpacked<T: DeserializeOwned>(text: &str) -> Option<T> {
    let bytes = miniz_oxide::inflate::decompress_to_vec_zlib(&BASE64.decode(text.trim()).ok()?).ok()?;
    ciborium::from_reader(bytes.as_slice()).ok()
}

fn is_private(name: &str, text: &str) -> bool {
    let is_setting = text.len() <= LONGEST_SETTING && text.bytes().all(|byte| byte.is_ascii_graphic());
    !is_setting || is_secret(name, text)
}

/// A server's message without what it echoed of the withheld values, and without any reply.
fn blanked(kind: ErrorKind, message: &str, taken: &[Withheld]) -> String {
    if kind == ErrorKind::Malformed
        || ["\"choices\"", "\"output\"", "\"content\""].iter().any(|field| message.contains(field))
    {
        return LEFT_OUT.into();
    }
    // What stands around a placeholder is echoed as it is.
    let pieces = taken
        .iter()
        .flat_map(|taken| taken.value.split("{conversation}").flat_map(|part| part.split("{request}")));
    let pieces = pieces.flat_map(|piece| [Some(piece), piece.split_whitespace().last()]).flatten();
    let long = pieces.filter(|piece| piece.len() >= SHORTEST_BLANKED);
    long.fold(message.to_owned(), |message, piece| message.replace(piece, "[withheld]"))
}
