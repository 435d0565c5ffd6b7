/* The right operand of a product is stored in panels of so many columns, each row after row. */
#define OX_PANEL 16

static OX_APART void ox_pack(const float *x, ptrdiff_t rows, ptrdiff_t row_step, ptrdiff_t columns,
                             ptrdiff_t column_step, float *y) {
    for (ptrdiff_t first = 0; first < columns; first += OX_PANEL) {
        ptrdiff_t count = ox_least(columns - first, OX_PANEL);
        for (ptrdiff_t row = 0; row < rows; row++, y += OX_PANEL) {
            const float *from = x + row * row_step + first * column_step;
            if (count == OX_PANEL && column_step == 1) {
                memcpy(y, from, OX_PANEL * sizeof *y);
            } else {
                memset(y, 0, OX_PANEL * sizeof *y);
                for (ptrdiff_t c = 0; c < count; c++) y[c] = from[c * column_step];
            }
        }
    }
}

/* A product or a convolution. A row of the left operand is a window: `depth` floats at each tap. */
typedef struct {
    ptrdiff_t rows[3], row_steps[3]; /* images, lines and pixels */
    ptrdiff_t taps[2], tap_steps[2];
    ptrdiff_t depth, columns, out_step;
    bool clamps;
    float low, high;
} ox_layout;

/* Adds the residual, clamps, and stores at most `count` floats at y[at]. */
OX_INLINE void ox_finish(const ox_layout *layout, ox_vector sum, const float *residual, float *y, ptrdiff_t at,
                         ptrdiff_t count) {
    if (residual) sum += ox_load_some(residual + at, count, 0);
    ox_store_some(y + at, count, layout->clamps ? ox_clamp(sum, layout->low, layout->high) : sum);
}

/* The sums of `rows` by `vectors` stay in registers. Only `wanted` of the rows are stored. */
OX_INLINE void ox_tile(const int rows, const int vectors, const ox_layout *shared, const float *const *windows,
                       ptrdiff_t wanted, ptrdiff_t row, ptrdiff_t column, const float *w, const float *bias,
                       const float *residual, float *y) {
    const ox_layout layout = *shared;
    ptrdiff_t panel = layout.taps[0] * layout.taps[1] * layout.depth * OX_PANEL, at = 0;
    const float *weights[8];
    ox_vector sums[24];
    OX_UNROLLED for (int v = 0; v < vectors; v++) {
        ptrdiff_t c = column + v * OX_LANES;
        weights[v] = w + c / OX_PANEL * panel + c % OX_PANEL;
        ox_vector start = bias ? ox_load_some(bias + c, layout.columns - c, 0) : ox_splat(0);
        OX_UNROLLED for (int r = 0; r < rows; r++) sums[r * vectors + v] = start;
    }
    for (ptrdiff_t down = 0; down < layout.taps[0]; down++) {
        for (ptrdiff_t across = 0; across < layout.taps[1]; across++) {
            ptrdiff_t k = down * layout.tap_steps[0] + across * layout.tap_steps[1], end = k + layout.depth;
            do {
                OX_UNROLLED for (int r = 0; r < rows; r++) {
                    ox_vector x = ox_splat(windows[r][k]);
                    OX_UNROLLED for (int v = 0; v < vectors; v++)
                        sums[r * vectors + v] += x * ox_load(weights[v] + at);
                }
                at += OX_PANEL;
            } while (++k < end);
        }
    }
    OX_UNROLLED for (int r = 0; r < rows; r++) {
        OX_UNROLLED for (int v = 0; v < vectors; v++) {
            ptrdiff_t c = column + v * OX_LANES;
            if (r < wanted)
                ox_finish(&layout, sums[r * vectors + v], residual, y, (row + r) * layout.out_step + c,
                          layout.columns - c);
        }
    }
}

