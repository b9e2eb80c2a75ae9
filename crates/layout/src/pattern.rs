//! Reading patterns such as `b (h p) (w q) c -> b (h w) (p q c)`.

use alloc::string::String;

use crate::{MAX_RANK, PerAxis};

/// Why a pattern cannot be read, or does not fit a shape. A place counts characters from 0.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant and fields")]
pub enum PatternError {
    #[error("the pattern has no `->`")]
    NoArrow,
    #[error("the pattern cannot have `{found}` at place {place}")]
    Unexpected { found: String, place: usize },
    #[error("the pattern never closes the `(` at place {place}")]
    Unclosed { place: usize },
    #[error("the pattern has over {MAX_RANK} axes by place {place}")]
    TooLong { place: usize },
    #[error("axis `{axis}` is named again at place {place}")]
    Repeated { axis: String, place: usize },
    #[error("axis `{axis}` is on only one side of the pattern")]
    OneSided { axis: String },
    #[error("a size is given for axis `{axis}`, which the pattern lacks")]
    Unused { axis: String },
    #[error("the pattern names {expected} axes, but the input has {actual}")]
    Rank { expected: usize, actual: usize },
    #[error("the size of axis `{axis}` cannot be inferred: give it")]
    Unknown { axis: String },
    #[error("axis {axis} of the input has length {len}, which does not fit `({group})`")]
    Misfit { axis: usize, len: usize, group: String },
}

pub const ELLIPSIS: &str = "...";

/// One axis, made of these. With none it has length 1.
pub type Group<'a> = PerAxis<&'a str>;

#[derive(Default)]
pub struct Side<'a> {
    pub groups: PerAxis<Group<'a>>,
    /// The position of an ellipsis that is not in brackets, and so stands for several groups.
    pub ellipsis: Option<usize>,
}

impl<'a> Side<'a> {
    pub fn names(&self) -> impl Iterator<Item = &'a str> + Clone {
        self.groups.iter().flatten().copied()
    }
}

/// Each token with its place: a word, an arrow, an ellipsis or any one other character.
fn tokens(mut text: &str) -> impl Iterator<Item = (usize, &str)> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut end = 0;
    let all = core::iter::from_fn(move || {
        let first = text.chars().next()?;
        let len = match ["->", ELLIPSIS].into_iter().find(|sign| text.starts_with(sign)) {
            Some(sign) => sign.len(),
            None if is_word(first) => text.find(|c| !is_word(c)).unwrap_or(text.len()),
            None => first.len_utf8(),
        };
        let (token, place);
        (token, text) = text.split_at(len);
        (place, end) = (end, end + token.chars().count());
        Some((place, if token == "…" { ELLIPSIS } else { token }))
    });
    all.filter(|(_, token)| !token.starts_with(char::is_whitespace))
}

/// The two sides of a pattern, which name the same axes, each once.
pub fn parse(text: &str) -> Result<[Side<'_>; 2], PatternError> {
    let mut sides = [Side::default(), Side::default()];
    let mut is_result = false;
    let mut open = None;
    for (place, token) in tokens(text) {
        let side = &mut sides[usize::from(is_result)];
        let is_name = token.starts_with(|c: char| c.is_alphabetic() || c == '_');
        match (token, open) {
            ("->", Some(place)) => return Err(PatternError::Unclosed { place }),
            ("->", None) if !is_result => is_result = true,
            ("(", None) => {
                side.groups.push(Group::new());
                open = Some(place);
            }
            (")", Some(_)) => open = None,
            ("1", Some(_)) => {}
            ("1", None) => side.groups.push(Group::new()),
            // An input's axis cannot be split into an unknown number of others.
            _ if is_name || token == ELLIPSIS && (is_result || open.is_none()) => {
                if side.names().any(|name| name == token) {
                    return Err(PatternError::Repeated { axis: token.into(), place });
                }
                if open.is_none() {
                    side.ellipsis =
                        side.ellipsis.or((token == ELLIPSIS).then_some(side.groups.len()));
                    side.groups.push(Group::new());
                }
                side.groups.last_mut().expect("a group is open").push(token);
            }
            _ => return Err(PatternError::Unexpected { found: token.into(), place }),
        }
        // One more, since an ellipsis may stand for none.
        if side.groups.len().max(side.names().count()) > MAX_RANK + 1 {
            return Err(PatternError::TooLong { place });
        }
    }
    if let Some(place) = open {
        return Err(PatternError::Unclosed { place });
    }
    if !is_result {
        return Err(PatternError::NoArrow);
    }
    for [own, other] in [[0, 1], [1, 0]] {
        let lacks = |name: &&str| sides[other].names().all(|other| other != *name);
        if let Some(axis) = sides[own].names().find(lacks) {
            return Err(PatternError::OneSided { axis: axis.into() });
        }
    }
    Ok(sides)
}
