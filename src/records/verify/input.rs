//! Tells what kind of file is being verified, and hands out its receipts one at a time.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read, Seek};

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::os::files;
use crate::records::bundle::BUNDLE_FORMAT;
use crate::records::segments;
use crate::records::trust::Jwk;

pub(super) enum Shape {
    /// A receipt on each line.
    Lines,
    /// One or more receipts, each over several lines.
    Indented,
    /// A JSON array of receipts.
    List,
    Bundle {
        keys: Vec<Jwk>,
        checkpoint: Option<Box<RawValue>>,
    },
    Broken(String),
}

/// The members of a bundle other than its receipts, which may come after them.
#[derive(Deserialize)]
struct Outline {
    format: Option<serde_json::Value>,
    version: Option<serde_json::Value>,
    verification: Option<serde_json::Value>,
    checkpoint: Option<Box<RawValue>>,
    /// Named so that a second one is an error.
    receipts: Option<IgnoredAny>,
}

fn from_start<S: Read + Seek>(source: &mut S) -> io::Result<impl BufRead> {
    source.rewind()?;
    Ok(BufReader::with_capacity(256 * 1024, files::decoded(source)))
}

impl Shape {
    pub fn of(source: &mut (impl Read + Seek)) -> io::Result<Self> {
        let mut start = Vec::new();
        from_start(source)?.take(4096).read_to_end(&mut start)?;
        let first_line = start.trim_ascii_start().split(|&byte| byte == b'\n').next();
        let first_line = first_line.unwrap_or_default().trim_ascii_end();
        if let [b'[', rest @ ..] = first_line
            && matches!(rest.trim_ascii_start().first(), None | Some(b'{' | b']'))
        {
            return Ok(Self::List);
        }
        let is_indented = first_line == b"{";
        let mut reader = serde_json::Deserializer::from_reader(from_start(source)?);
        Ok(match Outline::deserialize(&mut reader) {
            Ok(outline) if outline.receipts.is_some() => match reader.end() {
                Ok(()) => outline.into_bundle(),
                Err(error) => Self::Broken(error.to_string()),
            },
            Ok(_) if is_indented => Self::Indented,
            Err(error) if error.is_io() => return Err(error.into()),
            Err(error) if is_indented => Self::Broken(error.to_string()),
            Ok(_) | Err(_) => Self::Lines,
        })
    }

    /// What a receipt's number counts.
    pub fn unit(&self) -> &'static str {
        if matches!(self, Self::Lines) { "line" } else { "entry" }
    }

    /// Visits each receipt with its number. The inner error is JSON that breaks off.
    pub fn each_receipt(
        &self,
        source: &mut (impl Read + Seek),
        mut visit: impl FnMut(u64, &[u8]),
    ) -> io::Result<Result<(), String>> {
        if let Self::Lines = self {
            source.rewind()?;
            segments::each_line(source, |number, line| {
                visit(number, line);
                Ok(())
            })?;
            return Ok(Ok(()));
        }
        let mut number = 0;
        let mut next = |receipt: Box<RawValue>| {
            number += 1;
            visit(number, receipt.get().as_bytes());
        };
        let mut reader = serde_json::Deserializer::from_reader(from_start(source)?);
        let read = match self {
            Self::Broken(problem) => return Ok(Err(problem.clone())),
            Self::Indented => reader.into_iter().try_for_each(|receipt| receipt.map(&mut next)),
            _ => Receipts(&mut next).deserialize(&mut reader).and_then(|()| reader.end()),
        };
        match read {
            Err(error) if error.is_io() => Err(error.into()),
            other => Ok(other.map_err(|error| error.to_string())),
        }
    }
}

impl Outline {
    fn into_bundle(self) -> Shape {
        let format = self.format.as_ref().and_then(|format| format.as_str());
        let is_known = match format.and_then(|format| format.strip_prefix(BUNDLE_FORMAT)) {
            Some("") => self.version.is_none_or(|version| version.as_f64() == Some(1.0)),
            other => other == Some(":v1"),
        };
        if !is_known {
            return Shape::Broken("it is not an audit bundle of a known format and version".into());
        }
        let keys = self
            .verification
            .and_then(|mut all| all.get_mut("signing_keys").map(|keys| keys.take()));
        match keys.map_or(Ok(Vec::new()), serde_json::from_value) {
            Ok(keys) => Shape::Bundle { keys, checkpoint: self.checkpoint },
            Err(error) => Shape::Broken(format!("its signing keys are not JWKs: {error}")),
        }
    }
}

/// Streams the elements of a list, or of a bundle's `receipts`, without keeping them.
struct Receipts<'a>(&'a mut dyn FnMut(Box<RawValue>));

impl<'de> DeserializeSeed<'de> for Receipts<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Receipts<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a list of receipts")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut receipts: A) -> Result<(), A::Error> {
        while let Some(receipt) = receipts.next_element()? {
            (self.0)(receipt);
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(name) = members.next_key::<String>()? {
            if name == "receipts" {
                members.next_value_seed(Receipts(self.0))?;
            } else {
                members.next_value::<de::IgnoredAny>()?;
            }
        }
        Ok(())
    }
}
