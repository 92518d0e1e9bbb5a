//! JSON-RPC 2.0 messages, which both A2A and MCP travel in.

use serde_json::{Value, json};

/// The error code of everything that nerve itself refuses. It is outside the reserved range.
pub const REFUSED: i64 = 7400;
pub const PARSE_ERROR: i64 = -32700;
pub const INVALID_REQUEST: i64 = -32600;
pub const METHOD_NOT_FOUND: i64 = -32601;
pub const EXTENSION_REQUIRED: i64 = -32008;

pub fn request(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id.into(), "method": method, "params": params})
}

pub fn success(id: &Value, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "result": result})
}

pub fn error(id: &Value, code: i64, message: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}})
}

/// Whether the code says that the request was wrong, and not that the agent failed.
pub(super) fn blames_caller(code: i64) -> bool {
    matches!(code, -32700 | -32602..=-32600 | -32005..=-32001 | -32009..=-32007 | -32022..=-32020)
}

/// The form in which a caller expects an answer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    Mcp,
    A2aRpc,
    A2aRest,
}

/// One of nerve's own refusals, before it is put in the caller's protocol.
#[derive(Clone, Copy, Debug)]
pub struct Fault<'a> {
    pub http_status: u16,
    /// [`REFUSED`], unless the protocol has a code of its own for this.
    pub code: i64,
    /// Stable, for callers to match on.
    pub reason: &'a str,
    pub rule: Option<&'a str>,
    pub message: &'a str,
}

impl Fault<'_> {
    pub fn to_json(self, dialect: Dialect, id: Option<&Value>) -> Value {
        let message = format!("nerve: {}", self.message);
        let info = json!({
            "@type": "type.googleapis.com/google.rpc.ErrorInfo",
            "reason": self.reason,
            "domain": if self.code == EXTENSION_REQUIRED { "a2a-protocol.org" } else { "nerve" },
            "metadata": self.rule.map_or(json!({}), |rule| json!({"rule": rule})),
        });
        if dialect == Dialect::A2aRest {
            let status = self.status_name();
            return json!({"error": {"code": self.http_status, "status": status, "message": message, "details": [info]}});
        }
        let mut answer = error(id.unwrap_or(&Value::Null), self.code, &message);
        answer["error"]["data"] = if dialect == Dialect::Mcp { info } else { json!([info]) };
        answer
    }

    /// As `google.rpc.Code` names it.
    fn status_name(self) -> &'static str {
        match self.http_status {
            _ if self.code == EXTENSION_REQUIRED => "FAILED_PRECONDITION",
            403 => "PERMISSION_DENIED",
            404 => "NOT_FOUND",
            408 | 504 => "DEADLINE_EXCEEDED",
            429 => "RESOURCE_EXHAUSTED",
            500.. => "UNAVAILABLE",
            _ => "INVALID_ARGUMENT",
        }
    }
}
