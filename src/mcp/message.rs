//! Reads a JSON-RPC message only if every other parser would read it the same way.

use std::borrow::Cow;
use std::fmt;

use crate::json::{self, Document, Kind, Value};

pub const TOOLS_CALL: &str = "tools/call";

/// The limit on a tool name, a method or an id. The protocol suggests 128 characters for names.
pub(super) const MAX_NAME_BYTES: usize = 1024;

const ENVELOPE_KEYS: [&str; 6] = ["jsonrpc", "id", "method", "params", "result", "error"];
const CALL_KEYS: [&str; 2] = ["name", "arguments"];

/// Why a message is refused.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Json(#[from] json::Error),
    #[error("the keys {0:?} and {1:?} are the same to a parser that ignores case")]
    FoldedKeys(String, String),
    #[error("{0} holds a control character or broken Unicode")]
    Unprintable(&'static str),
    #[error("it has a carriage return inside the line, where some readers would split it")]
    CarriageReturn,
    #[error("it is a tool call with no id, so nothing could answer it")]
    CallWithoutId,
    #[error("{0}")]
    Malformed(&'static str),
    #[error("it is a batch, and this session's protocol revision has none")]
    Batch,
    #[error("a request with the same id is still in flight")]
    IdInUse,
    #[error("{0} requests are already in flight")]
    TooManyInFlight(usize),
    #[error("it is larger than the limit of {0} bytes (GATESCRIBE_MAX_MESSAGE_BYTES)")]
    TooLarge(usize),
}

impl Fault {
    /// The reason code in the records.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Json(json::Error::Syntax { .. }) => "invalid_json",
            Self::Json(json::Error::RepeatedKey(_))
            | Self::FoldedKeys(..)
            | Self::Unprintable(_)
            | Self::CarriageReturn
            | Self::IdInUse => "ambiguous_message",
            Self::CallWithoutId | Self::Malformed(_) => "invalid_request",
            Self::Batch => "batch_refused",
            Self::Json(json::Error::TooDeep) | Self::TooManyInFlight(_) | Self::TooLarge(_) => {
                "limit_exceeded"
            }
        }
    }
}

/// A request id in canonical form, so that `"\u0061"` and `"a"`, or `1.0` and `1`, are one id.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Id(Box<str>);

impl Id {
    pub fn read(value: Value<'_>) -> Option<Self> {
        let usable = matches!(value.kind(), Kind::String | Kind::Number)
            && value.raw().len() <= MAX_NAME_BYTES;
        usable.then(|| Self(value.canonical().into()))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sender {
    Client,
    /// No decision rests on what is inside a server's message, so only its envelope is checked.
    Server,
}

/// Parses one line, with its line end.
pub fn read_line(line: &[u8], sender: Sender) -> Result<Document<'_>, Fault> {
    // Python's text streams end a line at a lone carriage return, which JSON counts as space.
    if memchr::memchr(b'\r', line.trim_ascii_end()).is_some() {
        return Err(Fault::CarriageReturn);
    }
    Ok(match sender {
        Sender::Client => Document::parse_strict(line)?,
        Sender::Server => Document::parse(line)?,
    })
}

pub enum Message<'a> {
    Call(Call<'a>),
    Request {
        id: Id,
        method: Cow<'a, str>,
        params: Value<'a>,
    },
    Notification {
        method: Cow<'a, str>,
        params: Value<'a>,
    },
    /// `Ok` holds the result and `Err` the error. An error may have no id.
    Response {
        id: Option<Id>,
        body: Result<Value<'a>, Value<'a>>,
    },
}

/// A `tools/call` request.
pub struct Call<'a> {
    pub id: Id,
    pub tool: Cow<'a, str>,
    pub arguments: Value<'a>,
    pub style: Style,
}

/// What kind of result a request expects.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// Up to 2025-11-25.
    Legacy,
    /// A call of 2025-11-25 that asks to run as a task, and so expects a task or an error.
    LegacyTask,
    /// A request that states its own revision, as those of 2026-07-28 do.
    Modern,
}

impl Style {
    pub fn of(params: Value<'_>) -> Self {
        if super::reply::stated_version(params).is_some() {
            Self::Modern
        } else if params.get("task").is_some_and(|task| task.kind() == Kind::Object) {
            Self::LegacyTask
        } else {
            Self::Legacy
        }
    }
}

