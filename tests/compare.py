"""When two tensors count as the same result."""

import numpy as np

# Relative, and absolute too, since the tests' numbers are of the order of 1.
TOLERANCES = {"float64": 1e-9, "float32": 2e-5, "float16": 4e-3, "bfloat16": 3e-2}


def difference(actual, expected, rtol=None, atol=None):
    """How the two differ, or None."""
    if isinstance(expected, list):
        if len(actual) != len(expected):
            return f"{len(actual)} items instead of {len(expected)}"
        found = (difference(a, b, rtol, atol) for a, b in zip(actual, expected, strict=True))
        return next(filter(None, found), None)
    if expected is None or actual is None:
        return None if actual is expected else f"{actual} instead of {expected}"
    actual, expected = np.asarray(actual), np.asarray(expected)
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype}{actual.shape} instead of {expected.dtype}{expected.shape}"
    if expected.dtype.name in TOLERANCES:
        rtol = rtol or TOLERANCES[expected.dtype.name]
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        wrong = ~np.isclose(actual, expected, rtol, atol or rtol, equal_nan=True)
    else:
        # NaN is unequal to itself, in the narrow floats too.
        wrong = (actual != expected) & ((actual == actual) | (expected == expected))

    return f"{actual[wrong][:4]} instead of {expected[wrong][:4]}" if wrong.any() else None


def assert_none(failures):
    """Fails with the first few of the failures that are not None."""
    failures = [failure for failure in failures if failure]
    if failures:
        raise AssertionError("\n".join([f"{len(failures)} failures:", *failures[:25]]))
