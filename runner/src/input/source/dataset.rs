//! Reads a class's dataset: the turns of each row, and their lengths.

use loadline_shared::analysis::warning::files::FileWarning;
use loadline_shared::base::text::Invalid;
use loadline_shared::load::workload::DatasetLengths;
use loadline_shared::log::workload_info::WorkloadInfo;
use loadline_shared::plan::{Class, Plan};
use loadline_view::words::warning::files;

use super::builder::{DatasetBuilder, ReadRows};
use super::location::Location;
use super::row_lengths::mean_input;
use super::stored::Dataset;
use super::{Result, recordings, text_rows};
use crate::input::tokenizer::Estimator;

/// Reads the dataset of `class`. Returns its text and its lengths, and describes the file in `workload_info`.
pub fn read(
    path: &str,
    plan: &Plan,
    class: &Class,
    estimator: &mut Estimator<'_>,
    workload_info: &mut WorkloadInfo,
) -> Result<(Dataset, DatasetLengths)> {
    let at_path = |invalid: Invalid| invalid.at(path);
    let location = Location::of(path, workload_info).map_err(at_path)?;
    let read_rows = if plan.api().takes_audio() { recordings::read } else { text_rows::read };
    let ReadRows { rows, notes, description } =
        read_rows(&location, plan, class, estimator).map_err(at_path)?;
    let DatasetBuilder { mut dataset, outline, digest, has_media } = rows;
    dataset.finish().map_err(at_path)?;
    notes.report(path, &description, workload_info);
    if has_media {
        workload_info.classes_with_media.insert(class.name.clone());
    }
    workload_info.data_digests.insert(class.name.clone(), digest.into_hex());
    workload_info
        .warnings
        .extend(sorted(&outline).filter(|_| !class.is_shuffled()).map(|warning| files::text(path, warning)));
    Ok((dataset, outline))
}

/// A warning if the file looks sorted by length. Each step starts at the top of the file, so a longer step would get
/// different lengths.
fn sorted(outline: &DatasetLengths) -> Option<FileWarning> {
    const MIN_ROWS_COMPARED: usize = 50;
    let top = outline.get(..outline.len() / 10).filter(|top| top.len() >= MIN_ROWS_COMPARED)?;
    let (top, all) = (mean_input(top).round(), mean_input(outline).round());
    (top > all * 2.0 || top < all / 2.0).then_some(FileWarning::Sorted { top_tokens: top, all_tokens: all })
}
