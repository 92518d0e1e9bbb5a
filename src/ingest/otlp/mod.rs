//! From OpenTelemetry traces to exchanges. `wire` decodes an export, `spans` says what each span
//! is, `calls` finds the calls in one trace, and [`Traces`] holds a trace until it is whole.

mod calls;
mod spans;
#[cfg(test)]
mod tests;
mod traces;
mod wire;

pub use spans::{Span, decode};
pub use traces::Traces;

use crate::support::Problem;

/// Before and after it is inflated.
pub const MAX_EXPORT_BYTES: usize = 32 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Encoding {
    Protobuf,
    Json,
}

impl Encoding {
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Protobuf => "application/x-protobuf",
            Self::Json => "application/json",
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum BadExport {
    #[error("the export is over the limit of {} MiB", MAX_EXPORT_BYTES >> 20)]
    TooLarge,
    #[error("it is not an OTLP trace export: {0}")]
    Protobuf(#[from] prost::DecodeError),
    #[error("it is not an OTLP trace export: {0}")]
    Json(#[from] serde_json::Error),
}

impl From<BadExport> for Problem {
    fn from(error: BadExport) -> Self {
        let remedy = match error {
            BadExport::TooLarge => "lower OTEL_BSP_MAX_EXPORT_BATCH_SIZE",
            _ => "send an ExportTraceServiceRequest, as protobuf or as OTLP/JSON",
        };
        Self::new(error, remedy)
    }
}
