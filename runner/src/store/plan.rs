//! Reads plan files, and resolves the paths in them.

use std::path::Path;

use loadline_shared::base::text::Invalid;
use loadline_shared::plan::{self, PlanFile};

use crate::error::Result;
use crate::os::text_file;

/// Reads a plan file. Paths in the plan are relative to that file.
pub fn read_plan(path: &Path) -> Result<PlanFile> {
    read(path, PlanFile::from_toml)
}

/// Reads the plan of a run's folder. A plan without classes is refused as truncated, because it would read as a run
/// without objectives.
pub(super) fn read_saved_plan(path: &Path) -> Result<PlanFile> {
    let cut_off = || Invalid::new("it has no [[class]], so it has been cut short", "Restore the file");
    read(path, |text| {
        PlanFile::from_toml(text)
            .and_then(|plan| text.contains("[[class]]").then_some(plan).ok_or_else(cut_off))
    })
}

fn read(path: &Path, parse: impl Fn(&str) -> Result<PlanFile, Invalid>) -> Result<PlanFile> {
    let text =
        text_file::read(path, plan::MAX_PLAN_BYTES >> 20, "Name a plan: a short TOML file, saved as UTF-8");
    let mut plan = text.and_then(|text| parse(&text)).map_err(|invalid| invalid.at(path.display()))?;
    anchor(&mut plan, path.parent().unwrap_or(path));
    Ok(plan)
}

/// Makes the paths in `plan` absolute, so that they stay valid wherever the plan is saved. They are relative to
/// `folder`.
pub fn anchor(plan: &mut PlanFile, folder: &Path) {
    let anchored = |path: &mut String| {
        let whole = folder.join(&*path);
        *path = std::path::absolute(&whole).unwrap_or(whole).display().to_string();
    };
    plan.files_mut().for_each(anchored);
    // A model or a tokenizer that does not exist on disk is a name on the hub, and stays as it is.
    plan.models_mut().filter(|name| folder.join(name).exists()).for_each(anchored);
    let tokenizer = plan.target.tokenizer.as_mut().filter(|name| folder.join(name).exists());
    plan.target.ca_cert.iter_mut().chain(tokenizer).for_each(anchored);
}
