//! What becomes of each tensor. All of it is decided before anything is written.

use restride_tensor::dtype::{DType, Kind};
use restride_tensor::{Error, Result};
use serde_json::Value;

use super::config::Config;
use super::format::{Format, Part, Scheme};
use super::linear::{Role, ignore_list, role};
use super::options::{Options, Patterns};
use super::quantized::QuantizedWeight;
use super::recognise::recognise;
use crate::disk::errors::invalid;
use crate::safetensors::Reader;

/// One tensor of the model, as floats if it was quantised.
pub struct Step {
    pub name: String,
    pub shard: usize,
    pub stored: Option<QuantizedWeight>,
    pub transposes: bool,
    /// After any transposition.
    pub shape: Vec<usize>,
    /// The type that is written or, if the tensor is quantised, that the model will compute in.
    pub dtype: DType,
    pub scheme: Option<Scheme>,
}

impl Step {
    /// The name, shape and type of each tensor that is written.
    pub fn parts(&self) -> Vec<(String, Vec<usize>, DType)> {
        let parts = match self.scheme {
            Some(scheme) => scheme.parts([self.shape[0], self.shape[1]], self.scale_dtype()),
            None => vec![("", self.shape.clone(), self.dtype)],
        };
        let named = |(suffix, shape, dtype): Part| (self.name.clone() + suffix, shape, dtype);
        parts.into_iter().map(named).collect()
    }

    pub fn scale_dtype(&self) -> DType {
        if matches!(self.dtype, DType::F16 | DType::Bf16) { self.dtype } else { DType::F32 }
    }
}

pub struct Plan<'a> {
    pub reader: &'a Reader,
    pub config: &'a Config,
    /// In order of their names.
    pub steps: Vec<Step>,
    /// What the config must now say.
    pub dtype: Option<DType>,
    pub quantization: Option<Value>,
}

fn is_float(dtype: DType) -> bool {
    matches!(dtype.kind(), Kind::Float | Kind::Float8)
}

impl<'a> Plan<'a> {
    pub fn new(reader: &'a Reader, config: &'a Config, options: &Options) -> Result<Self> {
        let casts_all = options.only.is_empty() || options.quantize.is_some();
        let dtype = options.dtype.filter(|_| casts_all);
        let mut plan = Self { reader, config, steps: Vec::new(), dtype, quantization: None };
        if let Some(dtype) = options.dtype.filter(|dtype| dtype.kind() != Kind::Float) {
            return Err(plan.refusal(format!(
                "--dtype takes a float of 16 bits or more, not {dtype}: see --quantize"
            )));
        }
        plan.list_tensors(options)?;
        let [only, keep, transpose] =
            [&options.only, &options.keep, &options.transpose].map(|all| Patterns::new(all));
        for step in &mut plan.steps {
            step.transposes = step.shape.len() == 2 && transpose.matches(&step.name);
            if step.transposes {
                step.shape.reverse();
            }
            let is_chosen = (casts_all || only.matches(&step.name)) && !keep.matches(&step.name);
            if is_float(step.dtype) && (is_chosen || step.stored.is_some()) {
                step.dtype = options.dtype.unwrap_or(step.dtype);
            }
        }
        plan.check_used("--only", &options.only, "tensor", |_| true)?;
        plan.check_used("--keep", &options.keep, "tensor", |_| true)?;
        plan.check_used("--transpose", &options.transpose, "matrix", |step| step.transposes)?;
        if let Some(format) = options.quantize {
            let chosen = plan.choose(Some(&only).filter(|_| !options.only.is_empty()), &keep)?;
            if options.only.is_empty() && config.exists() {
                plan.check_experts(format, &chosen)?;
            }
            plan.quantize(format, &chosen)?;
        }
        Ok(plan)
    }

    fn refusal(&self, message: String) -> Error {
        invalid(self.reader.path(), message)
    }

    /// Makes a step for each tensor, and one for all the parts of a quantised weight.
    fn list_tensors(&mut self, options: &Options) -> Result<()> {
        let found = recognise(self.reader, self.config, options.input_block)?;
        if let (Some(name), None, None) =
            (found.weights.keys().next(), options.dtype, options.quantize)
        {
            return Err(self.refusal(format!("{name} is quantised: give --dtype or --quantize")));
        }
        let step = |name: &str, shard, shape, dtype, stored| Step {
            name: name.into(),
            shard,
            stored,
            transposes: false,
            shape,
            dtype,
            scheme: None,
        };
        for (name, info) in self.reader.iter().filter(|(name, _)| !found.consumed.contains(*name)) {
            self.steps.push(step(name, info.shard(), info.shape().into(), info.dtype(), None));
        }
        let wide = self.config.dtype().unwrap_or(DType::Bf16);
        for (name, weight) in found.weights {
            let shard = self.reader.get(&weight.values).expect("it was found").shard();
            self.steps.push(step(&name, shard, weight.float_shape(), wide, Some(weight)));
        }
        self.steps.sort_by(|a, b| a.name.cmp(&b.name));
        match self.steps.windows(2).find(|pair| pair[0].name == pair[1].name) {
            Some(pair) => {
                Err(self.refusal(format!("{} is there both quantised and not", pair[0].name)))
            }
            None => Ok(()),
        }
    }

