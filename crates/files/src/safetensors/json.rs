//! Parsing JSON one member at a time, so that a lack of memory is an error.

use std::fmt;
use std::path::Path;

use restride_tensor::{Error, Result};
use serde::de::{self, DeserializeOwned, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::disk::errors::invalid;
use crate::disk::headroom::check_headroom;

/// Parses `what`, which is a value in the file at `path`.
pub fn parse<T: DeserializeOwned>(
    json: &RawValue,
    path: &Path,
    what: impl fmt::Display,
) -> Result<T> {
    let text = json.get();
    // A string is unescaped and then copied. Two characters of a list become a word of a growing `Vec`.
    let bytes_per_character = if text.starts_with('"') { 4 } else { 12 };
    check_headroom(text.len().saturating_mul(bytes_per_character))?;
    serde_json::from_str(text).map_err(|error| invalid(path, format!("invalid {what}: {error}")))
}

/// Calls `visit` with the key and the text of each member of the object `what`.
pub fn for_each_member(
    json: &[u8],
    path: &Path,
    what: &str,
    mut visit: impl FnMut(String, &RawValue) -> Result<()>,
) -> Result<()> {
    let mut failure = None;
    let members = Members {
        visit: &mut |key, value| visit(parse(key, path, what)?, value),
        failure: &mut failure,
    };
    check_headroom(0)?;
    let mut parser = serde_json::Deserializer::from_slice(json);
    let parsed = parser.deserialize_map(members).and_then(|()| parser.end());
    parsed.map_err(|error| {
        failure.unwrap_or_else(|| invalid(path, format!("invalid {what}: {error}")))
    })
}

struct Members<'a> {
    visit: &'a mut dyn FnMut(&RawValue, &RawValue) -> Result<()>,
    /// The error of `visit`, which serde's error type cannot carry.
    failure: &'a mut Option<Error>,
}

impl<'de> Visitor<'de> for Members<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some((key, value)) = members.next_entry()? {
            if let Err(error) = (self.visit)(key, value) {
                *self.failure = Some(error);
                return Err(de::Error::custom("stopped"));
            }
        }
        Ok(())
    }
}
