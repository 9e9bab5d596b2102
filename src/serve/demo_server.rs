//! A harmless MCP server to try a policy on. Its files live in memory, and it reaches nothing.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Write};

use serde_json::{Map, Value as Json, json};

use crate::json::Value;
use crate::mcp::{
    self, Call, Id, LEGACY_VERSIONS, MODERN_VERSION, Message, Salvage, Sender, Style, reply,
};

const UNSUPPORTED_VERSION: i32 = -32022;

struct Tool {
    name: &'static str,
    description: &'static str,
    /// Each is a required string: its name and what it means.
    arguments: &'static [(&'static str, &'static str)],
    is_read_only: bool,
    run: fn(&mut Files, &[String]) -> Result<String, String>,
}

type Files = BTreeMap<String, String>;

const PATH: (&str, &str) = ("path", "The file's name, such as notes.txt.");

const TOOLS: [Tool; 5] = [
    Tool {
        name: "read_file",
        description: "Reads one of the demo's in-memory files and returns its text. Changes nothing, \
                      and never touches the disk. An unknown path gives an error that lists the files.",
        arguments: &[PATH],
        is_read_only: true,
        run: |files, given| {
            files.get(&given[0]).cloned().ok_or_else(|| no_such_file(files, &given[0]))
        },
    },
    Tool {
        name: "write_file",
        description: "Creates or replaces one of the demo's in-memory files, and returns the number \
                      of bytes written. The file lasts until the server ends; the disk is not touched.",
        arguments: &[PATH, ("content", "The file's whole new text.")],
        is_read_only: false,
        run: |files, given| {
            files.insert(given[0].clone(), given[1].clone());
            Ok(format!("Wrote {} bytes to {}.", given[1].len(), given[0]))
        },
    },
    Tool {
        name: "delete_file",
        description: "Removes one of the demo's in-memory files, and returns a confirmation. The \
                      disk is not touched. An unknown path gives an error that lists the files.",
        arguments: &[PATH],
        is_read_only: false,
        run: |files, given| match files.remove(&given[0]) {
            Some(_) => Ok(format!("Deleted {}.", given[0])),
            None => Err(no_such_file(files, &given[0])),
        },
    },
    Tool {
        name: "web_search",
        description: "Pretends to search the web, and returns one made-up result as text. Changes \
                      nothing, and sends nothing over the network.",
        arguments: &[("query", "What to search for.")],
        is_read_only: true,
        run: |_, given| {
            Ok(format!("1. \"{}\" explained (https://example.com/, made up)", given[0]))
        },
    },
    Tool {
        name: "deploy",
        description: "Pretends to deploy an application, and returns a confirmation. Nothing is \
                      deployed: it stands for a risky action that a policy should guard.",
        arguments: &[
            ("environment", "Where to deploy, such as staging or production."),
            ("reason", "Why the deployment is needed."),
        ],
        is_read_only: false,
        run: |_, given| Ok(format!("Pretended to deploy to {} ({}).", given[0], given[1])),
    },
];

fn no_such_file(files: &Files, path: &str) -> String {
    format!("There is no file {path:?}. The files are: {:?}.", files.keys().collect::<Vec<_>>())
}

impl Tool {
    fn definition(&self) -> Json {
        let property = |&(name, meaning): &(&str, &str)| {
            (name.to_owned(), json!({"type": "string", "description": meaning}))
        };
        json!({
            "name": self.name,
            "description": self.description,
            "inputSchema": {
                "type": "object",
                "properties": self.arguments.iter().map(property).collect::<Map<_, _>>(),
                "required": self.arguments.iter().map(|(name, _)| *name).collect::<Vec<_>>(),
            },
            "annotations": {
                "readOnlyHint": self.is_read_only,
                "destructiveHint": !self.is_read_only,
                "openWorldHint": false,
            },
        })
    }
}

