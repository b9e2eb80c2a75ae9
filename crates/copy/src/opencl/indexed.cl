// Gathers and scatters of cells of `cell` words. `axes` moves the side that is walked (as `src`)
// and the side that is picked from (as `dst`), and `index_axes` moves the indices.
//
// An item makes all `trips` of the first `serial` loops. For a scatter those are the loops that can
// hit one place twice, so that the later write wins.
__kernel void indexed(
    __global S *walked, long walked_start, __global S *picked, long picked_start,
    __global const long *indices, long index_start, __constant Axis *axes, __constant Axis *index_axes,
    long serial, long rank, long trips, long items, long cell, long part, long bound, long step
) {
    if (get_global_id(0) >= items) return;
    INDEX parts = ((INDEX)cell - 1) / (INDEX)part + 1, trip = get_global_id(0) / parts;
    long first = get_global_id(0) % parts * part, last = min(first + part, cell);
    Offset at = locate(axes + serial, rank - serial, trip);
    long index_at = index_start + locate(index_axes + serial, rank - serial, trip).src;
    for (long i = 0; i < trips; i++) {
        Offset inner = locate(axes, serial, i);
        long index = indices[index_at + locate(index_axes, serial, i).src];
        long position = min((ulong)(index < 0 ? index + bound : index), (ulong)(bound - 1));
        __global S *here = walked + (walked_start + at.src + inner.src);
        __global S *there = picked + (picked_start + at.dst + inner.dst + position * step);
        for (long j = first; j < last; j++) {
#ifdef SCATTER
            there[j] = here[j];
#else
            here[j] = there[j];
#endif
        }
    }
}