impl<'a> Message<'a> {
    pub fn read(envelope: Value<'a>, sender: Sender) -> Result<Self, Fault> {
        if envelope.kind() != Kind::Object {
            return Err(Fault::Malformed("it is not a JSON object"));
        }
        check_keys(envelope, &ENVELOPE_KEYS)?;
        let id = envelope.get("id").filter(|id| id.kind() != Kind::Null).map(|id| {
            Id::read(id).ok_or(Fault::Malformed("its id is not a number or a short string"))
        });
        let id = id.transpose()?;
        let Some(method) = envelope.get("method") else {
            return Self::response(envelope, id);
        };
        let method = plain_name(method, "its method")?;
        let params = envelope.get("params").unwrap_or(Value::EMPTY);
        if sender == Sender::Client {
            if method == TOOLS_CALL {
                return Call::read(id.ok_or(Fault::CallWithoutId)?, params).map(Self::Call);
            }
            if fold(method.trim()) == TOOLS_CALL {
                return Err(Fault::Malformed("its method is another spelling of tools/call"));
            }
            check_keys(params, &[])?;
        }
        Ok(match id {
            Some(id) => Self::Request { id, method, params },
            None => Self::Notification { method, params },
        })
    }

    fn response(envelope: Value<'a>, id: Option<Id>) -> Result<Self, Fault> {
        // Some libraries write the unused member as null.
        let error = envelope.get("error").filter(|error| error.kind() != Kind::Null);
        let body = match (envelope.get("result"), error) {
            (Some(result), None) => Ok(result),
            (Some(result), Some(_)) if result.kind() != Kind::Null => {
                return Err(Fault::Malformed("it has both a result and an error"));
            }
            (_, Some(error)) => Err(error),
            (None, None) => return Err(Fault::Malformed("it has no method, result or error")),
        };
        Ok(Self::Response { id, body })
    }
}

impl<'a> Call<'a> {
    fn read(id: Id, params: Value<'a>) -> Result<Self, Fault> {
        check_keys(params, &CALL_KEYS)?;
        let name = params.get("name").ok_or(Fault::Malformed("it names no tool"))?;
        let arguments = params.get("arguments").filter(|value| value.kind() != Kind::Null);
        Ok(Self {
            id,
            tool: plain_name(name, "its tool name")?,
            arguments: arguments.unwrap_or(Value::EMPTY),
            style: Style::of(params),
        })
    }
}

fn plain_name<'a>(value: Value<'a>, what: &'static str) -> Result<Cow<'a, str>, Fault> {
    let name = value.as_str().filter(|name| name.len() <= MAX_NAME_BYTES);
    let name = name.ok_or(Fault::Malformed("its method or tool name is not a short string"))?;
    if is_printable(&name) { Ok(name) } else { Err(Fault::Unprintable(what)) }
}

/// C ends a string at NUL, and parsers differ on half a surrogate pair, which we read as U+FFFD.
fn is_printable(text: &str) -> bool {
    !text.chars().any(|c| c.is_control() || c == char::REPLACEMENT_CHARACTER)
}

/// Refuses keys that a parser which ignores case, such as Go's, would take for one another or for
/// one of the `known` keys.
fn check_keys(object: Value<'_>, known: &[&str]) -> Result<(), Fault> {
    let clash = |a: &str, b: &str| {
        let [a, b] = [a, b].map(|key| key.chars().take(80).collect::<String>());
        Err(if a == b { json::Error::RepeatedKey(a).into() } else { Fault::FoldedKeys(a, b) })
    };
    let mut keys = Vec::new();
    for key in object.members().map(|(key, _)| key.text()) {
        if !is_printable(&key) {
            return Err(Fault::Unprintable("a key"));
        }
        let folded = fold(&key);
        if folded != key && known.contains(&folded.as_str()) {
            return clash(&key, &folded);
        }
        keys.push((folded, key));
    }
    keys.sort_unstable();
    match keys.array_windows().find(|[a, b]| a.0 == b.0) {
        Some([a, b]) => clash(&a.1, &b.1),
        None => Ok(()),
    }
}

