/// A family of device kernels. By default each device gets the one that suits it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Family {
    /// Few work-items that each move thousands of elements, in vectors.
    Cpu,
    /// Work-groups that each move a tile through local memory.
    Gpu,
}
