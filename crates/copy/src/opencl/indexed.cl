// Gathers and scatters of cells of `cell` words. `axes` moves the side that is walked (as `src`)
// and the side that is picked from (as `dst`), and `index_axes` moves the indices.
//
// An item runs the whole of `axes[0]`. For a scatter that is the indexed axis, so that of two
// writes to one place the later wins. Otherwise the host makes it as long as suits the device.
__kernel void indexed(
    __global S *walked, long walked_start, __global S *picked, long picked_start,
    __global const long *indices, long index_start, __constant Axis *axes, __constant Axis *index_axes,
    long rank, long items, long cell, long part, long bound, long step
) {
    if (get_global_id(0) >= items) return;
    INDEX parts = ((INDEX)cell - 1) / (INDEX)part + 1, trip = get_global_id(0) / parts;
    long first = get_global_id(0) % parts * part, last = min(first + part, cell);
    Offset at = locate(axes + 1, rank - 1, trip);
    long index_at = index_start + locate(index_axes + 1, rank - 1, trip).src;
    for (long i = 0; i < axes[0].len; i++) {
        long index = indices[index_at + i * index_axes[0].src];
        long position = min((ulong)(index < 0 ? index + bound : index), (ulong)(bound - 1));
        __global S *here = walked + (walked_start + at.src + i * axes[0].src);
        __global S *there = picked + (picked_start + at.dst + i * axes[0].dst + position * step);
        for (long j = first; j < last; j++) {
#ifdef SCATTER
            there[j] = here[j];
#else
            here[j] = there[j];
#endif
        }
    }
}
