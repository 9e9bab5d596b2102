//! The replies that we make ourselves, each as one message without a line end.

use std::borrow::Cow;

use serde_json::json;

use super::{Fault, Id, Style};
use crate::json::{Error, Value};

pub const PARSE_ERROR: i32 = -32700;
pub const INVALID_REQUEST: i32 = -32600;
pub const METHOD_NOT_FOUND: i32 = -32601;
pub const INVALID_PARAMS: i32 = -32602;
pub const INTERNAL_ERROR: i32 = -32603;

/// The protocol revision that a request of 2026-07-28 or later states for itself.
pub fn stated_version(params: Value<'_>) -> Option<Cow<'_, str>> {
    params.get("_meta")?.get_str("io.modelcontextprotocol/protocolVersion")
}

pub fn result(id: &Id, mut result: serde_json::Value, style: Style) -> String {
    if style == Style::Modern {
        result["resultType"] = "complete".into();
    }
    format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#)
}

/// A tool result with one text item. It has no `structuredContent`, which the 1.x SDK would check
/// against the tool's output schema even on an error.
pub fn tool_text(id: &Id, text: &str, is_error: bool, style: Style) -> String {
    result(id, json!({"content": [{"type": "text", "text": text}], "isError": is_error}), style)
}

/// A result that the model will see, unless the client could take only a task or an error.
pub fn denial(id: &Id, why: &str, style: Style) -> String {
    match style {
        Style::LegacyTask => error(Some(id), INVALID_REQUEST, why),
        Style::Legacy | Style::Modern => tool_text(id, why, true, style),
    }
}

pub fn error(id: Option<&Id>, code: i32, message: &str) -> String {
    error_object(id, &json!({"code": code, "message": message}))
}

/// An id that could not be read is left out: the 1.x SDK rejects `"id": null`.
pub fn error_object(id: Option<&Id>, error: &serde_json::Value) -> String {
    match id {
        Some(id) => format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#),
        None => format!(r#"{{"jsonrpc":"2.0","error":{error}}}"#),
    }
}

pub fn refusal(id: Option<&Id>, fault: &Fault) -> String {
    let code = if matches!(fault, Fault::Json(Error::Syntax { .. })) {
        PARSE_ERROR
    } else {
        INVALID_REQUEST
    };
    error(id, code, &format!("gatescribe refused this message: {fault}"))
}
