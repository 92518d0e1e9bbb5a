//! Traffic that is reported to nerve and does not pass through it: JSON observations, and
//! OpenTelemetry spans.

mod lines;
pub mod otlp;
mod record;
mod recording;

pub use lines::MAX_LINE_BYTES;
pub use record::{BadRecord, read};
pub use recording::{Content, Entry, Recording, Tape};
