/* A vector is as wide as the target's registers. With OX_PLAIN, or on another compiler, it is one float. */
#if defined(OX_PLAIN) || !defined(__GNUC__)
#define OX_LANES 1
#elif defined(__AVX512F__)
#include <immintrin.h>
#define OX_LANES 16
#elif defined(__AVX__)
#define OX_LANES 8
#elif defined(__SSE2__) || defined(__aarch64__) || defined(__wasm_simd128__)
#define OX_LANES 4
#else
#define OX_LANES 1
#endif
#if OX_LANES == 1
typedef float ox_vector;
typedef uint32_t ox_bits;
#define OX_MASK(condition) (0 - (ox_bits)(condition))
#else
typedef float ox_vector __attribute__((vector_size(4 * OX_LANES)));
typedef uint32_t ox_bits __attribute__((vector_size(4 * OX_LANES)));
#define OX_MASK(condition) ((ox_bits)(condition))
#endif
typedef union {
    ox_vector vector;
    ox_bits bits;
    float lanes[OX_LANES];
} ox_parts;

#if defined(__clang__)
#define OX_UNROLLED _Pragma("unroll")
#elif defined(__GNUC__) && __GNUC__ >= 8
#define OX_UNROLLED _Pragma("GCC unroll 16")
#else
#define OX_UNROLLED
#endif

OX_INLINE ox_vector ox_splat(float x) {
    return x - (ox_vector){0};
}

OX_INLINE ox_vector ox_load(const float *from) {
    ox_vector x;
    memcpy(&x, from, sizeof x);
    return x;
}

OX_INLINE void ox_store(float *to, ox_vector x) {
    memcpy(to, &x, sizeof x);
}

/* At most `count` floats. The other lanes get the filler. */
OX_INLINE ox_vector ox_load_some(const float *from, ptrdiff_t count, float filler) {
    if (OX_LANES == 1 || count >= OX_LANES) return ox_load(from);
#if OX_LANES == 16
    return _mm512_mask_loadu_ps(ox_splat(filler), (__mmask16)((1u << count) - 1), from);
#else
    ox_parts x = {.vector = ox_splat(filler)};
    OX_UNROLLED for (int lane = 0; lane < OX_LANES - 1; lane++)
        if (lane < count) x.lanes[lane] = from[lane];
    return x.vector;
#endif
}

OX_INLINE void ox_store_some(float *to, ptrdiff_t count, ox_vector x) {
    if (OX_LANES == 1 || count >= OX_LANES) {
        ox_store(to, x);
        return;
    }
#if OX_LANES == 16
    _mm512_mask_storeu_ps(to, (__mmask16)((1u << count) - 1), x);
#else
    ox_parts parts = {.vector = x};
    OX_UNROLLED for (int lane = 0; lane < OX_LANES - 1; lane++)
        if (lane < count) to[lane] = parts.lanes[lane];
#endif
}

OX_INLINE ox_vector ox_gather(const float *from, ptrdiff_t step, ptrdiff_t count) {
    ox_parts x = {.lanes = {0}};
    for (int lane = 0; lane < OX_LANES && lane < count; lane++) x.lanes[lane] = from[lane * step];
    return x.vector;
}

OX_INLINE ox_vector ox_select(ox_bits mask, ox_vector yes, ox_vector no) {
    ox_parts a = {.vector = yes}, b = {.vector = no};
    return (ox_parts){.bits = (a.bits & mask) | (b.bits & ~mask)}.vector;
}

OX_INLINE ox_vector ox_if_less(ox_vector a, ox_vector b, ox_vector yes, ox_vector no) {
    return ox_select(OX_MASK(a < b), yes, no);
}

/* NaN wins. */
OX_INLINE ox_vector ox_larger(ox_vector a, ox_vector b) {
    return ox_select(OX_MASK(a > b) | OX_MASK(a != a), a, b);
}

/* NaN passes through, and `high` wins over `low`. */
OX_INLINE ox_vector ox_clamp(ox_vector x, float low, float high) {
    x = ox_if_less(x, ox_splat(low), ox_splat(low), x);
    return ox_if_less(ox_splat(high), x, ox_splat(high), x);
}

OX_INLINE ox_vector ox_abs(ox_vector x) {
    return (ox_parts){.bits = (ox_parts){.vector = x}.bits & 0x7fffffff}.vector;
}

OX_INLINE float ox_sum(ox_vector x) {
    ox_parts parts = {.vector = x};
    float sum = 0;
    for (int lane = 0; lane < OX_LANES; lane++) sum += parts.lanes[lane];
    return sum;
}
