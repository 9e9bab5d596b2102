//! A call's arguments, masked and cut to a bounded size.

use serde_json::{Map, Value as Json};

use super::REDACTED;
use super::shapes::{is_secret_name, mask_prefix};
use crate::json::{Kind, Value};

const MAX_CHARACTERS: usize = 240;
/// How much of a string is searched for a secret that begins in the part that is kept.
const SEARCHED_BYTES: usize = 4 * MAX_CHARACTERS + 256;
const MAX_ITEMS: usize = 20;
const MAX_DEPTH: usize = 4;
/// Roughly what one preview may take, its lists of fields included.
const BUDGET_BYTES: usize = 8 * 1024;

pub struct Preview {
    pub value: Json,
    /// The dotted paths of the values shown.
    pub disclosed: Vec<String>,
    /// The dotted paths of the values masked, in whole or in part.
    pub redacted: Vec<String>,
    spent: usize,
}

impl Preview {
    pub fn of(arguments: Value<'_>) -> Self {
        let mut preview =
            Self { value: Json::Null, disclosed: Vec::new(), redacted: Vec::new(), spent: 0 };
        preview.value = preview.show(arguments, "", 0, false);
        preview
    }

    fn show(&mut self, value: Value<'_>, path: &str, depth: usize, is_secret: bool) -> Json {
        self.spent += 2 * path.len() + 8;
        if is_secret {
            self.redacted.push(path.into());
            return REDACTED.into();
        }
        if depth > MAX_DEPTH {
            return "[truncated-depth]".into();
        }
        let text = match value.kind() {
            Kind::Array => return self.show_array(value, path, depth),
            Kind::Object => return self.show_object(value, path, depth),
            Kind::String => shorten(&value.text_prefix(SEARCHED_BYTES)),
            Kind::Null | Kind::Bool | Kind::Number => shorten(value.raw()),
        };
        self.spent += text.len();
        let list = if text.contains(REDACTED) { &mut self.redacted } else { &mut self.disclosed };
        list.push(path.into());
        match value.kind() {
            Kind::String => text.into(),
            // A number that does not fit is shown as text.
            _ => serde_json::from_str(&text).unwrap_or(Json::String(text)),
        }
    }

    fn show_array(&mut self, array: Value<'_>, path: &str, depth: usize) -> Json {
        let mut shown = Vec::new();
        let mut follows_secret_flag = false;
        for (index, item) in array.items().take(MAX_ITEMS).enumerate() {
            if self.spent > BUDGET_BYTES {
                break;
            }
            let path = join(path, &index.to_string());
            shown.push(self.show(item, &path, depth + 1, follows_secret_flag));
            // As in `["--token", "abc"]` and `["Authorization", "abc"]`.
            let is_label =
                item.raw().starts_with("\"-") || (index == 0 && array.items().nth(2).is_none());
            follows_secret_flag = is_label && names_a_secret(item);
        }
        shown.into()
    }

    fn show_object(&mut self, object: Value<'_>, path: &str, depth: usize) -> Json {
        // As in `{"name": "API_KEY", "value": "abc"}`.
        let is_label = |name: Value<'_>| {
            ["\"name\"", "\"key\""].iter().any(|label| name.raw().eq_ignore_ascii_case(label))
        };
        let value_is_secret =
            object.members().any(|(name, value)| is_label(name) && names_a_secret(value));
        let mut shown = Map::new();
        for (name, value) in object.members() {
            if self.spent > BUDGET_BYTES {
                shown.insert("...".into(), "[truncated]".into());
                break;
            }
            let name = name.text_prefix(SEARCHED_BYTES);
            let is_secret =
                is_secret_name(&name) || (value_is_secret && name.eq_ignore_ascii_case("value"));
            let name = shorten(&name);
            let value = self.show(value, &join(path, &name), depth + 1, is_secret);
            shown.insert(name, value);
        }
        shown.into()
    }
}

fn names_a_secret(value: Value<'_>) -> bool {
    value.kind() == Kind::String && is_secret_name(&value.text_prefix(SEARCHED_BYTES))
}

fn join(path: &str, step: &str) -> String {
    if path.is_empty() { step.into() } else { format!("{path}.{step}") }
}

fn shorten(text: &str) -> String {
    let text = &text[..text.floor_char_boundary(SEARCHED_BYTES)];
    match text.char_indices().nth(MAX_CHARACTERS) {
        Some((cut, _)) => format!("{}...", mask_prefix(text, cut)),
        None => mask_prefix(text, text.len()).into_owned(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::json::Document;

    fn preview(arguments: &Json) -> Preview {
        Preview::of(Document::parse(arguments.to_string().as_bytes()).unwrap().root())
    }

    #[test]
    fn secret_like_names_hide_their_values() {
        let shown = preview(&json!({
            "path": "a.txt",
            "headers": {"X-Api-Key": {"deep": 1}},
            "argv": ["--token", "abc", "push"],
            "env": [{"Name": "DB_PASSWORD", "Value": "abc"}],
            "pair": ["Authorization", "abc"],
            "basicAuth": "abc",
            "ssh key": "abc",
        }));
        assert_eq!(
            shown.redacted,
            ["headers.X-Api-Key", "argv.1", "env.0.Value", "pair.1", "basicAuth", "ssh key"]
        );
        assert_eq!(shown.disclosed, ["path", "argv.0", "argv.2", "env.0.Name", "pair.0"]);
        assert_eq!(shown.value["argv"], json!(["--token", "[redacted]", "push"]));
        assert!(!shown.value.to_string().contains("abc"));
    }

    #[test]
    fn size_is_bounded_whatever_the_shape() {
        let long = "é".repeat(100_000);
        assert_eq!(preview(&json!({"p": long})).value["p"], format!("{}...", "é".repeat(240)));
        let wide: Json = (0..50_000).map(|index| (format!("k{index}"), json!(index))).collect();
        let deep = json!({&long: {&long: {&long: vec![vec![1; 30]; 30]}}});
        for arguments in [wide, deep, json!({"a": vec![vec![&long[..2000]; 30]; 30]})] {
            let Preview { value, disclosed, .. } = preview(&arguments);
            assert!(value.to_string().len() + disclosed.concat().len() < 2 * BUDGET_BYTES);
        }
    }
}
