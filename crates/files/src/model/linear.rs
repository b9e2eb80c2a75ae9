//! Telling which weights are those of linear layers, by the names that models give them.

use std::collections::BTreeSet;

use super::config::Config;

/// What a float tensor is in its model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Linear,
    /// A linear layer that gives the model's output. It suffers most from quantising.
    Head,
    /// A matrix whose name says nothing.
    Unknown,
    /// The matrices of several experts in one tensor.
    ExpertStack,
    /// What a loader takes only as floats, in words.
    Unquantizable(&'static str),
    /// A norm, a bias or the like.
    Vector,
}

const LINEAR: &str = "query key value dense query_key_value dense_h_to_4h dense_4h_to_h dense_act \
    q k v o wq wk wv wo wi wi_0 wi_1 w1 w2 w3 Wqkv Wi Wo qkv proj fc fc1 fc2 fc_in fc_out c_attn c_fc \
    q_lin k_lin v_lin out_lin lin1 lin2 linear linear1 linear2 linear_1 linear_2 to_q to_k to_v \
    kv_a_proj_with_mqa intermediate_dense output_dense W_pack project_in project_out";
const HEADS: &str = "lm_head embed_out proj_out predictions vocab_projector output_projection head cls \
    classifier pre_classifier score qa_outputs pooler vocab_transform classification_head";
const EMBEDDINGS: &str = "wte wpe shared relative_attention_bias";
const ROUTERS: &str = "router gate shared_expert_gate";
/// Models whose layers are `Conv1D`s, which hold a linear layer's weight transposed.
const CONV1D_MODELS: &str = "gpt2 openai-gpt imagegpt decision_transformer";

/// Whether a word is in a list of words with spaces between them.
pub fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|each| each == word)
}

/// `has` says whether the model has a tensor of some name.
pub fn role(name: &str, rank: usize, config: &Config, has: impl Fn(&str) -> bool) -> Role {
    let module = name.strip_suffix(".weight").unwrap_or(name);
    let (parent, last) = module.rsplit_once('.').unwrap_or(("", module));
    let is_within = |word: &str| module.split('.').any(|each| each == word);
    if rank < 2 || last.ends_with("bias") && module == name || last.contains("norm") {
        Role::Vector
    } else if rank == 3 && (module.contains("expert") || module.contains("moe")) {
        Role::ExpertStack
    } else if rank > 2 {
        Role::Unquantizable("no matrix")
    } else if module == name {
        if config.exists() { Role::Unquantizable("no layer's weight") } else { Role::Unknown }
    } else if is_among(last, ROUTERS) || is_within("router") {
        Role::Unquantizable("a router")
    } else if HEADS.split(' ').any(is_within) || is_among(module, "output decoder") {
        if config.is_tied() { Role::Unquantizable("a tied head") } else { Role::Head }
    } else if last.contains("embed") || last.ends_with("_emb") || is_among(last, EMBEDDINGS) {
        Role::Unquantizable("an embedding")
    } else if has(&format!("{parent}.in_proj_weight")) {
        Role::Unquantizable("part of PyTorch's own attention")
    } else if last.starts_with("c_")
        && config
            .model_types()
            .iter()
            .flat_map(|each| each.as_str())
            .any(|own| is_among(own, CONV1D_MODELS))
    {
        Role::Unquantizable("a Conv1D")
    } else if last.ends_with("_proj") || last.ends_with("projection") || is_among(last, LINEAR) {
        Role::Linear
    } else {
        Role::Unknown
    }
}

/// The weights that an inference engine fuses with this one, and itself. They need one global scale.
pub fn fused_with(name: &str) -> Vec<String> {
    const FUSED: [&[&str]; 4] = [
        &["q_proj", "k_proj", "v_proj"],
        &["gate_proj", "up_proj"],
        &["q_a_proj", "kv_a_proj_with_mqa"],
        &["w1", "w3"],
    ];
    let siblings = name.strip_suffix(".weight").and_then(|module| {
        let (parent, last) = module.rsplit_once('.')?;
        let set = FUSED.iter().find(|set| set.contains(&last))?;
        Some(set.iter().map(|each| format!("{parent}.{each}.weight")).collect())
    });
    siblings.unwrap_or_else(|| vec![name.into()])
}

/// The `ignore` list of a config: it names the layers of the matrices that are `left`, and no other.
///
/// A loader may give a layer another prefix than it has in the file. So each is named by the shortest
/// ending that no quantised layer has.
pub fn ignore_list<'a>(left: impl Iterator<Item = &'a str>, quantized: &[&str]) -> Vec<String> {
    fn endings(name: &str) -> impl Iterator<Item = &str> {
        let module = name.strip_suffix(".weight").unwrap_or(name);
        module.rmatch_indices('.').map(|(dot, _)| &module[dot + 1..]).chain([module])
    }
    let taken = BTreeSet::from_iter(quantized.iter().flat_map(|name| endings(name)));
    let escaped = |ending: &str| {
        let escape =
            |c: char| (c.is_ascii_punctuation() && c != '_').then_some('\\').into_iter().chain([c]);
        String::from_iter(ending.chars().flat_map(escape))
    };
    let has_no_number = |name: &&str| !name.contains(|c: char| c.is_ascii_digit());
    // A head that is tied, or new, is in no file. So whatever lies outside the numbered layers is
    // ignored, unless it has been quantised.
    let outside =
        quantized.iter().copied().filter(has_no_number).flat_map(|name| endings(name).next());
    let outside = Vec::from_iter(outside.map(|last| format!(r"(?!(.*\.)?{}$)", escaped(last))));
    let mut list = BTreeSet::from([format!(r"re:{}\D*$", outside.concat())]);
    for name in left.filter(|name| name.ends_with(".weight")) {
        list.insert(match endings(name).find(|ending| !taken.contains(ending)) {
            Some(ending) => format!(r"re:(.*\.)?{}$", escaped(ending)),
            None => name.trim_end_matches(".weight").into(),
        });
    }
    list.into_iter().collect()
}
