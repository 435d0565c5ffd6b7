/* Adding this rounds to an integer, and leaves that plus the exponent's bias in the lowest bits. */
#define OX_ROUNDER 12583039.0f
#if FLT_EVAL_METHOD == 1 || FLT_EVAL_METHOD == 2
#error "This code needs float arithmetic in single precision. On x86, build with -msse2 -mfpmath=sse."
#endif

/* 2^n, for n + OX_ROUNDER. */
OX_INLINE ox_vector ox_power_of_two(ox_vector rounded) {
    return (ox_parts){.bits = (ox_parts){.vector = rounded}.bits << 23}.vector;
}

/* The highest power comes first. All are minimax fits. */
OX_INLINE ox_vector ox_polynomial(ox_vector x, const float *coefficients, int count) {
    ox_vector sum = ox_splat(coefficients[0]);
    OX_UNROLLED for (int k = 1; k < count; k++) sum = sum * x + coefficients[k];
    return sum;
}

/* exp(x) / 2^n, for the n nearest to x / ln 2. */
OX_INLINE ox_vector ox_exp_mantissa(ox_vector x, ox_vector n) {
    static const float fit[] = {1.395063e-3f, 8.36897e-3f, 4.1666202e-2f, 1.6666518e-1f, 0.5f, 1, 1};
    ox_vector rest = x - n * 0.693359375f;
    return ox_polynomial(rest + n * 2.12194440e-4f, fit, 7);
}

OX_INLINE ox_vector ox_exp(ox_vector x) {
    x = ox_clamp(x, -105, 89);
    ox_vector rounded = x * 1.44269504f + OX_ROUNDER, n = rounded - OX_ROUNDER;
    /* Two factors, since 2^n alone may be out of range when the result is not. */
    ox_vector first = n * 0.5f + OX_ROUNDER, second = rounded - (first - OX_ROUNDER);
    return ox_exp_mantissa(x, n) * ox_power_of_two(first) * ox_power_of_two(second);
}

/* Gives 0 below about 1e-38, since subnormal numbers are slow. */
OX_INLINE ox_vector ox_exp_non_positive(ox_vector x) {
    ox_vector lowest = ox_splat(-87.3f), kept = ox_if_less(x, lowest, ox_splat(0), x);
    ox_vector rounded = kept * 1.44269504f + OX_ROUNDER;
    ox_vector power = ox_exp_mantissa(kept, rounded - OX_ROUNDER) * ox_power_of_two(rounded);
    return ox_if_less(x, lowest, ox_splat(0), power);
}

OX_INLINE ox_vector ox_sigmoid(ox_vector x) {
    ox_vector e = ox_exp_non_positive(-ox_abs(x));
    return ox_if_less(x, ox_splat(0), e, ox_splat(1)) / (1.0f + e);
}

/* An odd function: `near_zero` within the limit, and elsewhere `size` with the sign of x. */
OX_INLINE ox_vector ox_odd(ox_vector x, float limit, ox_vector near_zero, ox_vector size) {
    return ox_if_less(ox_abs(x), ox_splat(limit), near_zero, ox_if_less(x, ox_splat(0), -size, size));
}

OX_INLINE ox_vector ox_tanh(ox_vector x) {
    static const float fit[] = {-6.282473e-3f, 2.1077758e-2f, -5.385386e-2f, 1.3332602e-1f, -3.333332e-1f, 1};
    ox_vector e = ox_exp_non_positive(ox_abs(x) * -2.0f);
    return ox_odd(x, 0.55f, x * ox_polynomial(x * x, fit, 6), (1.0f - e) / (1.0f + e));
}

/* The chance that a standard normal variable exceeds x >= 0. */
OX_INLINE ox_vector ox_normal_tail(ox_vector x) {
    static const float log_fit[] = {-1.7335306e-6f, 2.6727063e-5f, -1.2871891e-4f, -2.6917836e-4f, 7.227514e-3f,
                                    -5.2603964e-2f, -4.5917413e-1f, -1.1511093f, -9.9999994e-1f};
    static const float power_fit[] = {1.54763e-4f, 1.340027e-3f, 9.618004e-3f, 5.550328e-2f, 2.402265e-1f,
                                      6.931472e-1f, 1};
    ox_vector limit = ox_splat(6), exponent = ox_polynomial(ox_if_less(limit, x, limit, x), log_fit, 9);
    ox_vector rounded = exponent + OX_ROUNDER;
    ox_vector mantissa = ox_polynomial(exponent - (rounded - OX_ROUNDER), power_fit, 7);
    return ox_if_less(limit, x, ox_splat(0), mantissa * ox_power_of_two(rounded));
}

OX_INLINE ox_vector ox_erf(ox_vector x) {
    static const float fit[] = {-6.761097e-4f, 5.1159817e-3f, -2.6835434e-2f, 1.1283393e-1f, -3.761262e-1f,
                                1.2837917e-1f};
    ox_vector tail = ox_normal_tail(ox_abs(x) * 1.41421356f);
    return ox_odd(x, 0.75f, ox_polynomial(x * x, fit, 6) * x + x, 1.0f - 2.0f * tail);
}

OX_INLINE ox_vector ox_gelu(ox_vector x) {
    ox_vector tail = ox_normal_tail(ox_abs(x));
    return x * ox_if_less(x, ox_splat(0), tail, 1.0f - tail);
}

OX_INLINE ox_vector ox_gelu_tanh(ox_vector x) {
    return x * ox_sigmoid(x * (x * x * 0.0713548163f + 1.59576912f));
}

/* The nearest multiple of the step, from `low` to `high` times it. Ties go to even, and NaN gives the least. */
OX_INLINE ox_vector ox_quantize(ox_vector x, float step, float low, float high) {
    ox_vector count = x / step;
    count = ox_if_less(ox_splat(low), count, count, ox_splat(low));
    count = ox_if_less(count, ox_splat(high), count, ox_splat(high)) + (OX_ROUNDER + 1);
    return (count - (OX_ROUNDER + 1)) * step;
}
