// What every kernel starts with: loop tables, and the conversion rules.
//
// The host defines INDEX as int or long, and S and D as the types that the two sides are stored in.
// With CONVERTS it also defines, for each side, its _KIND, the _VALUE type that holds it exactly,
// the _PART type of one component and whether it is _COMPLEX; and W if there is a scale and bias.

#pragma OPENCL FP_CONTRACT OFF
#ifdef USES_F64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

typedef struct { long len, src, dst; } Axis;
typedef struct { INDEX src, dst; } Offset;

// Where trip number `trip` of `rank` loops lies, innermost first.
static inline Offset locate(__constant Axis *axes, int rank, INDEX trip) {
    Offset at = {0, 0};
    for (int i = 0; i < rank; i++) {
        INDEX rest = i + 1 < rank ? trip / (INDEX)axes[i].len : 0;
        INDEX index = trip - rest * (INDEX)axes[i].len;
        at.src += index * (INDEX)axes[i].src;
        at.dst += index * (INDEX)axes[i].dst;
        trip = rest;
    }
    return at;
}

#define BOOL 0
#define INTEGER 1
#define F16 2
#define BF16 3
#define F32 4
#define F64 5

#ifdef W
// `factors` holds scales and biases in turn. `picker` leads from an offset in the destination to
// the index that picks a pair: the offset's origin, a number of strides, then the strides from the
// coarsest down to that of the scaled axis.
#define FACTORS , __global const W *factors, __constant long *picker
#define PASS_FACTORS , factors, picker
#else
#define FACTORS
#define PASS_FACTORS
#endif

#ifndef CONVERTS
#define convert(x, at) (x)
#else

// The 16-bit floats are converted as on the host, by the same arithmetic, so the bits agree.
#define REBIAS (112u << 23)

static inline uint shift_rounding(uint bits, int count) {
    return (bits + (1u << (count - 1)) - 1 + ((bits >> count) & 1)) >> count;
}

static inline float from_f16(uint bits) {
    uint magnitude = bits & 0x7fff;
    uint subnormal = as_uint((float)magnitude * 0x1p-24f);
    uint normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 2 * REBIAS : REBIAS);
    return as_float((bits & 0x8000) << 16 | (magnitude < 0x400 ? subnormal : normal));
}

static inline ushort to_f16(float x) {
    uint magnitude = as_uint(x) & 0x7fffffff;
    uint subnormal = as_uint(as_float(magnitude) + 0.5f) - as_uint(0.5f);
    uint normal = shift_rounding(magnitude - REBIAS, 13);
    uint finite = magnitude < REBIAS + (1u << 23) ? subnormal : normal < 0x7c00 ? normal : 0x7c00;
    return (as_uint(x) >> 16 & 0x8000) | (magnitude > 0x7f800000 ? 0x7e00 : finite);
}

static inline ushort to_bf16(float x) {
    uint bits = as_uint(x);
    return (bits & 0x7fffffff) > 0x7f800000 ? bits >> 16 | 0x40 : shift_rounding(bits, 16);
}

#define WIDEN(kind, type, x) \
    (kind == BOOL ? (type)((x) != 0) : kind == F16 ? (type)from_f16(x) : kind == BF16 ? (type)as_float((uint)(x) << 16) : (type)(x))

// V is the type of the value that is narrowed to the destination.
#ifdef W
#define V W
#define V_KIND W_KIND
#else
#define V S_VALUE
#define V_KIND S_KIND
#endif

// Rounds to odd, so that rounding again to 16 bits lands where one rounding would.
static inline float rounded_to_odd(V v) {
#if V_KIND == F64
    float nearest = (float)v;
    uint toward_zero = as_uint(nearest) - (fabs((double)nearest) > fabs(v) ? 1 : 0);
    return (double)nearest != v && v == v ? as_float(toward_zero | 1) : nearest;
#elif V_KIND == INTEGER
    if (sizeof(V) < 4) return (float)v;
    ulong magnitude = v < 0 ? -(ulong)v : (ulong)v;
    int dropped = max(40 - (int)clz(magnitude), 0);
    ulong kept = magnitude >> dropped;
    float odd = (float)((kept | (kept << dropped != magnitude ? 1 : 0)) << dropped);
    return v < 0 ? -odd : odd;
#else
    return (float)v;
#endif
}

static inline D_PART narrow(V v) {
#if D_KIND == BOOL
    return v != 0 ? 1 : 0;
#elif D_KIND == F16
    return to_f16(rounded_to_odd(v));
#elif D_KIND == BF16
    return to_bf16(rounded_to_odd(v));
#elif D_KIND == INTEGER && V_KIND > INTEGER
    return v != v ? 0 : v <= (V)D_MIN ? D_MIN : v >= (V)D_MAX ? D_MAX : (D_PART)v;
#else
    return (D_PART)v;
#endif
}

static inline D convert_at(S x, INDEX at FACTORS) {
#if S_COMPLEX && D_COMPLEX
    return (D)(narrow(x.x), narrow(x.y));
#elif S_COMPLEX
    return x.x != 0 || x.y != 0 ? 1 : 0;
#else
    V v = (V)WIDEN(S_KIND, S_VALUE, x);
#ifdef W
    INDEX index = 0;
#ifdef PER_AXIS
    index = at - (INDEX)picker[0];
    for (int i = 1; i < picker[1]; i++) index %= (INDEX)picker[1 + i];
    index /= (INDEX)picker[1 + picker[1]];
#endif
    v = v * factors[2 * index] + factors[2 * index + 1];
#endif
#if D_COMPLEX
    return (D)(narrow(v), 0);
#else
    return narrow(v);
#endif
#endif
}

#define convert(x, at) convert_at(x, at PASS_FACTORS)
#endif

// The arguments that every copy kernel begins with.
#define OPERANDS \
    __global const S *restrict src, long src_start, __global D *restrict dst, long dst_start, __constant Axis *axes FACTORS
