// The first pass of a checked cast.

#define SAME_FLOAT(a, b) ((a) == (b) || ((a) != (a) && (b) != (b)))
// Whether a float is exactly an integer. Past the integer's range, converting back proves nothing.
#define SAME_NUMBER(F, f, I, i) ((f) == (F)(i) && (f) < ((I)-1 < 0 ? (F)0x1p62f : (F)0x1p63f) * 2 && (I)(f) == (i))

static inline bool same(S_VALUE a, D_VALUE b) {
#if S_KIND <= INTEGER && D_KIND <= INTEGER
    return (a < 0) == (b < 0) && (ulong)a == (ulong)b;
#elif S_KIND <= INTEGER
    return a < 0 ? SAME_NUMBER(D_VALUE, b, long, (long)a) : SAME_NUMBER(D_VALUE, b, ulong, (ulong)a);
#elif D_KIND <= INTEGER
    return b < 0 ? SAME_NUMBER(S_VALUE, a, long, (long)b) : SAME_NUMBER(S_VALUE, a, ulong, (ulong)b);
#else
    return SAME_FLOAT(a, b);
#endif
}

static inline bool keeps(S x) {
    D y = convert(x, 0);
#if S_COMPLEX && D_COMPLEX
    return same(x.x, y.x) && same(x.y, y.y);
#elif S_COMPLEX
    return x.y == 0 && same(x.x, y);
#elif D_COMPLEX
    return same(WIDEN(S_KIND, S_VALUE, x), y.x);
#else
    return same(WIDEN(S_KIND, S_VALUE, x), WIDEN(D_KIND, D_VALUE, y));
#endif
}

// Each item reports the number of the first element of its share that changes, or `len`.
__kernel void check(__global const S *src, long start, __constant Axis *axes, long rank, long len, long share, __global long *firsts) {
    long number = min((long)get_global_id(0) * share, len), end = min(number + share, len);
    while (number < end && keeps(src[start + locate(axes, rank, number).src])) number++;
    firsts[get_global_id(0)] = number < end ? number : len;
}
