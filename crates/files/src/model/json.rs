//! A JSON object as Python writes it, whose members keep their text until they are changed.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use restride_tensor::Result;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::disk::errors::{in_file, invalid};
use crate::disk::input::open_regular;

/// Python writes these bare, though JSON has no such numbers. Here they pass as marked strings.
const NOT_FINITE: [&str; 3] = ["-Infinity", "Infinity", "NaN"];
const LONGEST: u64 = 100_000_000;

fn marked(word: &str) -> String {
    format!(r#""\u0000{word}""#)
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Object(BTreeMap<String, Box<RawValue>>);

impl Object {
    pub fn read(path: &Path) -> Result<Self> {
        let mut text = String::new();
        let read = |file: std::fs::File| file.take(LONGEST + 1).read_to_string(&mut text);
        if open_regular(path).and_then(read).map_err(in_file(path))? as u64 > LONGEST {
            return Err(invalid(path, format!("it is over the limit of {LONGEST} bytes")));
        }
        let members = serde_json::from_str(&mark_words(text.trim_start_matches('\u{feff}')));
        members.map(Self).map_err(|error| invalid(path, format!("it is no JSON object: {error}")))
    }

    /// The value of a member, which is null if there is none.
    pub fn get(&self, key: &str) -> Value {
        self.0.get(key).and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// A member that is an object too.
    pub fn object(&self, key: &str) -> Option<Self> {
        serde_json::from_str(self.0.get(key)?.get()).ok().map(Self)
    }

    pub fn set(&mut self, key: &str, value: &impl Serialize) {
        let text = serde_json::to_string_pretty(value).expect("its keys are strings");
        let text = RawValue::from_string(text.replace('\n', "\n  ")).expect("it is JSON");
        self.0.insert(key.into(), text);
    }

    pub fn remove(&mut self, key: &str) {
        self.0.remove(key);
    }

    pub fn text(&self) -> String {
        let text = serde_json::to_string_pretty(self).expect("its keys are strings") + "\n";
        NOT_FINITE.iter().fold(text, |text, word| text.replace(&marked(word), word))
    }
}

/// Marks each of [`NOT_FINITE`] that stands outside a string.
fn mark_words(mut rest: &str) -> String {
    let mut text = String::new();
    let mut is_in_string = false;
    let mut is_escaped = false;
    while let Some(next) = rest.chars().next() {
        if !is_in_string && let Some(word) = NOT_FINITE.iter().find(|word| rest.starts_with(*word))
        {
            text += &marked(word);
            rest = &rest[word.len()..];
            continue;
        }
        is_in_string ^= next == '"' && !is_escaped;
        is_escaped = next == '\\' && !is_escaped;
        text.push(next);
        rest = &rest[next.len_utf8()..];
    }
    text
}
