/* Compiled by onnxsmith {version}. model.h describes the entry points. */

#ifdef __FAST_MATH__
#error "This code relies on IEEE 754 arithmetic. Build it without -ffast-math and -Ofast."
#endif
{contraction}
#include "model.h"

#include <float.h>
#include <math.h>
#include <string.h>

{library}{functions}{constants}const char *$_explain($_status status) {
    switch (status) {
    case @_OK: return "no error";
    case @_BAD_INDEX: return "an index or a length is out of range";
    case @_DIVISION_BY_ZERO: return "an integer is divided by zero";
    case @_MISALIGNED: return "the arena or the weights do not start at a multiple of 8";
    case @_NOT_WEIGHTS: return "these are not weights from onnxsmith";
    case @_WRONG_VERSION: return "the weights are in another version of the format, or another byte order";
    case @_WRONG_MODEL: return "the weights were written with other code";
    case @_DAMAGED: return "the weights are damaged or cut short";
    }
    return "unknown status";
}
{loading}
{signature} {
{body}    return @_OK;
}
