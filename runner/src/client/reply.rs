//! From a reply's bytes to its timing, and to whether it succeeded.

use hyper::StatusCode;
use hyper::http::response::Parts;
use loadline_shared::record::{ErrorKind, Failure};
use loadline_shared::timing::Timing;
use loadline_shared::units::Time;

use super::api::{self, Message};
use super::sse::{self, Decoder, Event};

/// The most that is kept of a body that only serves to explain a failure.
const LONGEST_EXPLANATION: usize = 64 << 10;

#[derive(Debug, Default)]
enum Body {
    /// Only blanks so far. Servers ignore `stream` and mislabel replies, so the bytes decide.
    #[default]
    Unknown,
    Events(Decoder),
    Whole,
    Refusal(StatusCode),
}

#[derive(Debug, Default)]
pub struct Reply {
    pub timing: Timing,
    pub finish_reason: Option<String>,
    pub server: Option<String>,
    body: Body,
    /// A whole reply, a refusal, or the start of a stream that has had no event yet.
    kept: Vec<u8>,
    is_labelled_as_events: bool,
    has_events: bool,
    has_whole_output: bool,
    is_terminated: bool,
}

impl Reply {
    pub fn begin(&mut self, head: &Parts) {
        let header = |name: &str| head.headers.get(name).and_then(|value| value.to_str().ok());
        self.server = header("server").map(str::to_owned);
        self.is_labelled_as_events = header("content-type").is_some_and(|kind| kind.contains("event-stream"));
        if !head.status.is_success() {
            self.body = Body::Refusal(head.status);
        }
    }

    /// Whether there is no need to read on.
    pub fn is_done(&self) -> bool {
        self.is_terminated
            || (matches!(self.body, Body::Refusal(_)) && self.kept.len() >= LONGEST_EXPLANATION)
    }

    /// Takes bytes that arrived at `at`.
    pub fn feed(&mut self, bytes: &[u8], at: Time) -> Result<(), Failure> {
        let mut body = match (std::mem::take(&mut self.body), bytes.trim_ascii_start().first()) {
            (Body::Unknown, Some(b'{')) => Body::Whole,
            (Body::Unknown, Some(_)) => Body::Events(Decoder::default()),
            (body, _) => body,
        };
        let result = match &mut body {
            Body::Unknown => Ok(()),
            Body::Whole if self.kept.len() + bytes.len() > sse::LARGEST => Err(sse::too_large()),
            Body::Whole | Body::Refusal(_) => {
                self.kept.extend_from_slice(bytes);
                Ok(())
            }
            Body::Events(decoder) => {
                if !(self.is_labelled_as_events || self.has_events) && self.kept.len() < LONGEST_EXPLANATION {
                    self.kept.extend_from_slice(bytes);
                }
                decoder.feed(bytes, |event| self.event(event, at))
            }
        };
        self.body = body;
        result
    }

    /// Judges the reply, now that it has ended. `broke` is why the connection failed, if it did.
    pub fn end(&mut self, broke: Option<String>) -> Result<(), Failure> {
        let kept = std::mem::take(&mut self.kept);
        let text = String::from_utf8_lossy(&kept);
        let is_complete = match self.body {
            Body::Refusal(status) => return Err(api::refusal(status, &text)),
            Body::Whole if broke.is_none() => {
                let message = api::parse(&text)?;
                self.has_whole_output = message.output.is_some();
                self.note(message);
                true
            }
            Body::Events(_) if !self.has_events && !text.is_empty() && broke.is_none() => {
                return Err(Failure::new(ErrorKind::Malformed, format!("neither JSON nor events: {text}")));
            }
            Body::Unknown => broke.is_none(),
            Body::Whole | Body::Events(_) => self.is_terminated || self.finish_reason.is_some(),
        };
        if !is_complete {
            let why = broke.unwrap_or_else(|| "it had neither a finish reason nor [DONE]".into());
            Err(Failure::new(ErrorKind::Truncated, format!("the reply broke off: {why}")))
        } else if self.timing.output_tokens().is_none() && !self.has_whole_output {
            Err(Failure::new(ErrorKind::Empty, "the reply had no output"))
        } else {
            Ok(())
        }
    }

    fn event(&mut self, event: Event<'_>, at: Time) -> Result<(), Failure> {
        self.has_events = true;
        let (data, _) = encoding_rs::UTF_8.decode_without_bom_handling(event.data);
        match data.trim() {
            _ if self.is_terminated => {}
            text if event.is_error => return Err(api::stream_error(text)),
            "" => {}
            "[DONE]" => self.is_terminated = true,
            text => {
                let message = api::parse(text)?;
                if let Some(output) = message.output {
                    self.timing.chunk(at, output);
                }
                self.note(message);
            }
        }
        Ok(())
    }

