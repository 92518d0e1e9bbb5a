//! A2A, MCP and chat on the wire. The gateway, the prober and the demo all read and write
//! messages through this module. It works on untyped JSON, so unknown fields survive.

pub mod a2a;
mod call;
pub mod card;
pub mod chat;
pub mod claims;
pub mod extension;
mod json;
pub mod jsonrpc;
pub mod labels;
pub mod mcp;
mod reply;
mod sse;

use serde::{Deserialize, Serialize};

pub use call::{Call, Intent, Work};
pub use json::{Document, Edits, Flaw, Json, MAX_DEPTH, NOT_JSON, resembles_json};
pub use reply::{MAX_ID_BYTES, Reply, ReplyState};
pub use sse::{EventSplitter, Frame};

/// The protocols that the gateway relays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    A2a,
    Mcp,
}

crate::network::display_as_serde!(Protocol);

impl Protocol {
    fn metadata_key(self) -> &'static str {
        match self {
            Self::A2a => "metadata",
            Self::Mcp => "_meta",
        }
    }
}

/// The elements of a JSON array, or none if the value is anything else.
pub fn items(value: &serde_json::Value) -> &[serde_json::Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
