//! The requests that ask the runner what a form's files hold. Each file has a plan of its own, so that it is read
//! whatever is wrong elsewhere in the form, and so that an error is that file's own.

use loadline_shared::load::workload::{ClassMix, Mix, Workload};
use loadline_shared::plan::Turns;
use loadline_shared::plan::endpoint::Address;
use loadline_shared::plan::settings::setting;
use loadline_shared::plan::{Class, LoadKind, Mode, Plan, PlanFile};

use super::{Form, fill};

const DATA: &str = "data";
const TRACE: &str = "trace";
const TOKENIZER: &str = "tokenizer";
/// The fields that change what is said of a dataset, or the expected time of a run with it.
const DATA_DETAILS: [&str; 9] = [
    "inputs",
    "model",
    "class-model",
    "shuffle",
    "output-tokens",
    "turns",
    "think",
    "prefix-tokens",
    "prefixes",
];
/// The fields that change what is said of a trace, or the expected time of a run with it.
const TRACE_DETAILS: [&str; 5] = ["speed", "duration", "requests", "warmup", "max-rate"];

/// A request to read one file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileRequest {
    /// The name of the field that holds the file's path.
    pub field: &'static str,
    /// The index of the class that the file belongs to. Only a dataset belongs to a class.
    pub class: Option<usize>,
    /// A plan that uses the file, as TOML.
    pub plan: String,
}

/// The TOML of `plan`, if the runner would accept it.
fn accepted(mut plan: PlanFile) -> Option<String> {
    plan.drop_unused();
    plan.clone().resolve().ok()?;
    plan.to_toml().ok()
}

impl Form {
    /// A request for each file that the run would read. `is_readable` tells whether a request has succeeded: the
    /// tokenizer counts the tokens of the other files only once it is known to load.
    pub fn file_requests(&self, is_readable: impl Fn(&FileRequest) -> bool) -> Vec<FileRequest> {
        let mut base = PlanFile::default();
        self.write_fields(&mut base, 0, &["target", "api"]);
        (base.target.api, base.target.url) = (Some(base.target.api()), Some(Address::Sim));
        base.load.kind = Some(LoadKind::Sweep);

        let mut with_tokenizer = base.clone();
        self.write_fields(&mut with_tokenizer, 0, &[TOKENIZER]);
        let plan = with_tokenizer.target.tokenizer.as_ref().and_then(|_| accepted(with_tokenizer.clone()));
        let tokenizer = plan.map(|plan| FileRequest { field: TOKENIZER, class: None, plan });
        if tokenizer.as_ref().is_some_and(is_readable) {
            base = with_tokenizer;
        }
        let datasets = (0..self.classes.len()).filter_map(|class| self.data_request(base.clone(), class));
        datasets.chain(self.trace_request(base.clone())).chain(tokenizer).collect()
    }

    fn data_request(&self, mut plain: PlanFile, class: usize) -> Option<FileRequest> {
        // A batch sends only the first turn of each row.
        plain.classes[0].turns = (self.mode == Mode::Batch).then_some(Turns::ONE);
        self.write_fields(&mut plain, class, &[DATA, "prompt-field"]);
        plain.classes[0].data.as_ref()?;
        let mut detailed = plain.clone();
        self.write_fields(&mut detailed, class, &DATA_DETAILS);
        let plan = accepted(detailed).or_else(|| accepted(plain))?;
        Some(FileRequest { field: DATA, class: Some(class), plan })
    }

    fn trace_request(&self, mut plain: PlanFile) -> Option<FileRequest> {
        plain.load.kind = plain.load.kind.filter(|_| self.mode == Mode::Sweep);
        self.write_fields(&mut plain, 0, &[TRACE]);
        plain.load.trace.as_ref()?;
        let mut detailed = plain.clone();
        self.write_fields(&mut detailed, 0, &TRACE_DETAILS);
        // The rows of a trace may name their classes.
        detailed.classes =
            self.class_names().into_iter().map(|name| Class { name, ..Class::default() }).collect();
        let plan = accepted(detailed).or_else(|| accepted(plain))?;
        Some(FileRequest { field: TRACE, class: None, plan })
    }

    /// Writes those of the named fields that apply to a class and are valid. The others show their errors themselves.
    fn write_fields(&self, plan: &mut PlanFile, class: usize, names: &[&str]) {
        fill(plan, self.filled(class).filter(|(field, _)| names.contains(&field.name)));
    }

    /// The mix of requests of the form's `plan`, given each file's request and the mix that the runner found for it.
    pub fn mix(&self, plan: &Plan, files: &[(FileRequest, Mix)]) -> Option<Mix> {
        let (mut mix, names) = (Workload::synthetic(plan).mix, self.class_names());
        for (request, read) in files.iter().filter(|(request, _)| request.field != TOKENIZER) {
            let name = request.class.and_then(|class| names.get(class));
            for (class, class_mix) in plan.classes.iter().zip(&mut mix.classes) {
                if !setting(request.field).group.is_per_class() || Some(&class.name) == name {
                    *class_mix = ClassMix { share: class_mix.share, ..*read.classes.first()? };
                }
            }
            mix.replays.extend_from_slice(&read.replays);
        }
        Some(mix)
    }
}
