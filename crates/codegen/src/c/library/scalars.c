/* Calls of OX_APART functions stay calls, since the arena holds tensors of several types in turn. */
#ifdef __GNUC__
#define OX_APART __attribute__((noinline))
#define OX_INLINE static inline __attribute__((always_inline, unused))
#else
#define OX_APART
#define OX_INLINE static inline
#endif

OX_INLINE ptrdiff_t ox_least(ptrdiff_t a, ptrdiff_t b) {
    return a < b ? a : b;
}

OX_INLINE bool ox_is_within(ptrdiff_t index, ptrdiff_t size) {
    return (size_t)index < (size_t)size;
}

/* An index from the front, for one that may count from the back. It is -1 if it is out of range. */
OX_INLINE ptrdiff_t ox_position(int64_t index, int64_t size) {
    return index < -size || index >= size ? -1 : (ptrdiff_t)(index < 0 ? index + size : index);
}

OX_INLINE ptrdiff_t ox_edge(ptrdiff_t index, ptrdiff_t size) {
    return index < 0 ? 0 : index >= size ? size - 1 : index;
}

OX_INLINE ptrdiff_t ox_wrap(ptrdiff_t index, ptrdiff_t size) {
    return ox_is_within(index, size) ? index : (index % size + size) % size;
}

OX_INLINE ptrdiff_t ox_reflect(ptrdiff_t index, ptrdiff_t size) {
    if (size == 1) return 0;
    index = ox_wrap(index, 2 * size - 2);
    return index < size ? index : 2 * size - 2 - index;
}

OX_INLINE ptrdiff_t ox_taps_within(ptrdiff_t first, ptrdiff_t taps, ptrdiff_t step, ptrdiff_t size) {
    ptrdiff_t count = 0;
    for (ptrdiff_t tap = 0; tap < taps; tap++) count += ox_is_within(first + tap * step, size);
    return count;
}

/* Saturates, and gives 0 for NaN. */
OX_INLINE int64_t ox_to_integer(double x, int64_t lowest, int64_t highest) {
    return isnan(x) ? 0 : x <= (double)lowest ? lowest : x >= (double)highest ? highest : (int64_t)x;
}

OX_INLINE uint64_t ox_to_unsigned(double x) {
    return x >= (double)UINT64_MAX ? UINT64_MAX : x > 0 ? (uint64_t)x : 0;
}

/* A float of 16 bits, of which `digits` are its mantissa. */
static double ox_from_half(uint16_t bits, int digits) {
    int bias = (1 << (14 - digits)) - 1;
    int exponent = (bits & 0x7fff) >> digits, mantissa = bits & ((1 << digits) - 1);
    double size = exponent > 2 * bias ? (mantissa ? (double)NAN : (double)INFINITY)
                  : exponent ? ldexp(mantissa + (1 << digits), exponent - bias - digits)
                             : ldexp(mantissa, 1 - bias - digits);
    return bits >> 15 ? -size : size;
}

/* The nearest float of 16 bits, of which `digits` are its mantissa. Ties go to even. */
static uint16_t ox_to_half(double x, int digits) {
    int bias = (1 << (14 - digits)) - 1;
    long sign = signbit(x) ? 0x8000 : 0, infinity = (2L * bias + 1) << digits;
    if (isnan(x)) return (uint16_t)(sign | infinity | 1L << (digits - 1));
    if (fabs(x) >= ldexp(2, bias)) return (uint16_t)(sign | infinity);
    int exponent = fabs(x) < ldexp(1, 1 - bias) ? 1 - bias : ilogb(x);
    long steps = lrint(ldexp(fabs(x), digits - exponent));
    return (uint16_t)(sign | (((long)(exponent + bias - 1) << digits) + steps));
}

/* The remainder with the sign of the divisor. */
OX_INLINE double ox_floored_remainder(double a, double b) {
    double rest = fmod(a, b);
    return rest == 0 ? copysign(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

/* The remainder with the sign of the divisor. */
OX_INLINE int64_t ox_modulo(int64_t a, int64_t b) {
    int64_t rest = b == -1 ? 0 : a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

OX_INLINE uint64_t ox_power(uint64_t base, uint64_t exponent) {
    uint64_t power = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1) power *= base;
    return power;
}

OX_INLINE uint64_t ox_shift_left(uint64_t x, uint64_t by) {
    return by < 64 ? x << by : 0;
}

OX_INLINE uint64_t ox_shift_right(uint64_t x, uint64_t by) {
    return by < 64 ? x >> by : 0;
}

OX_INLINE uint64_t ox_shift_signed(int64_t x, uint64_t by) {
    return x < 0 ? ~ox_shift_right(~(uint64_t)x, by) : ox_shift_right((uint64_t)x, by);
}

/* log(exp(a) + exp(b)), without overflow. */
OX_INLINE double ox_log_add_exp(double a, double b) {
    return a == b ? a + log(2) : (a > b ? a : b) + log1p(exp(-fabs(a - b)));
}
