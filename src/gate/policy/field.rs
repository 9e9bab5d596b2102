//! A value in a hand-written JSON file that knows its own place, so that every complaint about it
//! names the line, the field and a fix.

use std::collections::HashSet;

use jsonc_parser::ast::Value;
use jsonc_parser::common::Ranged;

use super::Problem;

#[derive(Clone)]
pub(super) struct Field<'a> {
    text: &'a str,
    /// Where the member's name starts in `text`.
    offset: usize,
    path: String,
    pub name: &'a str,
    pub value: &'a Value<'a>,
}

impl<'a> Field<'a> {
    pub fn root(text: &'a str, value: &'a Value<'a>) -> Self {
        Self { text, offset: value.start(), path: String::new(), name: "", value }
    }

    pub fn problem(&self, message: impl Into<String>, fix: impl Into<String>) -> Problem {
        Problem {
            line: self.text[..self.offset].matches('\n').count() + 1,
            field: self.path.clone(),
            message: message.into(),
            fix: fix.into(),
        }
    }

    /// The members of an object, but for its comments.
    pub fn members(&self, example: &str) -> Result<Vec<Self>, Problem> {
        let Value::Object(object) = self.value else {
            return Err(self.wrong_type("an object", format!("write it as {example}")));
        };
        let mut seen = HashSet::new();
        let mut members = Vec::new();
        for property in &object.properties {
            let name = property.name.as_str();
            let is_comment = matches!(name, "$comment" | "_comment");
            if is_comment && property.value.as_object().is_none() {
                continue;
            }
            let separator = if self.path.is_empty() { "" } else { "." };
            let path = format!("{}{separator}{name}", self.path);
            let member = Self {
                text: self.text,
                offset: property.start(),
                path,
                name,
                value: &property.value,
            };
            if !seen.insert(name) {
                return Err(member.problem("this appears twice", "merge the two into one"));
            }
            members.push(member);
        }
        Ok(members)
    }

    pub fn flag(&self) -> Result<bool, Problem> {
        let flag = self.value.as_boolean_lit().map(|flag| flag.value);
        flag.ok_or_else(|| self.wrong_type("true or false", "write one of them without quotes"))
    }

    pub fn text(&self, example: &str) -> Result<&'a str, Problem> {
        let text = self.value.as_string_lit().map(|text| text.value.as_ref());
        text.ok_or_else(|| self.wrong_type("text in quotes", format!("write it as \"{example}\"")))
    }

    pub fn count(&self) -> Result<u64, Problem> {
        let number = self.value.as_number_lit().and_then(|number| number.value.parse::<f64>().ok());
        let whole = number.filter(|number| (0.0..1e15).contains(number) && number.fract() == 0.0);
        let fix = "write one such as 5, without quotes";
        whole.map(|number| number as u64).ok_or_else(|| self.wrong_type("a whole number", fix))
    }

    /// The one of `choices` that is named `given`.
    pub fn choose<T: Copy>(
        &self,
        what: &str,
        given: &str,
        choices: &[T],
        name: impl Fn(T) -> &'static str,
    ) -> Result<T, Problem> {
        choices.iter().copied().find(|&choice| name(choice) == given).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|&choice| name(choice)).collect();
            self.problem(format!("unknown {what} {given:?}"), suggest(given, &names))
        })
    }

    pub fn unknown(&self, known: &[&str]) -> Problem {
        self.problem("unknown setting", suggest(self.name, known))
    }

    /// For a setting that means something elsewhere. Ignoring it would drop a control unseen.
    pub fn unsupported(&self, fix: &str) -> Problem {
        self.problem("this version of gatescribe does not support it", fix)
    }

    fn wrong_type(&self, expected: &str, fix: impl Into<String>) -> Problem {
        let found = self.text[self.value.start()..self.value.end()].lines().next();
        self.problem(format!("expected {expected}, found {:.40}", found.unwrap_or_default()), fix)
    }
}

fn suggest(given: &str, known: &[&str]) -> String {
    let given = given.to_lowercase();
    let scored = known.iter().map(|name| (strsim::jaro_winkler(&given, name), name));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, name)) if score > 0.8 => format!("did you mean \"{name}\"?"),
        _ => format!("use one of {}", known.join(", ")),
    }
}
