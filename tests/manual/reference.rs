//! The pages of the reference that must agree with the binary.

use super::{files_in, flags, is_rewriting, keys, read, write};

/// The line of a page below which everything is generated.
const MARKER: &str = "<!-- The rest of this page is written by `scripts/manual reference`. -->\n";

#[track_caller]
fn keep_current(page: &str, generated: &str) {
    let saved = read(page);
    let (introduction, _) = saved.split_once(MARKER).expect(page);
    let current = format!("{introduction}{MARKER}{generated}");
    if is_rewriting() {
        write(page, current);
    } else {
        assert!(saved == current, "{page} is stale. Run: scripts/manual reference");
    }
}

#[test]
fn the_page_of_flags_is_current() {
    keep_current("docs/reference/flags.md", &flags::page());
}

#[test]
fn the_page_of_plan_keys_is_current() {
    keep_current("docs/reference/plan-keys.md", &keys::plan_page());
}

#[test]
fn the_page_of_report_keys_is_current() {
    keep_current("docs/reference/report-keys.md", &keys::report_page());
}

#[test]
fn every_warning_code_is_listed() {
    let sources: String = files_in("view/src/words").iter().map(read).collect();
    let calls = ["WarningText::new(", "peak("].into_iter().flat_map(|call| sources.split(call).skip(1));
    let mut codes: Vec<&str> =
        calls.filter_map(|arguments| arguments.trim_start().strip_prefix('"')?.split('"').next()).collect();
    assert!(codes.len() > 50, "{codes:?}");
    let page = read("docs/reference/warnings.md");
    codes.retain(|code| !page.contains(&format!("| `{code}` |")));
    assert!(codes.is_empty(), "add these to docs/reference/warnings.md: {codes:?}");
}
