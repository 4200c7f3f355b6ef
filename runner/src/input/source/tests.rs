//! Tests with files as people save them. Each must read the same as the clean file, or give an error with its place.

mod agents;
mod datasets;
mod fields;
mod formats;
mod lists;
mod media;
mod portions;
mod traces;

use loadline_shared::log::workload_info::WorkloadInfo;
use loadline_shared::plan::{Plan, PlanFile};

/// Saves `bytes` as a file, and reads it under a plan with the TOML `keys`. Returns the result with the text of the
/// warnings, or the text of the error.
fn read_file<T>(
    name: &str,
    bytes: &[u8],
    keys: &str,
    read: impl FnOnce(&str, &Plan, &mut WorkloadInfo) -> super::Result<T>,
) -> Result<(T, String), String> {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut workload_info) = (folder.path().join(name), WorkloadInfo::default());
    std::fs::write(&path, bytes).unwrap();
    let read = read(
        path.to_str().unwrap(),
        &Plan::unchecked(PlanFile::from_toml(keys).unwrap()),
        &mut workload_info,
    );
    let warnings = workload_info.warnings.into_iter().map(|warning| warning.message).collect();
    Ok((read.map_err(|invalid| invalid.to_string())?, warnings))
}

/// `text` in each kind of line ending and each encoding.
fn encodings_of(text: &str) -> Vec<Vec<u8>> {
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let wide = |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect();
    vec![
        text.into(),
        text.replace('\n', "\r").into(),
        wide(u16::to_le_bytes),
        wide(u16::to_be_bytes),
        marked.into(),
    ]
}
