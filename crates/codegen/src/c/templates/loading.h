
/* The size of model.weights. */
#define @_WEIGHTS_BYTES {weights_bytes}

/* Weights that have been checked. */
typedef struct {
    const unsigned char *bytes;
} $_weights;

/* Checks that the bytes are the model.weights that was written with this code, and are whole.
 * They are not copied, so they must stay in place for every run. */
$_status $_load($_weights *weights, const void *bytes, size_t size);
