//! Breaks sentences into lines that fit the terminal.

use terminal_size::terminal_size_of;
use textwrap::{Options, WordSplitter};

use crate::os::env;

/// Longer lines of text are hard to read, however wide the terminal is.
const MAX_COLUMNS: usize = 120;

/// The width of the terminal, or else of `COLUMNS`. Without either, as in a log, lines stay whole, so that they can be
/// searched for.
fn columns() -> usize {
    let of_terminal = terminal_size_of(std::io::stdout()).map(|(width, _)| usize::from(width.0));
    let columns = of_terminal.or_else(|| env::var("COLUMNS")?.parse().ok());
    columns.map_or(usize::MAX, |columns| columns.min(MAX_COLUMNS))
}

/// Wraps `text` with no indent.
pub fn paragraph(text: &str) -> String {
    hanging("", text)
}

/// Wraps `text` after `lead`, and indents its later lines to match the first. A path or a flag is never broken.
pub fn hanging(lead: &str, text: &str) -> String {
    hanging_within(columns(), lead, text)
}

fn hanging_within(columns: usize, lead: &str, text: &str) -> String {
    let indent = " ".repeat(lead.chars().count());
    let options = Options::new(columns).break_words(false).word_splitter(WordSplitter::NoHyphenation);
    textwrap::fill(text, options.initial_indent(lead).subsequent_indent(&indent))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_lines_are_indented_and_a_flag_stays_whole() {
        let wrapped = hanging_within(24, "note: ", "Raise --max-total-tokens now.\nThen run.");
        assert_eq!(wrapped, "note: Raise\n      --max-total-tokens\n      now.\n      Then run.");
    }
}
