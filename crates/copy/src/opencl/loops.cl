// Each work-item runs a part of the two innermost loops, `axes[0]` and `axes[1]`.
//
// On a GPU a part is one element, or one pixel of a short axis, so that neighbouring items touch
// neighbouring memory. On a CPU it is thousands. The host defines the lengths and strides that are
// small, which lets the compiler unroll a short axis and turn it into vector shuffles.

#ifndef INNER_SRC
#define INNER_SRC (INDEX)axes[0].src
#endif
#ifndef INNER_DST
#define INNER_DST (INDEX)axes[0].dst
#endif
#ifndef OUTER_SRC
#define OUTER_SRC (INDEX)axes[1].src
#endif
#ifndef OUTER_DST
#define OUTER_DST (INDEX)axes[1].dst
#endif

__kernel void loops(OPERANDS, long rank, long items, long inner_part, long outer_part) {
    if (get_global_id(0) >= items) return;
    INDEX item = get_global_id(0);
#ifdef INNER_LEN
    const INDEX inner_first = 0, inner_len = INNER_LEN;
#else
    INDEX inner_parts = ((INDEX)axes[0].len - 1) / (INDEX)inner_part + 1;
    INDEX inner_first = item % inner_parts * (INDEX)inner_part;
    INDEX inner_len = min((INDEX)inner_part, (INDEX)axes[0].len - inner_first);
    item /= inner_parts;
#endif
    INDEX outer_parts = ((INDEX)axes[1].len - 1) / (INDEX)outer_part + 1;
    INDEX outer_first = item % outer_parts * (INDEX)outer_part;
    INDEX outer_len = min((INDEX)outer_part, (INDEX)axes[1].len - outer_first);

    Offset at = locate(axes + 2, rank - 2, item / outer_parts);
    const long inner_src = INNER_SRC, inner_dst = INNER_DST, outer_src = OUTER_SRC, outer_dst = OUTER_DST;
    const long to = dst_start + at.dst + inner_first * inner_dst + outer_first * outer_dst;
    __global const S *restrict from = src + (src_start + at.src + inner_first * inner_src + outer_first * outer_src);
    for (long i = 0; i < outer_len; i++) {
#ifdef INNER_LEN
#pragma unroll
#endif
        for (long j = 0; j < inner_len; j++) {
            long here = to + i * outer_dst + j * inner_dst;
            dst[here] = convert(from[i * outer_src + j * inner_src], here);
        }
    }
}