    /// A pattern that matches nothing is most likely mistyped.
    fn check_used(
        &self,
        flag: &str,
        patterns: &[String],
        what: &str,
        counts: fn(&Step) -> bool,
    ) -> Result<()> {
        for text in patterns {
            let pattern = Patterns::new(std::slice::from_ref(text));
            if !self.steps.iter().any(|step| counts(step) && pattern.matches(&step.name)) {
                return Err(self.refusal(format!("{flag} {text:?} matches no {what}")));
            }
        }
        Ok(())
    }

    /// The numbers of the steps to quantise.
    fn choose(&self, only: Option<&Patterns>, keep: &Patterns) -> Result<Vec<usize>> {
        let mut chosen = Vec::new();
        for (number, Step { name, shape, dtype, .. }) in self.steps.iter().enumerate() {
            let is_wanted = only.is_none_or(|only| only.matches(name)) && !keep.matches(name);
            if !is_wanted || !is_float(*dtype) || shape.contains(&0) {
                continue;
            }
            let why = match (
                role(name, shape.len(), self.config, |name| self.reader.get(name).is_some()),
                only,
            ) {
                (Role::Linear, _) | (Role::Head | Role::Unknown, Some(_)) => None,
                // Where no config names a loader, any matrix can be asked for.
                (Role::Unquantizable(_), Some(_)) if shape.len() == 2 && !self.config.exists() => {
                    None
                }
                (Role::Unknown, None) => Some(format!(
                    "cannot tell whether {name} is a linear layer: name the weights to quantise with --only"
                )),
                (Role::ExpertStack, _) => Some(format!(
                    "{name} is a stack of experts, which these layouts cannot hold: leave it with --keep"
                )),
                (Role::Unquantizable(what @ "a Conv1D"), None)
                | (Role::Unquantizable(what), Some(_)) => Some(format!(
                    "{name} is {what}, which would not load if it were quantised: choose others with --only or --keep"
                )),
                _ => continue,
            };
            why.map_or(Ok(()), |why| Err(self.refusal(why)))?;
            chosen.push(number);
        }
        match chosen.is_empty() {
            true => Err(self.refusal(
                "there is no linear layer to quantise: name the weights with --only".into(),
            )),
            false => Ok(chosen),
        }
    }

    /// `transformers` 5 stacks a layer's experts as it loads them. It then cannot read `int8`, and it
    /// drops the global scale of `nvfp4` without a word.
    fn check_experts(&self, format: Format, chosen: &[usize]) -> Result<()> {
        let mut names = chosen.iter().map(|&number| &self.steps[number].name);
        match names.find(|name| name.contains(".experts.")) {
            Some(name) if matches!(format, Format::Int8 | Format::Nvfp4) => Err(self.refusal(format!(
                "{name} is of an expert, which transformers misreads as {}: take another format, or \
                 name the weights with --only for another loader",
                format.name()
            ))),
            _ => Ok(()),
        }
    }

    fn quantize(&mut self, format: Format, chosen: &[usize]) -> Result<()> {
        let steps = || chosen.iter().map(|&number| &self.steps[number]);
        let misfit = |group: usize| steps().find(|step| !step.shape[1].is_multiple_of(group));
        let Some(&group) = format.groups().iter().find(|&&group| misfit(group).is_none()) else {
            let least = *format.groups().last().expect("it has one");
            let Step { name, shape, .. } = misfit(least).expect("that group was refused");
            return Err(self.refusal(format!(
                "{name} has {} columns, and {} needs a multiple of {least}: leave it with --keep",
                shape[1],
                format.name()
            )));
        };
        // `compressed-tensors` unpacks float4 to bfloat16 alone, and a model of another type then fails.
        if matches!(format, Format::Nvfp4 | Format::Mxfp4) {
            self.dtype = Some(DType::Bf16);
        }
        let scheme = Scheme { format, group };
        let quantized = Vec::from_iter(steps().map(|step| &step.name[..]));
        let is_left = |step: &&Step| {
            step.shape.len() == 2 && quantized.binary_search(&&step.name[..]).is_err()
        };
        let left = self.steps.iter().filter(is_left).map(|step| &step.name[..]);
        self.quantization = Some(scheme.config(&ignore_list(left, &quantized)));
        chosen.iter().for_each(|&number| self.steps[number].scheme = Some(scheme));
        Ok(())
    }
}
