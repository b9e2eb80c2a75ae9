/// A stable sort, for the few axes of a layout. The standard library's would add 6 KB of code for
/// each key.
#[inline]
pub fn sort_axes<T, K: Ord>(axes: &mut [T], key: impl Fn(&T) -> K) {
    for next in 1..axes.len() {
        let mut place = next;
        while place > 0 && key(&axes[place]) < key(&axes[place - 1]) {
            axes.swap(place - 1, place);
            place -= 1;
        }
    }
}
