//! Server-sent events, as the HTML standard defines them, however the bytes are split.

use loadline_shared::log::record::{ErrorKind, Failure};

/// The most bytes that one event, or one whole reply, may hold.
pub(crate) const MAX_EVENT_BYTES: usize = 16 << 20;
/// The most bytes that are kept of an event's comment.
const MAX_COMMENT_BYTES: usize = 4 << 10;
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

pub(crate) fn too_large() -> Failure {
    Failure::new(ErrorKind::TooLarge, "one event of the reply is over 16 MiB")
}

/// One event of a stream.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Event<'a> {
    /// The event's type, which is empty if the stream gave none.
    pub name: &'a [u8],
    /// The event's data lines, joined by line feeds.
    pub data: &'a [u8],
}

/// Turns the bytes of a stream into events.
#[derive(Debug, Default)]
pub struct Decoder {
    /// The start of a line whose end is yet to come.
    partial: Vec<u8>,
    /// Whether the last byte was a carriage return, so that a line feed now ends no further line.
    after_return: bool,
    past_first_line: bool,
    /// The event's data lines so far, each with a line feed.
    data: Vec<u8>,
    name: Vec<u8>,
    /// The event's latest comment, which is all that an older Dynamo says of an error.
    comment: Vec<u8>,
    comment_count: u64,
}

impl Decoder {
    /// The number of comment lines since the last call.
    pub(crate) fn take_comment_count(&mut self) -> u64 {
        std::mem::take(&mut self.comment_count)
    }

    /// Takes the next bytes, and calls `handle` for each event that they complete.
    pub fn feed(
        &mut self,
        mut bytes: &[u8],
        mut handle: impl FnMut(Event<'_>) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        while !bytes.is_empty() {
            if std::mem::take(&mut self.after_return) {
                bytes = bytes.strip_prefix(b"\n").unwrap_or(bytes);
            }
            let end = memchr::memchr2(b'\n', b'\r', bytes);
            if self.data.len() + self.partial.len() + end.unwrap_or(bytes.len()) > MAX_EVENT_BYTES {
                return Err(too_large());
            }
            let Some(end) = end else {
                self.partial.extend_from_slice(bytes);
                break;
            };
            // The usual event is one line that has arrived whole, and need not be copied.
            if let Some((data, rest)) =
                bytes[..end].strip_prefix(b"data: ").zip(bytes[end..].strip_prefix(b"\n\n"))
                && self.partial.is_empty()
                && self.data.is_empty()
                && self.comment.is_empty()
            {
                handle(Event { name: &self.name, data })?;
                self.name.clear();
                (self.past_first_line, bytes) = (true, rest);
                continue;
            }
            self.after_return = bytes[end] == b'\r';
            if self.partial.is_empty() {
                self.line(&bytes[..end], &mut handle)?;
            } else {
                let mut line = std::mem::take(&mut self.partial);
                line.extend_from_slice(&bytes[..end]);
                self.line(&line, &mut handle)?;
            }
            bytes = &bytes[end + 1..];
        }
        Ok(())
    }

    /// Ends the stream, and calls `handle` for an unfinished last event, which a browser would drop.
    pub fn finish(mut self, handle: impl FnMut(Event<'_>) -> Result<(), Failure>) -> Result<(), Failure> {
        self.after_return = false;
        self.feed(b"\n\n", handle)
    }

    fn line(
        &mut self,
        mut line: &[u8],
        handle: &mut impl FnMut(Event<'_>) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        if !std::mem::replace(&mut self.past_first_line, true) {
            line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
        }
        if line.is_empty() {
            let is_bare_error = self.name == b"error" && self.data.trim_ascii().is_empty();
            let data = match is_bare_error && !self.comment.is_empty() {
                true => Some(&self.comment[..]),
                false => self.data.strip_suffix(b"\n").or(is_bare_error.then_some(b"")),
            };
            let handled = data.map_or(Ok(()), |data| handle(Event { name: &self.name, data }));
            self.data.clear();
            self.comment.clear();
            self.name.clear();
            return handled;
        }
        let (field, value) =
            memchr::memchr(b':', line).map_or((line, &[][..]), |at| (&line[..at], &line[at + 1..]));
        let value = value.strip_prefix(b" ").unwrap_or(value);
        match field {
            // Older llama.cpp sends errors in a field named `error`, which must not be ignored as unknown.
            b"data" | b"error" => {
                if field == b"error" {
                    field.clone_into(&mut self.name);
                }
                self.data.extend_from_slice(value);
                self.data.push(b'\n');
            }
            // Some servers write an error into a stream as bare JSON, with no field name.
            b"{\"error\"" => return handle(Event { name: b"error", data: line }),
            b"event" => value.clone_into(&mut self.name),
            b"" => {
                self.comment_count += 1;
                value[..value.len().min(MAX_COMMENT_BYTES)].clone_into(&mut self.comment);
            }
            _ => {}
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn decode<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Result<Vec<String>, Failure> {
        let (mut decoder, mut events) = (Decoder::default(), Vec::new());
        for piece in pieces {
            decoder.feed(piece, |event| {
                events.push(format!(
                    "{}{}",
                    if event.name == b"error" { "!" } else { "" },
                    String::from_utf8_lossy(event.data)
                ));
                Ok(())
            })?;
        }
        Ok(events)
    }

    #[test]
    fn the_rules_of_the_standard_hold_at_every_split() {
        let cases: [(&str, &[&str]); 9] = [
            ("data: a\ndata: 語\n\n", &["a\n語"]),
            ("\u{feff}data:a\r\n\r\ndata:  b\r\r", &["a", " b"]),
            (": comment\n\nid: 1\nretry: 5\n\n", &[]),
            ("data\n\ndata\ndata\n\n", &["", "\n"]),
            ("data: whole\n\ndata: cut off\n", &["whole"]),
            ("event: error\ndata: a\n\nevent: error\n\ndata: b\n\n", &["!a", "!", "b"]),
            (": a\n\nevent: error\n: b\n\n: c\nevent: error\ndata: \n\n", &["!b", "!c"]),
            ("error: a\n\n", &["!a"]),
            ("Data: a\n\n data: b\n\n\u{feff}data: c\n\n", &[]),
        ];
        for (stream, events) in cases {
            for at in 0..=stream.len() {
                let (head, tail) = stream.as_bytes().split_at(at);
                assert_eq!(decode([head, &[], tail]).unwrap(), events, "{stream:?} split at {at}");
            }
        }
    }

    #[test]
    fn an_event_is_refused_past_the_limit_whether_in_one_line_or_many() {
        let mebibyte = [b"data: ", &[b'x'; 1 << 20][..], b"\n"].concat();
        for piece in [&mebibyte[..], &mebibyte[..1 << 20]] {
            assert!(decode([piece; 15]).is_ok());
            assert_eq!(decode([piece; 17]), Err(too_large()));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn how_the_bytes_are_split_changes_nothing(stream in "(data|data: |event|error|:| |\r|\n|\n\n|\u{feff}|語|x){0,60}", size in 1..9usize) {
            prop_assert_eq!(decode(stream.as_bytes().chunks(size)), decode([stream.as_bytes()]));
        }
    }
}
