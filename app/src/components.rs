//! The components that several pages use.

mod chart;
mod command;
mod frontier;
mod marks;
mod objectives;
mod objectives_panel;
mod replay;
mod select;
mod server_cost;
mod sheet;
mod table;
mod value_field;
mod view_link;

pub use self::chart::{Charts, Cursor};
pub use self::command::Command;
pub use self::frontier::frontier;
pub use self::marks::{HeadlineText, Icon, Notice, Problem, VerdictLabel, Warnings, facts};
pub use self::objectives::Objectives;
pub use self::objectives_panel::{Judged, ObjectivesPanel, TYPING_PAUSE_MS};
pub use self::replay::Replay;
pub use self::select::Select;
pub use self::server_cost::{NOT_GIVEN, ServerCostFields};
pub use self::sheet::{FixedSheet, SheetTable};
pub use self::table::Steps;
pub use self::value_field::ValueField;
pub use self::view_link::ViewLink;
