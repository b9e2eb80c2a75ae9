//! What is compiled: a kernel's text, and the definitions that specialise it.

use std::ffi::CStr;
use std::fmt::{self, Write};
use std::hash::{Hash, Hasher};

use restride_dtype::{DType, Kind};
use smallvec::SmallVec;

/// The scales and biases that fit in a launch's arguments. That is enough for any pixel.
pub const PAIRS_IN_ARGUMENTS: usize = 4;

/// A kernel's name, which no other has, and its text.
#[derive(Clone, Copy, Debug, Eq)]
pub struct Kernel {
    pub name: &'static CStr,
    pub text: &'static str,
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

/// What happens to each element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Element {
    /// It is a word of 1, 2, 4, 8 or 16 bytes, which moves as it is.
    Word(usize),
    Cast {
        from: DType,
        to: DType,
        scales: Option<Scales>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scales {
    pub working: DType,
    /// How many pairs the arguments have room for, or 0 if they are in the table.
    pub in_arguments: usize,
}

impl Element {
    /// Its bytes in the source and in the destination.
    pub fn sizes(self) -> [usize; 2] {
        match self {
            Self::Word(size) => [size; 2],
            Self::Cast { from, to, .. } => [from.size(), to.size()],
        }
    }

    pub fn uses_f64(self) -> bool {
        matches!(self, Self::Cast { from, to, .. } if [from, to].map(kind).contains(&"F64"))
    }
}

/// The value of a definition.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Constant {
    Number(isize),
    List(SmallVec<[isize; 4]>),
    /// The type of a word of this many bytes.
    Word(usize),
}

impl From<usize> for Constant {
    fn from(number: usize) -> Self {
        Self::Number(number as isize)
    }
}

impl From<isize> for Constant {
    fn from(number: isize) -> Self {
        Self::Number(number)
    }
}

impl fmt::Display for Constant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "({number})"),
            Self::List(list) => list.iter().try_for_each(|number| write!(f, "{number},")),
            Self::Word(size) => write!(f, "u{}", 8 * size),
        }
    }
}

/// Launches with equal programs share one compiled kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Program {
    pub kernel: Kernel,
    pub element: Element,
    /// The work-items of a group.
    pub items: usize,
    pub on_cpu: bool,
    pub constants: Vec<(&'static str, Constant)>,
}

/// A type's kind in `convert.h`.
fn kind(dtype: DType) -> &'static str {
    match dtype {
        DType::Bool => "BOOL",
        DType::F16 => "F16",
        DType::Bf16 => "BF16",
        DType::F32 | DType::Complex64 => "F32",
        DType::F64 | DType::Complex128 => "F64",
        _ => "INTEGER",
    }
}

/// The types of a value, of one component as it is stored, and of the whole.
fn type_names(dtype: DType) -> [String; 3] {
    let names = match dtype {
        DType::F16 | DType::Bf16 => ["float", "u16", "u16"],
        DType::F32 => ["float"; 3],
        DType::F64 => ["double"; 3],
        DType::Complex64 => ["float", "float", "float2"],
        DType::Complex128 => ["double", "double", "double2"],
        _ => {
            let sign = if dtype.kind() == Kind::Signed { 'i' } else { 'u' };
            return [(); 3].map(|()| format!("{sign}{}", 8 * dtype.size()));
        }
    };
    names.map(Into::into)
}

impl Program {
    pub fn define(&mut self, name: &'static str, value: impl Into<Constant>) {
        self.constants.push((name, value.into()));
    }

    /// The whole text, in the common part of OpenCL C and CUDA C++.
    pub fn source(&self) -> String {
        let mut text = String::new();
        let mut define = |name: &str, value: &dyn fmt::Display| {
            writeln!(text, "#define {name} {value}").expect("a String takes any text");
        };
        define("ITEMS", &self.items);
        let mut switches = vec![("ON_CPU", self.on_cpu), ("USES_F64", self.element.uses_f64())];
        match self.element {
            Element::Word(size) => {
                define("S", &Constant::Word(size));
                define("D", &Constant::Word(size));
            }
            Element::Cast { from, to, scales } => {
                switches.push(("CONVERTS", true));
                for (side, dtype) in [("S", from), ("D", to)] {
                    let [value, part, whole] = type_names(dtype);
                    define(side, &whole);
                    define(&format!("{side}_VALUE"), &value);
                    define(&format!("{side}_PART"), &part);
                    define(&format!("{side}_KIND"), &kind(dtype));
                    define(&format!("{side}_COMPLEX"), &u8::from(dtype.kind() == Kind::Complex));
                }
                if let Some(Scales { working, in_arguments }) = scales {
                    define("W", &type_names(working)[0]);
                    define("W_KIND", &kind(working));
                    define("PAIRS", &in_arguments);
                }
            }
        }
        switches.iter().filter(|switch| switch.1).for_each(|switch| define(switch.0, &1));
        self.constants.iter().for_each(|(name, value)| define(name, value));
        text.extend([
            include_str!("../text/dialect.h"),
            include_str!("../text/arguments.h"),
            include_str!("../text/convert.h"),
            self.kernel.text,
        ]);
        text
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of ", self.kernel.name.to_string_lossy())?;
        match self.element {
            Element::Word(size) => write!(f, "{size}-byte words")?,
            Element::Cast { from, to, scales: None } => write!(f, "{from} to {to}")?,
            Element::Cast { from, to, .. } => write!(f, "{from} scaled to {to}")?,
        }
        for line in self.constants.chunks(9) {
            f.write_str("\n ")?;
            for (name, value) in line {
                write!(f, " {name}={}", value.to_string().trim_matches(['(', ')', ',']))?;
            }
        }
        Ok(())
    }
}
