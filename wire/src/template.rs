//! Most events of a stream differ from the one before only in their text, and so need no parsing.

use loadline_shared::log::timing::Output;

use crate::json::Any;

/// An event that held output and nothing else of note, with a hole where its text stood.
#[derive(Debug, Default)]
pub struct Template {
    around: Vec<u8>,
    hole: usize,
    output: Option<Output>,
}

impl Template {
    /// Makes `event` the template. `text` is a non-empty string within `event`, and becomes the hole.
    pub fn take(&mut self, event: &str, text: Any<'_>, output: Output) {
        let text = text.json();
        let hole = text.as_ptr().addr().wrapping_sub(event.as_ptr().addr());
        let Some((before, rest)) = event.as_bytes().split_at_checked(hole) else { return };
        self.around.clear();
        self.around.extend_from_slice(before);
        self.around.extend_from_slice(&rest[text.len()..]);
        (self.hole, self.output) = (hole, Some(output));
    }

    pub fn discard(&mut self) {
        self.output = None;
    }

    /// The kind of output in `event` and its text, if `event` is the template with another non-empty string in the hole.
    pub fn output_of<'a>(&self, event: &'a [u8]) -> Option<(Output, Any<'a>)> {
        let (output, (before, after)) = (self.output?, self.around.split_at(self.hole));
        let text: Any<'_> = serde_json::from_slice(event.strip_prefix(before)?.strip_suffix(after)?).ok()?;
        text.is_text().then_some((output, text))
    }
}
