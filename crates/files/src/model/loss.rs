//! How far a tensor's new values are from its old ones.

use restride_tensor::dtype::DType;
use restride_tensor::{DynTensor, Result};

/// Sums of squares, over the values that were finite.
#[derive(Default)]
pub struct Loss {
    of_values: f64,
    of_errors: f64,
}

impl Loss {
    /// Counts some values. It gives the first that was finite and is no longer, if one is.
    pub fn add(&mut self, old: &DynTensor, new: &DynTensor) -> Result<Option<f64>> {
        Ok(match old.dtype() {
            DType::F64 => self.add_all::<f64>(&old.to_vec_as()?, &new.to_vec_as()?),
            _ => self.add_all::<f32>(&old.to_vec_as()?, &new.to_vec_as()?),
        })
    }

    fn add_all<T: Copy + Into<f64>>(&mut self, old: &[T], new: &[T]) -> Option<f64> {
        // Separate sums let the compiler use vectors.
        const LANES: usize = 4;
        let mut sums = [[0.0; LANES]; 2];
        let mut add = |lane: usize, old: f64, new: f64| {
            let counts = old.abs() <= f64::MAX;
            sums[0][lane] += if counts { old * old } else { 0.0 };
            sums[1][lane] += if counts { (new - old) * (new - old) } else { 0.0 };
        };
        let (old_groups, old_rest) = old.as_chunks::<LANES>();
        let (new_groups, new_rest) = new.as_chunks::<LANES>();
        for (old, new) in old_groups.iter().zip(new_groups) {
            (0..LANES).for_each(|lane| add(lane, old[lane].into(), new[lane].into()));
        }
        old_rest.iter().zip(new_rest).for_each(|(&old, &new)| add(0, old.into(), new.into()));
        self.of_values += sums[0].iter().sum::<f64>();
        self.of_errors += sums[1].iter().sum::<f64>();
        if self.of_errors.is_finite() {
            return None;
        }
        let mut pairs = old.iter().zip(new).map(|(&old, &new)| [old.into(), new.into()]);
        pairs.find(|[old, new]| old.is_finite() && !new.is_finite()).map(|[old, _]| old)
    }

    /// The root mean square of the errors, over that of the values.
    pub fn relative(&self) -> f64 {
        if self.of_errors == 0.0 { 0.0 } else { (self.of_errors / self.of_values).sqrt() }
    }
}
