//! The policy format. Whatever is not understood is a problem: a mistake must never allow a call.

use jsonc_parser::{CollectOptions, ParseOptions};

use super::field::Field;
use super::{Policy, Problem, Rule, digest};
use crate::gate::rate::Window;
use crate::gate::{RateLimit, Tier};

/// Enough to mend a file in one go, and a bound on the work that a hopeless one causes.
const MAX_PROBLEMS: usize = 20;

const SETTINGS: [&str; 5] = ["tools", "default_tier", "signing", "policy_engine", "credentials"];
/// Members that protect-mcp's files carry and that decide nothing.
const NOTES: [&str; 7] = [
    "$schema",
    "incident",
    "incident_name",
    "incident_date",
    "owasp_categories",
    "controls",
    "connector_platform_keys",
];
const UNSUPPORTED_SETTINGS: [&str; 10] = [
    "external",
    "cedar_dir",
    "agents",
    "extends",
    "hide_blocked",
    "pin_tools",
    "secrets",
    "mark_ttl",
    "approval_command",
    "approval_wait_seconds",
];
const RULE_SETTINGS: [&str; 6] =
    ["block", "min_tier", "rate_limit", "rate_limits", "require", "require_approval"];
const UNSUPPORTED_RULE_SETTINGS: [&str; 4] = ["args", "marks", "block_after", "approve_after"];

const BLOCK_INSTEAD: &str = "use \"block\": true to keep the tool from running";

pub(super) fn policy(text: &str) -> Result<Policy, Vec<Problem>> {
    let options = ParseOptions {
        allow_comments: true,
        allow_trailing_commas: true,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    };
    let whole_file = |line, message: String, fix: &str| {
        vec![Problem { line, field: String::new(), message, fix: fix.into() }]
    };
    let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &options);
    let parsed = parsed.map_err(|error| {
        let message =
            format!("not valid JSON at column {}: {}", error.column_display(), error.kind());
        whole_file(error.line_display(), message, syntax_fix(text, error.range().start))
    })?;
    let root = parsed.value.ok_or_else(|| {
        whole_file(1, "the file is empty".into(), r#"the least it needs is {"tools": {}}"#)
    })?;
    let mut reader = Reader::default();
    let policy = reader.policy(&Field::root(text, &root));
    if reader.problems.is_empty() { Ok(policy) } else { Err(reader.problems) }
}

fn syntax_fix(text: &str, offset: usize) -> &'static str {
    match text.get(offset..).and_then(|rest| rest.chars().next()) {
        _ if text.contains('\0') => "save it as UTF-8, or as UTF-16 with a byte-order mark",
        Some('“' | '”' | '‘' | '’' | '\'') => "use straight double quotes",
        Some('#') => "start a comment with //",
        _ => "check the commas, quotes and brackets there",
    }
}

#[derive(Default)]
struct Reader {
    problems: Vec<Problem>,
}

impl Reader {
    /// Reads each member of an object, and goes on past those that are wrong.
    fn each<'a>(
        &mut self,
        object: &Field<'a>,
        example: &str,
        mut read: impl FnMut(&mut Self, &Field<'a>) -> Result<(), Problem>,
    ) {
        match object.members(example) {
            Ok(members) => {
                for member in members {
                    if self.problems.len() < MAX_PROBLEMS
                        && let Err(problem) = read(self, &member)
                    {
                        self.problems.push(problem);
                    }
                }
            }
            Err(problem) => self.problems.push(problem),
        }
    }