    fn note(&mut self, message: Message) {
        // Usage is a running total wherever it comes more than once.
        self.timing.usage = message.usage.unwrap_or(self.timing.usage);
        self.finish_reason = message.finish_reason.or(self.finish_reason.take());
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use loadline_shared::record::Record;
    use loadline_shared::timing::Ending;

    use super::*;

    const TOKEN: &str = "data: {\"choices\":[{\"delta\":{\"content\":\"a\"},\"finish_reason\":null}]}\n\n";
    const FINISH: &str = "data: {\"choices\":[{\"delta\":{},\"finish_reason\":\"stop\"}]}\n\n";
    const DONE: &str = "data: [DONE]\n\n";

    /// Each piece arrives 10 ms after the one before.
    fn read(status: u16, pieces: &[&str], broke: bool) -> Result<Record, Failure> {
        let mut reply = Reply::default();
        reply.begin(&hyper::Response::builder().status(status).body(()).unwrap().into_parts().0);
        for (piece, n) in pieces.iter().zip(1..) {
            reply.feed(piece.as_bytes(), Duration::from_millis(10 * n))?;
        }
        reply.end(broke.then(|| "reset".into()))?;
        Ok(reply.timing.finish(
            Record { sent: Some(Time::ZERO), ..Record::default() },
            Time::ZERO,
            Ending::Completed,
        ))
    }

    #[test]
    fn only_generated_output_starts_the_clock() {
        let nothing = [
            ": ping\n\n",
            "data: {\"choices\":[]}\n\n",
            "data: {\"choices\":[{\"delta\":{\"role\":\"assistant\",\"content\":\"\",\"tool_calls\":[ ]}}],\"error\":null}\n\n",
            "data: {\"choices\":[{\"delta\":{\"content\":null},\"finish_reason\":\"\"}]}\n\n",
        ];
        for output in
            [r#""content":" ""#, r#""reasoning":"a""#, r#""reasoning_content":"a""#, r#""tool_calls":[{}]"#]
        {
            let first = format!("data: {{\"choices\":[{{\"delta\":{{{output}}}}}]}}\n\n");
            let record = read(200, &[&nothing[..], &[&first, TOKEN, DONE]].concat(), false).unwrap();
            assert_eq!((record.ttft, record.chunks), (Some(Duration::from_millis(50)), 2), "{output}");
        }
    }

    #[test]
    fn a_finish_reason_or_a_terminator_completes_a_stream() {
        assert!(read(200, &[TOKEN, FINISH], false).is_ok());
        assert_eq!(read(200, &[TOKEN, DONE, TOKEN], true).unwrap().chunks, 1);
    }

    #[test]
    fn a_whole_reply_has_no_ttft_and_no_made_up_count() {
        let record =
            read(200, &["\n", r#"{"choices":[{"message":"#, r#"{"content":"a b"}}]}"#], false).unwrap();
        assert_eq!((record.ttft, record.output_tokens), (None, None));
    }

    #[test]
    fn a_broken_reply_is_never_a_success() {
        use ErrorKind::*;
        let cases: [(u16, &[&str], bool, ErrorKind, &str); 18] = [
            (200, &[TOKEN], false, Truncated, "neither"),
            (200, &[TOKEN], true, Truncated, "reset"),
            (200, &[TOKEN, "data: [DONE]"], false, Truncated, "neither"),
            (200, &["{\"choices\":["], true, Truncated, "reset"),
            (200, &[], false, Empty, "no output"),
            (200, &[FINISH, DONE], false, Empty, "no output"),
            (200, &[TOKEN, "data: {\"choices\":[{\n\n", DONE], false, Malformed, "choices"),
            (200, &[TOKEN, "data: []\n\n", DONE], false, Malformed, "[]"),
            (200, &["<html>Sign in</html>"], false, Malformed, "Sign in"),
            (
                200,
                &[TOKEN, FINISH, "data: {\"error\":{\"message\":\"died\"}}\n\n", DONE],
                false,
                Stream,
                "died",
            ),
            (200, &[TOKEN, "event: error\ndata: died\n\n", DONE], false, Stream, "died"),
            (
                200,
                &[TOKEN, "data: {\"object\":\"error\",\"message\":\"died\"}\n\n", DONE],
                false,
                Stream,
                "died",
            ),
            (200, &[TOKEN, &FINISH.replace("stop", "abort"), DONE], false, Stream, "abort"),
            (
                200,
                &["data: {\"error\":{\"message\":\"full\",\"code\":\"429\"}}\n\n"],
                false,
                Overload,
                "full",
            ),
            (200, &["{\"error\":\"too long\"}"], false, Stream, "too long"),
            (529, &[], false, Overload, "529"),
            (
                422,
                &["{\"detail\":\"no such field\"}"],
                false,
                Http,
                "422 Unprocessable Entity: no such field",
            ),
            (307, &[TOKEN, DONE], false, Http, "307"),
        ];
        for (status, pieces, broke, kind, says) in cases {
            let failure = read(status, pieces, broke).expect_err(says);
            assert!(failure.kind == kind && failure.message.contains(says), "{pieces:?}: {failure:?}");
        }
    }
}
