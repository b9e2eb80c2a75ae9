// What CUDA C++ has and C++ lacks, so that the host's compiler can build a kernel for `driver.cpp`.
//
// It is built with the hooks of an address sanitizer, which show the driver every access.

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads, blocks)
#define __shared__ static

using size_t = decltype(sizeof 0);
struct alignas(16) uint4 { unsigned x, y, z, w; };
struct alignas(8) float2 { float x, y; };
struct alignas(16) double2 { double x, y; };

template <class T> static T min(T a, T b) { return a < b ? a : b; }
template <class T> static T max(T a, T b) { return a > b ? a : b; }
static double fabs(double x) { return __builtin_fabs(x); }
static float rint(float x) { return __builtin_rintf(x); }
static double rint(double x) { return __builtin_rint(x); }
static unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
static float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
static double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
static int __clz(unsigned x) { return x ? __builtin_clz(x) : 32; }
static int __clzll(unsigned long long x) { return x ? __builtin_clzll(x) : 64; }
static unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
static void atomicMax(unsigned *at, unsigned x) { *at = max(*at, x); }

static struct { unsigned x; } threadIdx, blockIdx, blockDim;
static unsigned started;
static void (*thread)(void **);
static void **parameters;
static void (*touch)(const void *, size_t, bool);

// Threads start from the last, so that the order of a loop cannot hide a race.
static void run_remaining_threads() {
    while (started < blockDim.x) {
        threadIdx.x = blockDim.x - ++started;
        thread(parameters);
    }
}

// A thread waits by running the others up to here. That does for a kernel with one barrier.
static void __syncthreads() {
    unsigned own = threadIdx.x;
    run_remaining_threads();
    threadIdx.x = own;
}

#define HOOK extern "C" __attribute__((no_sanitize_address, no_sanitize_undefined))
#define HOOKS(size) \
    HOOK void __asan_load##size##_noabort(void *at) { touch(at, size, false); } \
    HOOK void __asan_store##size##_noabort(void *at) { touch(at, size, true); }
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
HOOK void __asan_loadN_noabort(void *at, long size) { touch(at, size, false); }
HOOK void __asan_storeN_noabort(void *at, long size) { touch(at, size, true); }

template <class... Parameter> static void call(void (*kernel)(Parameter...), void **values) {
    struct InOrder { InOrder(void (*kernel)(Parameter...), Parameter... each) { kernel(each...); } };
    InOrder{kernel, *(Parameter *)*values++...};
}

template <class... Parameter> static void list_sizes(void (*)(Parameter...), size_t *sizes) {
    ((*sizes++ = sizeof(Parameter)), ...);
}

// The driver puts this after the kernel's text.
#define EXPORT(kernel) \
    extern "C" __attribute__((no_sanitize_address)) void prepare(size_t *sizes, decltype(touch) hook) { \
        touch = hook; \
        list_sizes(kernel, sizes); \
    } \
    extern "C" void run(unsigned blocks, unsigned threads, void **values) { \
        thread = [](void **values) { call(kernel, values); }; \
        parameters = values; \
        blockDim.x = threads; \
        for (unsigned left = blocks; left > 0; left--) { \
            blockIdx.x = left - 1; \
            started = 0; \
            run_remaining_threads(); \
        } \
    }