    fn policy(&mut self, root: &Field<'_>) -> Policy {
        let mut policy = Policy::default();
        let mut tools = None;
        self.each(root, r#"{"tools": {}}"#, |reader, field| {
            match field.name {
                "tools" => {
                    tools = Some(field.value);
                    reader.each(field, r#"{"delete_file": {"block": true}}"#, |reader, tool| {
                        check_tool_name(tool)?;
                        policy.tools.insert(tool.name.into(), reader.rule(tool));
                        Ok(())
                    });
                }
                "default_tier" => policy.tier = tier(field, field.text("unknown")?)?,
                "signing" => reader.signing(field, &mut policy),
                "policy_engine" => engine(field)?,
                "credentials" => reader.each(field, "{}", |_, entry| credential(entry)),
                name if NOTES.contains(&name) => {}
                name if UNSUPPORTED_SETTINGS.contains(&name) => {
                    return Err(
                        field.unsupported("remove it, and block the tools that relied on it")
                    );
                }
                _ => return Err(field.unknown(&SETTINGS)),
            }
            Ok(())
        });
        match tools {
            Some(tools) if self.problems.is_empty() => {
                policy.digest = Some(digest::of(tools, policy.tier).to_string());
            }
            None if self.problems.is_empty() => {
                self.problems.push(root.problem("`tools` is missing", r#"add "tools": {}"#));
            }
            _ => {}
        }
        policy
    }

    fn rule(&mut self, tool: &Field<'_>) -> Rule {
        let mut rule = Rule::default();
        self.each(tool, r#"{"block": true}"#, |reader, field| {
            match field.name {
                "block" => rule.block = field.flag()?,
                "min_tier" => rule.min_tier = tier(field, field.text("privileged")?)?,
                "rate_limit" => rule.rate_limit = Some(rate_limit(field)?),
                "rate_limits" => {
                    let example = r#"{"unknown": {"max": 5, "window": "hour"}}"#;
                    reader.each(field, example, |_, entry| {
                        rule.tier_limits.push((tier(entry, entry.name)?, tier_limit(entry)?));
                        Ok(())
                    });
                }
                // protect-mcp gives it no effect either.
                "require" => {
                    field.choose(
                        "value",
                        field.text("any")?,
                        &["any", "none", "gateway"],
                        |name| name,
                    )?;
                }
                "require_approval" if !field.flag()? => {}
                name if name == "require_approval" || UNSUPPORTED_RULE_SETTINGS.contains(&name) => {
                    return Err(field.unsupported(BLOCK_INSTEAD));
                }
                _ => return Err(field.unknown(&RULE_SETTINGS)),
            }
            Ok(())
        });
        rule
    }

    fn signing(&mut self, signing: &Field<'_>, policy: &mut Policy) {
        self.each(signing, r#"{"enabled": true}"#, |_, field| {
            match field.name {
                "enabled" => policy.signing.is_off = !field.flag()?,
                "issuer" => policy.signing.issuer = Some(field.text("my-team")?.into()),
                "key_path" => match field.text("keys/gateway.json")? {
                    "" => {
                        return Err(field.problem("the path is empty", "remove it, or name a key"));
                    }
                    path => policy.signing.key_path = Some(path.into()),
                },
                _ => return Err(field.unknown(&["enabled", "issuer", "key_path"])),
            }
            Ok(())
        });
    }
}

/// Refuses a name that looks right but could never match, since its rule would silently not apply.
fn check_tool_name(tool: &Field<'_>) -> Result<(), Problem> {
    let name = tool.name;
    let is_invisible =
        |c: char| c.is_control() || matches!(c, '\u{a0}' | '\u{200b}'..='\u{200f}' | '\u{feff}');
    if name != "*" && name.contains(['*', '?']) {
        Err(tool.unsupported("list each tool by its exact name; only \"*\" alone is special"))
    } else if name.contains(char::REPLACEMENT_CHARACTER) {
        Err(tool.problem("the name is not valid UTF-8", "save the file as UTF-8"))
    } else if name.is_empty() || name.trim() != name || name.contains(is_invisible) {
        let message = format!("the name {name:?} is empty, or has a stray or invisible character");
        Err(tool.problem(message, "retype it, since names must match exactly"))
    } else {
        Ok(())
    }
}

fn tier(field: &Field<'_>, name: &str) -> Result<Tier, Problem> {
    field.choose("tier", name, &Tier::ALL, Tier::name)
}

fn window(field: &Field<'_>, name: &str) -> Result<Window, Problem> {
    field.choose("window", &name.trim().to_lowercase(), &Window::ALL, Window::name)
}

fn rate_limit(field: &Field<'_>) -> Result<RateLimit, Problem> {
    let text = field.text("5/hour")?;
    let malformed = || {
        let fix =
            "write a whole number, a slash, and second, minute, hour or day, as in \"5/hour\"";
        field.problem(format!("{text:?} is not a rate"), fix)
    };
    let (max, unit) = text.split_once('/').ok_or_else(malformed)?;
    let max = max.trim().parse().map_err(|_| malformed())?;
    Ok(RateLimit { max, window: window(field, unit)? })
}

fn tier_limit(entry: &Field<'_>) -> Result<RateLimit, Problem> {
    const EXAMPLE: &str = r#"{"max": 5, "window": "hour"}"#;
    let (mut max, mut unit) = (None, None);
    for field in entry.members(EXAMPLE)? {
        match field.name {
            "max" => max = Some(field.count()?),
            "window" => unit = Some(window(&field, field.text("hour")?)?),
            _ => return Err(field.unknown(&["max", "window"])),
        }
    }
    let limit = max.zip(unit).map(|(max, window)| RateLimit { max, window });
    limit.ok_or_else(|| {
        entry.problem("it needs `max` and `window`", format!("write it as {EXAMPLE}"))
    })
}

fn engine(field: &Field<'_>) -> Result<(), Problem> {
    let engines = ["built-in", "external", "hybrid", "cedar"];
    match field.choose("engine", field.text("built-in")?, &engines, |name| name)? {
        "built-in" => Ok(()),
        _ => Err(field.unsupported("only \"built-in\" is available")),
    }
}

/// Accepts only the example that protect-mcp's `init` writes: switched off by its underscore, and
/// copying a variable onto itself.
fn credential(entry: &Field<'_>) -> Result<(), Problem> {
    let text = |name| Some(&entry.value.as_object()?.get_string(name)?.value);
    let does_nothing =
        text("inject").is_some_and(|way| way == "env") && text("name") == text("value_env");
    if entry.name.starts_with('_') && does_nothing {
        return Ok(());
    }
    Err(entry.unsupported("remove it, and set the variable in the server's environment"))
}
