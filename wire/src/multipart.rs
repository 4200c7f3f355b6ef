//! Request bodies in `multipart/form-data`. The boundary is fixed, so that the headers can be made once for a whole run.

use memchr::memmem;
use serde_json::{Map, Value};

use crate::prompt::{Upload, as_list};

/// The line between the parts of a body.
const BOUNDARY: &str = "loadline-7c1f0b5e9a3d4286b0e4d1a6f38c52e7";
/// The name of the part that holds the upload.
pub const FILE_FIELD: &str = "file";

/// The content type of every multipart body.
pub fn content_type() -> String {
    format!("multipart/form-data; boundary={BOUNDARY}")
}

/// Writes a part for each of the `fields`, and one for the `upload`. A list gives a part for each of its items.
pub(crate) fn write(fields: &Map<String, Value>, upload: &Upload) -> Vec<u8> {
    let head = |name: &str, more: &str| {
        let name = name.replace('"', "%22").replace('\r', "%0D").replace('\n', "%0A");
        format!("--{BOUNDARY}\r\nContent-Disposition: form-data; name=\"{name}\"{more}\r\n\r\n")
    };
    let mut start = String::new();
    for (name, value) in fields {
        for item in as_list(value) {
            let text = item.as_str().map_or_else(|| item.to_string(), Into::into);
            start.extend([&head(name, ""), &text, "\r\n"]);
        }
    }
    let Upload { extension, media_type, bytes } = upload;
    start += &head(FILE_FIELD, &format!("; filename=\"audio.{extension}\"\r\nContent-Type: {media_type}"));
    [start.as_bytes(), bytes, format!("\r\n--{BOUNDARY}--\r\n").as_bytes()].concat()
}

/// The name and the contents of each part of a `body`, whose first line is its boundary. Other bodies have none.
pub fn parts(body: &[u8]) -> Vec<(&str, &[u8])> {
    let Some(end) = memmem::find(body, b"\r\n").filter(|_| body.starts_with(b"--")) else {
        return Vec::new();
    };
    let delimiter = [b"\r\n", &body[..end]].concat();
    let mut start = end;
    let part = |until: usize| {
        let part = &body[std::mem::replace(&mut start, until + delimiter.len())..until];
        let (head, contents) = part.split_at(memmem::find(part, b"\r\n\r\n")? + 4);
        Some((str::from_utf8(head).ok()?.split_once(" name=\"")?.1.split('"').next()?, contents))
    };
    memmem::find_iter(body, &delimiter).filter_map(part).collect()
}

/// A request's body as one line of JSON. A multipart body becomes an object, with the size of its file.
pub fn as_json(body: &[u8]) -> String {
    let shown = |(name, contents): (&str, &[u8])| match name {
        FILE_FIELD => (name.to_owned(), Value::from(format!("({} bytes of audio)", contents.len()))),
        _ => (name.to_owned(), String::from_utf8_lossy(contents).into()),
    };
    match parts(body) {
        parts if parts.is_empty() => String::from_utf8_lossy(body).into_owned(),
        parts => Value::from_iter(parts.into_iter().map(shown)).to_string(),
    }
}