/// Going through upper case also merges `ſ` with `s` and `ı` with `i`, as Go and Java do. The dot
/// is what `İ` leaves behind.
fn fold(key: &str) -> String {
    if key.is_ascii() {
        return key.to_ascii_lowercase();
    }
    key.to_uppercase().to_lowercase().replace('\u{307}', "")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tool of a call, another kind of message, or the reason for a refusal.
    fn reading(line: &str, sender: Sender) -> String {
        let read = |document: Document<'_>| {
            Ok(match Message::read(document.root(), sender)? {
                Message::Call(call) => format!("call {}", call.tool),
                Message::Request { .. } => "request".into(),
                Message::Notification { .. } => "notification".into(),
                Message::Response { .. } => "response".into(),
            })
        };
        read_line(line.as_bytes(), sender).and_then(read).unwrap_or_else(|f| f.reason().into())
    }

    #[test]
    fn a_call_is_read_in_one_way_or_refused() {
        for (params, expected) in [
            (r#"{"name":"t"}"#, "call t"),
            (r#"{"n\u0061me":"\u0074","arguments":null}"#, "call t"),
            (r#"{"name":"t","arguments":{"a":1,"A":"\ud83d","n":1e999}}"#, "call t"),
            (r#"{"name":"t","name":"u"}"#, "ambiguous_message"),
            (r#"{"name":"t","Name":"u"}"#, "ambiguous_message"),
            (r#"{"name":"t","name\u0000":"u"}"#, "ambiguous_message"),
            (r#"{"name":"t","Arguments":{}}"#, "ambiguous_message"),
            (r#"{"name":"t","argumentſ":{}}"#, "ambiguous_message"),
            (r#"{"name":"t","task":{},"tas\u212a":{}}"#, "ambiguous_message"),
            (r#"{"name":"t","arguments":{"a":1,"a":2}}"#, "ambiguous_message"),
            (r#"{"name":"t\u0000"}"#, "ambiguous_message"),
            (r#"{"name":"t\ud800"}"#, "ambiguous_message"),
            (r#"{"name":"t","arguments":{"a":NaN}}"#, "invalid_json"),
            (r#"{"name":["t"]}"#, "invalid_request"),
            (r#"["t",{}]"#, "invalid_request"),
        ] {
            let line = format!(r#"{{"id":1,"method":"tools/call","params":{params}}}"#);
            assert_eq!(reading(&line, Sender::Client), expected, "{params}");
        }
    }

    #[test]
    fn an_envelope_is_read_in_one_way_or_refused() {
        for (line, expected) in [
            (r#"{"id":1,"method":"tools\/call","params":{"name":"t"}}"#, "call t"),
            (r#"{"id":1,"method":"tools/call","result":{},"params":{"name":"t"}}"#, "call t"),
            ("{\"id\":1,\"method\":\"ping\"}\r\n", "request"),
            (r#"{"method":"x","params":[1],"extra":1}"#, "notification"),
            (r#"{"id":null,"error":{}}"#, "response"),
            (r#"{"id":1,"result":{},"error":null}"#, "response"),
            ("{\"id\":1,\"result\":\r{\"method\":\"tools/call\"}\r}", "ambiguous_message"),
            (r#"{"id":1,"method":"ping","method":"tools/call"}"#, "ambiguous_message"),
            (r#"{"id":1,"result":{},"Method":"tools/call"}"#, "ambiguous_message"),
            (r#"{"İD":1,"method":"ping"}"#, "ambiguous_message"),
            (r#"{"id":1,"method":"x","params":{"uri":"a","URI":"b"}}"#, "ambiguous_message"),
            (r#"{"method":"tools/call","params":{"name":"t"}}"#, "invalid_request"),
            (r#"{"id":null,"method":"tools/call","params":{"name":"t"}}"#, "invalid_request"),
            (r#"{"id":{},"method":"tools/call","params":{"name":"t"}}"#, "invalid_request"),
            (r#"{"id":1,"method":"Tools/Call ","params":{"name":"t"}}"#, "invalid_request"),
            (r#"{"id":1,"method":["tools/call"],"params":{"name":"t"}}"#, "invalid_request"),
            ("null", "invalid_request"),
        ] {
            assert_eq!(reading(line, Sender::Client), expected, "{line}");
        }
    }

    #[test]
    fn only_the_envelope_of_a_servers_message_is_checked() {
        let read = |line| reading(line, Sender::Server);
        assert_eq!(read(r#"{"id":1,"result":{"a":1,"a":2}}"#), "response");
        assert_eq!(read(r#"{"id":1,"result":{},"id":2}"#), "ambiguous_message");
    }
}
