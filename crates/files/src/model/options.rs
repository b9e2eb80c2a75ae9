//! What a conversion is asked to do.

use restride_tensor::dtype::DType;
use wildmatch::WildMatch;

use super::format::Format;

/// What [`Model::convert`](super::Model::convert) does. Start from the default, and set fields.
///
/// A pattern is matched against a whole tensor name, with or without its `.weight`. In it, `*` is any
/// text and `?` any character. Weights that are quantised already are always read back first.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The type of every float that is not quantised. By default each keeps its own.
    pub dtype: Option<DType>,
    /// The format of the linear layers. Embeddings, the head, norms and routers are left alone.
    pub quantize: Option<Format>,
    /// Patterns of the only tensors to quantise or, if none are quantised, to cast.
    pub only: Vec<String>,
    /// Patterns of tensors to neither quantise nor cast.
    pub keep: Vec<String>,
    /// Patterns of matrices to transpose first.
    pub transpose: Vec<String>,
    /// The rows and columns that each of the input's scales covers, if its files leave that open.
    pub input_block: Option<[usize; 2]>,
}

pub struct Patterns(Vec<WildMatch>);

impl Patterns {
    pub fn new(patterns: &[String]) -> Self {
        Self(patterns.iter().map(|pattern| WildMatch::new(pattern)).collect())
    }

    pub fn matches(&self, name: &str) -> bool {
        let module = name.strip_suffix(".weight").unwrap_or(name);
        self.0.iter().any(|pattern| pattern.matches(name) || pattern.matches(module))
    }
}