/* y = clamp(x w + bias + residual), for the first `rows` rows. A block of rows stays in the cache for all columns. */
static OX_APART void ox_product(const ox_layout *layout, ptrdiff_t rows, const float *x, const float *w,
                                const float *bias, const float *residual, float *y) {
    enum { TILE = 6, BLOCK = 24 * TILE };
    const float *windows[BLOCK];
    ptrdiff_t image = 0, line = 0, pixel = 0, columns = layout->columns;
    for (ptrdiff_t first = 0; first < rows; first += BLOCK) {
        ptrdiff_t count = ox_least(rows - first, BLOCK), c = 0;
        for (ptrdiff_t r = 0; r < count; r++) {
            windows[r] = x + (image * layout->row_steps[0] + line * layout->row_steps[1] + pixel * layout->row_steps[2]);
            if (++pixel == layout->rows[2]) pixel = 0, line++;
            if (line == layout->rows[1]) line = 0, image++;
        }
        for (ptrdiff_t r = count; r % TILE; r++) windows[r] = windows[0];
        for (; count <= 2 && columns - c > 7 * OX_LANES; c += 8 * OX_LANES)
            for (ptrdiff_t r = 0; r < count; r++)
                ox_tile(1, 8, layout, windows + r, 1, first + r, c, w, bias, residual, y);
        /* AVX-512 has 32 registers. */
        for (; OX_LANES == 16 && columns - c > 3 * OX_LANES; c += 4 * OX_LANES)
            for (ptrdiff_t r = 0; r < count; r += TILE)
                ox_tile(TILE, 4, layout, windows + r, count - r, first + r, c, w, bias, residual, y);
        for (; columns - c > OX_LANES; c += 2 * OX_LANES)
            for (ptrdiff_t r = 0; r < count; r += TILE)
                ox_tile(TILE, 2, layout, windows + r, count - r, first + r, c, w, bias, residual, y);
        for (ptrdiff_t r = 0; c < columns && r < count; r += TILE)
            ox_tile(TILE, 1, layout, windows + r, count - r, first + r, c, w, bias, residual, y);
    }
}

/* One vector of channels, for `pixels` neighbours in a line. */
OX_INLINE void ox_depthwise_tile(const int pixels, const ox_layout *layout, const float *x, const float *w,
                                 ox_vector start, const float *residual, float *y, ptrdiff_t at, ptrdiff_t count) {
    ox_vector sums[7];
    OX_UNROLLED for (int p = 0; p < pixels; p++) sums[p] = start;
    for (ptrdiff_t down = 0; down < layout->taps[0]; down++) {
        for (ptrdiff_t across = 0; across < layout->taps[1]; across++) {
            const float *tap = x + (down * layout->tap_steps[0] + across * layout->tap_steps[1]);
            ox_vector weight = ox_load(w + (down * layout->taps[1] + across) * OX_PANEL);
            OX_UNROLLED for (int p = 0; p < pixels; p++)
                sums[p] += ox_load_some(tap + p * layout->row_steps[2], count, 0) * weight;
        }
    }
    OX_UNROLLED for (int p = 0; p < pixels; p++)
        ox_finish(layout, sums[p], residual, y, at + p * layout->out_step, count);
}

/* A convolution in which each channel has a filter of its own. */
static OX_APART void ox_depthwise(const ox_layout *shared, const float *x, const float *w, const float *bias,
                                  const float *residual, float *y) {
    const ox_layout layout = *shared;
    ptrdiff_t width = layout.rows[2], panel = layout.taps[0] * layout.taps[1] * OX_PANEL;
    for (ptrdiff_t line = 0; line < layout.rows[0] * layout.rows[1]; line++) {
        ptrdiff_t start = line / layout.rows[1] * layout.row_steps[0] + line % layout.rows[1] * layout.row_steps[1];
        for (ptrdiff_t pixel = 0, tile; pixel < width; pixel += tile) {
            tile = width - pixel >= 7 ? 7 : 1;
            for (ptrdiff_t c = 0; c < layout.columns; c += OX_LANES) {
                const float *from = x + (start + pixel * layout.row_steps[2] + c);
                const float *weights = w + c / OX_PANEL * panel + c % OX_PANEL;
                ptrdiff_t at = (line * width + pixel) * layout.out_step + c, count = layout.columns - c;
                ox_vector first = bias ? ox_load_some(bias + c, count, 0) : ox_splat(0);
                if (tile == 1) ox_depthwise_tile(1, &layout, from, weights, first, residual, y, at, count);
                else if (count < OX_LANES) ox_depthwise_tile(7, &layout, from, weights, first, residual, y, at, count);
                else ox_depthwise_tile(7, &layout, from, weights, first, residual, y, at, OX_LANES);
            }
        }
    }
}