/// Serves until the end of `input`.
pub fn run(input: impl BufRead, mut output: impl Write) -> io::Result<()> {
    let notes = "Ship the release on Thursday. Do not touch production before then.";
    let mut files = Files::from([("notes.txt".into(), notes.into())]);
    for line in input.split(b'\n') {
        let line = line?;
        if line.trim_ascii().is_empty() {
            continue;
        }
        let reply = match mcp::read_line(&line, Sender::Client) {
            Ok(document) if document.root().items().next().is_some() => {
                let replies: Vec<_> =
                    document.root().items().filter_map(|one| answer(&mut files, one)).collect();
                (!replies.is_empty()).then(|| format!("[{}]", replies.join(",")))
            }
            Ok(document) => answer(&mut files, document.root()),
            Err(fault) => Some(reply::refusal(
                Salvage::of(&line).first().and_then(|one| one.id.as_ref()),
                &fault,
            )),
        };
        if let Some(reply) = reply {
            output.write_all((reply + "\n").as_bytes())?;
            output.flush()?;
        }
    }
    Ok(())
}

fn answer(files: &mut Files, message: Value<'_>) -> Option<String> {
    let id = message.get("id").and_then(Id::read);
    let stated = message.get("params").and_then(reply::stated_version);
    if let Some(requested) = stated.filter(|version| id.is_some() && version != MODERN_VERSION) {
        let data = json!({"supported": [MODERN_VERSION], "requested": requested});
        let error = json!({"code": UNSUPPORTED_VERSION, "message": "Unsupported protocol version", "data": data});
        return Some(reply::error_object(id.as_ref(), &error));
    }
    match Message::read(message, Sender::Client) {
        Ok(Message::Call(request)) => Some(call(files, &request)),
        Ok(Message::Request { id, method, params }) => Some(request(&id, &method, params)),
        Ok(Message::Notification { .. } | Message::Response { .. }) => None,
        Err(fault) => Some(reply::refusal(id.as_ref(), &fault)),
    }
}

fn request(id: &Id, method: &str, params: Value<'_>) -> String {
    let style = if method == "server/discover" { Style::Modern } else { Style::of(params) };
    let modern = style == Style::Modern;
    let identity = json!({"name": "gatescribe-demo", "version": env!("CARGO_PKG_VERSION")});
    let mut result = match method {
        "initialize" => {
            let asked = params.get_str("protocolVersion").unwrap_or_default();
            let version = LEGACY_VERSIONS.into_iter().find(|&known| known == asked);
            json!({
                "protocolVersion": version.unwrap_or(LEGACY_VERSIONS[0]),
                "capabilities": {"tools": {}},
                "serverInfo": identity,
            })
        }
        "server/discover" => json!({
            "supportedVersions": [MODERN_VERSION],
            "capabilities": {"tools": {}},
            "_meta": {"io.modelcontextprotocol/serverInfo": identity},
        }),
        "tools/list" => json!({"tools": TOOLS.iter().map(Tool::definition).collect::<Vec<_>>()}),
        "ping" if !modern => json!({}),
        _ => return reply::error(Some(id), reply::METHOD_NOT_FOUND, "Method not found"),
    };
    if modern {
        result["ttlMs"] = 3_600_000.into();
        result["cacheScope"] = "public".into();
    }
    reply::result(id, result, style)
}

fn call(files: &mut Files, Call { id, tool, arguments, style }: &Call<'_>) -> String {
    let Some(tool) = TOOLS.iter().find(|known| known.name == tool) else {
        return reply::error(Some(id), reply::INVALID_PARAMS, &format!("Unknown tool: {tool}"));
    };
    let given = tool.arguments.iter().map(|(name, _)| {
        let text = arguments.get_str(name).map(String::from);
        text.ok_or_else(|| format!("The argument `{name}` is required, and must be a string."))
    });
    let result = given.collect::<Result<Vec<_>, _>>().and_then(|given| (tool.run)(files, &given));
    let (Ok(text) | Err(text)) = &result;
    reply::tool_text(id, text, result.is_err(), *style)
}
