"""Resize and Upsample."""

import numpy as np

from cases.draw import generates, is_float, weight

COORDINATES = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]


def image(d, blends):
    """ONNX Runtime blends only floats, and only along the last two axes."""
    dtype = d.dtype(strings=False)
    if (blends and not is_float(dtype)) or dtype.itemsize == 8:
        dtype = np.float32
    leading = [d.size(empty=False) for _ in range(d.choice([0, 2, 2] if blends else [0, 1, 2]))]
    return d.tensor([*leading, d.randint(3, 8), d.randint(3, 8)], dtype)


def scale_pair(d, only_enlarges=False):
    """The first always changes the size, or else ONNX Runtime would copy the input."""
    shrinking = [] if only_enlarges else [0.5, 0.75, 0.6]
    return [d.choice([2, 3, 1.5, 1.7, *shrinking]), d.choice([1, 2, 2.5, 1.1, *shrinking])]


def upsampled(x, scales, linear):
    y = x.astype(np.float64) if linear else x
    for axis, scale in enumerate(scales):
        at = np.arange(int(x.shape[axis] * scale), dtype=np.float32) / np.float32(scale)
        below = np.take(y, at.astype(int), axis)
        above = np.take(y, at.astype(int) + 1, axis, mode="clip")
        share = (at % 1).reshape(-1, *[1] * (x.ndim - 1 - axis))
        y = below + (above - below) * share if linear else below
    return y.astype(x.dtype)


@generates("Upsample")
def upsample(d):
    linear = d.chance()
    x, (height, width) = image(d, linear), scale_pair(d, only_enlarges=True)
    if d.opset == 1:
        x = x.reshape(-1, 1, *x.shape[-2:])
    scales = [1.0] * (x.ndim - 2) + [float(height), float(width)]
    mode = ("bilinear" if d.opset == 1 else "linear") if linear else d.maybe("mode", "nearest")
    common = {"mode": mode, "expected": upsampled(x, scales, linear)}
    if d.opset == 1:
        return d.case(x, height_scale=scales[2], width_scale=scales[3], **common)
    if d.opset < 9:
        return d.case(x, scales=scales, **common)
    return d.case(x, d.parameter(scales, 9, np.float32), **common)


@generates("Resize")
def resize(d):
    mode = d.maybe("mode", "nearest", "linear", "linear", *["cubic"] * (d.opset > 10))
    blends = mode in ("linear", "cubic")
    x, scales = image(d, blends), scale_pair(d)
    kept = x.ndim - 2
    if d.opset == 10:
        d.needs(10)
        return d.case(x, d.parameter([1] * kept + scales, 11, np.float32), mode=mode)

    d.needs(11)
    known = COORDINATES + ["tf_crop_and_resize"] + ["half_pixel_symmetric"] * 2 * (d.opset >= 19)
    known += ["tf_half_pixel_for_nn"] * 3 * (d.opset == 11 and not blends)
    coordinates = d.maybe("coordinate_transformation_mode", *known)
    axes = d.maybe("axes", [kept, kept + 1], [kept + 1, kept])
    listed = axes or range(x.ndim)
    empty = weight([], np.float32) if d.opset < 13 else None
    region, aspect = empty, None
    if coordinates == "tf_crop_and_resize":
        # ONNX Runtime does not crop an axis that keeps its size.
        scales = [scale if scale not in (1, 1.1) else 2 for scale in scales]
        starts = [0 if axis < kept else d.uniform(-0.2, 0.4) for axis in listed]
        ends = [1 if axis < kept else d.uniform(0.6, 1.2) for axis in listed]
        region = d.parameter(starts + ends, 11, np.float32)

    scales = [([1] * kept + scales)[axis] for axis in listed]
    if d.chance():
        lists = [d.parameter(scales, 11, np.float32)]
    else:
        sizes = [int(x.shape[axis] * scale) for axis, scale in zip(listed, scales, strict=True)]
        lists = [empty, d.parameter(sizes, 11)]
        if axes and region is None:
            aspect = d.maybe("keep_aspect_ratio_policy", "not_larger", "not_smaller")
    roundings = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
    return d.case(
        x,
        region,
        *lists,
        mode=mode,
        axes=axes,
        coordinate_transformation_mode=coordinates,
        nearest_mode=d.maybe("nearest_mode", *roundings),
        cubic_coeff_a=d.maybe("cubic_coeff_a", -0.5),
        antialias=d.maybe("antialias", 1) if blends else None,
        exclude_outside=d.maybe("exclude_outside", 1) if mode == "cubic" else None,
        extrapolation_value=d.maybe("extrapolation_value", 1.0),
        keep_aspect_ratio_policy=aspect,
    )
