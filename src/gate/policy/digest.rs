//! The policy digest `acta-policy-digest-v1`, which must equal protect-mcp's for the same rules.

use jsonc_parser::ast::Value;
use serde_json::{Value as Json, json};

use crate::gate::Tier;
use crate::json::Document;
use crate::records::Digest;

pub(super) fn of(tools: &Value<'_>, tier: Tier) -> Digest {
    let rules = json!({"tools": plain(tools, ""), "default_tier": tier.name(), "policy_engine": "built-in"});
    canonical_digest(&json!({
        "construction": "acta-policy-digest-v1",
        "engine": "builtin",
        "files": [{"name": "policy.json", "sha256": canonical_digest(&rules).hex()}],
    }))
}

fn canonical_digest(value: &Json) -> Digest {
    let text = value.to_string();
    let document = Document::parse(text.as_bytes()).expect("serde_json writes JSON");
    Digest::of(&document.root().canonical())
}

/// The value of the member `name`, with a rate spelt as protect-mcp would require it.
fn plain(value: &Value<'_>, name: &str) -> Json {
    match value {
        Value::StringLit(text) if matches!(name, "rate_limit" | "window") => {
            text.value.to_lowercase().replace(char::is_whitespace, "").into()
        }
        Value::StringLit(text) => text.value.as_ref().into(),
        Value::NumberLit(number) => number.value.parse::<f64>().ok().into(),
        Value::BooleanLit(flag) => flag.value.into(),
        Value::NullKeyword(_) => Json::Null,
        Value::Array(array) => array.elements.iter().map(|item| plain(item, "")).collect(),
        Value::Object(object) => (object.properties.iter())
            .map(|member| (member.name.as_str(), plain(&member.value, member.name.as_str())))
            .collect(),
    }
}
