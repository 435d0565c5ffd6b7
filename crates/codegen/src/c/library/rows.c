/* Long sums are taken in parts of so many terms, which keeps their rounding errors small. */
#define OX_PART (256 * OX_LANES)

/* The softmax of x * scale + mask. y may be x. */
static OX_APART void ox_softmax(const float *x, ptrdiff_t count, float scale, const float *mask, bool zeroes_nan,
                                float *y) {
    ox_parts top = {.vector = ox_splat(-INFINITY)};
    for (ptrdiff_t c = 0; c < count; c += OX_LANES) {
        ox_vector v = ox_load_some(x + c, count - c, 0) * scale;
        ox_store_some(y + c, count - c, mask ? v + ox_load_some(mask + c, count - c, 0) : v);
        v = ox_load_some(y + c, count - c, -INFINITY);
        top.vector = ox_if_less(top.vector, v, v, top.vector);
    }
    float largest = -INFINITY, sum = 0;
    for (int lane = 0; lane < OX_LANES; lane++) largest = top.lanes[lane] > largest ? top.lanes[lane] : largest;
    for (ptrdiff_t first = 0; first < count; first += OX_PART) {
        ox_vector part = ox_splat(0);
        for (ptrdiff_t c = first; c < ox_least(first + OX_PART, count); c += OX_LANES) {
            ox_vector v = ox_exp_non_positive(ox_load_some(y + c, count - c, -INFINITY) - largest);
            ox_store_some(y + c, count - c, v);
            part += v;
        }
        sum += ox_sum(part);
    }
    float factor = 1 / sum;
    for (ptrdiff_t c = 0; c < count; c += OX_LANES)
        ox_store_some(y + c, count - c, ox_load_some(y + c, count - c, 0) * factor);
    if (zeroes_nan && isnan(sum)) memset(y, 0, (size_t)count * sizeof *y);
}

/* The mean of the differences from a centre, or of their squares. */
OX_INLINE float ox_moment(const float *x, ptrdiff_t count, float centre, bool squares) {
    float sum = 0;
    for (ptrdiff_t first = 0; first < count; first += OX_PART) {
        ox_vector part = ox_splat(0);
        for (ptrdiff_t c = first; c < ox_least(first + OX_PART, count); c += OX_LANES) {
            ox_vector v = ox_load_some(x + c, count - c, centre) - centre;
            part += squares ? v * v : v;
        }
        sum += ox_sum(part);
    }
    return sum / (float)count;
}

static OX_APART void ox_layer_norm(const float *x, ptrdiff_t count, float epsilon, const float *scale,
                                   const float *bias, float *y) {
    float mean = ox_moment(x, count, 0, false);
    mean += ox_moment(x, count, mean, false);
    float factor = 1 / sqrtf(ox_moment(x, count, mean, true) + epsilon);
    for (ptrdiff_t c = 0; c < count; c += OX_LANES) {
        ox_vector v = (ox_load_some(x + c, count - c, 0) - mean) * factor;
        if (scale) v *= ox_load_some(scale + c, count - c, 0);
        if (bias) v += ox_load_some(bias + c, count - c, 0);
        ox_store_some(y + c, count - c, v);
    }
}
