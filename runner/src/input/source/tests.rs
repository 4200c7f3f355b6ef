//! Files as people save them: each gives the same as the clean one, or says what is wrong and where.

mod datasets;
mod fields;
mod formats;
mod traces;

use loadline_shared::log::briefing::Briefing;
use loadline_shared::plan::Plan;

/// Reads a file with these bytes under a plan with these keys. An error is its text, and so is each warning.
fn reading<T>(
    name: &str,
    bytes: &[u8],
    keys: &str,
    read: impl FnOnce(&str, &Plan, &mut Briefing) -> super::Result<T>,
) -> Result<(T, String), String> {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut briefing) = (folder.path().join(name), Briefing::default());
    std::fs::write(&path, bytes).unwrap();
    let read = read(path.to_str().unwrap(), &Plan::from_toml(keys).unwrap(), &mut briefing);
    let warnings = briefing.warnings.into_iter().map(|warning| warning.message).collect();
    Ok((read.map_err(|invalid| invalid.to_string())?, warnings))
}

/// With each kind of line end and each encoding.
fn saved(text: &str) -> Vec<Vec<u8>> {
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
