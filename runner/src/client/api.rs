//! OpenAI's chat and text completions: what is sent, and what comes back.

mod request;
mod response;

pub use self::request::BodyShape;
pub use self::response::{Message, parse, refusal, stream_error};
