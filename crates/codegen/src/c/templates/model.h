/* Compiled by onnxsmith {version}. The code needs C11 and libm, and uses neither the heap nor mutable globals. */

#ifndef @_MODEL_H
#define @_MODEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The memory that a run needs from its caller. */
#define @_ARENA_BYTES {arena_bytes}

/* The arena and the weights must start at a multiple of 8. At a multiple of this, runs are fastest. */
#define @_ALIGNMENT 64

/* The number of elements in each input and output. */
{counts}
typedef enum {
    @_OK = 0,
    @_BAD_INDEX = 1,
    @_DIVISION_BY_ZERO = 2,
    @_MISALIGNED = 3,
    @_NOT_WEIGHTS = 4,
    @_WRONG_VERSION = 5,
    @_WRONG_MODEL = 6,
    @_DAMAGED = 7
} $_status;

/* What a status means, in words. */
const char *$_explain($_status status);
{loading}
/* Runs the model. After a status other than @_OK, the outputs are undefined.
 *
 * Tensors are row-major, and none may overlap an output or the arena. The arena has @_ARENA_BYTES,
 * and need not be cleared or kept. Several runs may go on at once, each with an arena of its own.
 *
{ports} */
{signature};

#ifdef __cplusplus
}
#endif

#endif
