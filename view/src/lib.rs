//! How loadline shows a run: sentences, tables, charts, exports, the form and the app's protocol.

pub mod chart;
pub mod export;
pub mod form;
pub mod json;
pub mod live;
pub mod protocol;
pub mod schema;
pub mod sheet;
pub mod table;
pub mod trial;
pub mod words;
