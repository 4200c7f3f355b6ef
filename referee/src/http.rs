//! As much of HTTP/1.1 as a load generator needs.

const END_OF_HEAD: &[u8] = b"\r\n\r\n";

pub struct HttpRequest {
    pub path: String,
    pub body: String,
}

/// Removes a request from the front of `input`, if the whole request has arrived.
pub fn take_request(input: &mut Vec<u8>) -> Option<HttpRequest> {
    let body_start =
        input.windows(END_OF_HEAD.len()).position(|bytes| bytes == END_OF_HEAD)? + END_OF_HEAD.len();
    let head = String::from_utf8_lossy(&input[..body_start]).to_lowercase();
    let length = head.split_once("content-length:").and_then(|(_, value)| leading_number(value));
    let end = body_start + length.unwrap_or(0);
    let body = String::from_utf8_lossy(input.get(body_start..end)?).into_owned();
    input.drain(..end);
    Some(HttpRequest { path: head.split(' ').nth(1).unwrap_or_default().to_owned(), body })
}

/// The whole number that `text` starts with, after any spaces.
pub fn leading_number(text: &str) -> Option<usize> {
    let digits = text.trim_start().split(|c: char| !c.is_ascii_digit()).next()?;
    digits.parse::<u32>().ok().map(|number| number as usize)
}

/// A whole response with a JSON body. Each line of `headers` ends with CRLF.
pub fn json_response(status: &str, headers: &str, body: &str) -> String {
    let length = body.len();
    format!(
        "HTTP/1.1 {status}\r\ncontent-type: application/json\r\n{headers}content-length: {length}\r\n\r\n{body}"
    )
}

/// The head of a streamed response. Each line of `headers` ends with CRLF.
pub fn stream_head(headers: &str) -> String {
    format!(
        "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n{headers}transfer-encoding: chunked\r\n\r\n"
    )
}

/// One chunk of a streamed response. An empty chunk ends the response.
pub fn chunk(data: &str) -> String {
    format!("{:x}\r\n{data}\r\n", data.len())
}
