"""Sampling, regions and blocks of images, and the rarer pools and convolutions."""

import struct
import zlib

import numpy as np

from cases.draw import generates, is_float
from cases.network import window
from cases.reference import by_reference


def float_type(d):
    dtype = d.dtype()
    return dtype if is_float(dtype) else np.dtype(np.float32)


@generates("GridSample")
def grid_sample(d):
    prefix, dtype = "bi" if d.opset < 20 else "", float_type(d)
    mode = d.maybe("mode", f"{prefix}linear", "nearest", f"{prefix}cubic")
    axes = 3 if d.opset >= 20 and mode != "cubic" and d.chance(0.3) else 2
    batch = d.size(empty=False)
    x = d.tensor([batch, d.size(empty=False), *(d.randint(2, 5) for _ in range(axes))], dtype)
    grid = d.tensor([batch, *d.shape(axes, axes, empty=False), axes], dtype)
    d.needs(11 if mode == "nearest" else 9)
    return d.case(
        d.operand(x),
        d.operand(grid),
        mode=mode,
        padding_mode=d.maybe("padding_mode", "zeros", "border", "reflection"),
        align_corners=d.maybe("align_corners", 1),
    )


@generates("AffineGrid")
def affine_grid(d):
    axes, batch = d.randint(2, 3), d.size(empty=False)
    theta = d.operand(d.tensor([batch, axes, axes + 1], d.dtype()))
    size = d.parameter([batch, 2, *(d.randint(2, 5) for _ in range(axes))], 11)
    return by_reference(d.case(theta, size, align_corners=d.maybe("align_corners", 1)), np.float64)


def boxes(d, count, dtype):
    """Some are smaller than a pixel, some reach outside, and some span whole pixels."""
    corners = d.numpy.uniform(-2, 7, (count, 2))
    extents = d.numpy.choice([0.3, 1, 4, 8], (count, 2)) * d.numpy.random((count, 2))
    found = np.concatenate([corners, corners + extents], 1)
    return (found.round() if d.chance(0.3) else found).astype(dtype)


@generates("RoiAlign")
def roi_align(d):
    dtype, batch, count = d.choice([np.float32, np.float64]), d.randint(1, 3), d.randint(1, 6)
    d.needs(10)
    case = d.case(
        d.tensor([batch, d.randint(1, 3), d.randint(4, 8), d.randint(4, 8)], dtype),
        d.operand(boxes(d, count, dtype)),
        d.operand(d.numpy.integers(0, batch, count)),
        mode=d.maybe("mode", "avg", "max"),
        output_height=d.maybe("output_height", 2, 3),
        output_width=d.maybe("output_width", 2, 4),
        sampling_ratio=d.maybe("sampling_ratio", 0, 1, 2),
        spatial_scale=d.maybe("spatial_scale", 0.5),
        coordinate_transformation_mode=d.maybe(
            "coordinate_transformation_mode", "half_pixel", "output_half_pixel"
        ),
    )
    # ONNX Runtime lacks opset 22, and the reference shifts the boxes even at opset 10.
    return by_reference(case, np.float64) if d.opset >= 22 else case


def bins_of(ends, count):
    start, end = np.trunc(ends + np.copysign(0.5, ends))
    edges = np.arange(count + 1, dtype=np.float32) * np.float32(max(end - start + 1, 1) / count)
    lows, highs = (
        np.maximum(start + at, 0).astype(int) for at in (np.floor(edges), np.ceil(edges))
    )
    return list(map(slice, lows, highs[1:]))


@generates("MaxRoiPool")
def max_roi_pool(d):
    dtype, batch, count = d.dtype(), d.randint(1, 3), d.randint(1, 6)
    x = d.tensor([batch, d.randint(1, 3), d.randint(4, 8), d.randint(4, 8)], dtype)
    images, corners = d.numpy.integers(0, batch, count), boxes(d, count, dtype)
    bins, scale = [d.randint(1, 3), d.randint(1, 4)], d.maybe("spatial_scale", 0.5)
    y = np.zeros([count, x.shape[1], *bins], dtype)
    for index, box in enumerate(corners.astype(np.float64) * (scale or 1)):
        rows, columns = bins_of(box[1::2], bins[0]), bins_of(box[::2], bins[1])
        for row, column in np.ndindex(*bins):
            if (part := x[images[index], :, rows[row], columns[column]]).size:
                y[index, :, row, column] = part.max((1, 2))
    regions = d.operand(np.column_stack([images.astype(dtype), corners]))
    return d.case(x, regions, pooled_shape=bins, spatial_scale=scale, expected=y)


@generates("NonMaxSuppression")
def non_max_suppression(d):
    batch, count = d.randint(1, 2), d.randint(1, 20)
    settings = [(d.choice([0, 2, 5, 2**40]), np.int64), (d.choice([0, 0.1, 0.25]), np.float32)]
    settings = [d.parameter([value], dtype=dtype) for value, dtype in [*settings, (0, np.float32)]]
    # The number of boxes depends on the data.
    d.has_computed_parameter = True
    return d.case(
        d.numpy.integers(0, 6, (batch, count, 4)).astype(np.float32),
        d.tensor([batch, d.randint(1, 3), count], np.float32).round(),
        *settings[: d.choice([0, 1, 2, 3, 3, 3])],
        center_point_box=d.maybe("center_point_box", 0, 1),
    )


def plain_window(d, axes):
    """The attributes, the kernel, the image and the number of windows along each axis."""
    kernel, strides, dilations = (d.numpy.integers(1, 4, axes) for _ in range(3))
    pads = d.numpy.integers(0, 2, (2, axes))
    reach = (kernel - 1) * dilations + 1
    image = reach + d.numpy.integers(0, 4, axes)
    lists = {"strides": strides, "dilations": dilations, "pads": pads.ravel()}
    attributes = {name: values.tolist() for name, values in lists.items()}
    return attributes, kernel, image, (image + pads.sum(0) - reach) // strides + 1


@generates("Col2Im")
def col2im(d):
    attributes, block, image, positions = plain_window(d, d.randint(2, 3))
    shape = [d.randint(1, 2), d.randint(1, 2) * block.prod(), positions.prod()]
    x = d.operand(d.tensor(shape, d.choice([np.float32, np.float32, np.float64])))
    blocks = np.asarray(x).reshape(len(x), -1, *block, *positions)
    before, after = np.reshape(attributes["pads"], (2, -1))
    y = np.zeros([*blocks.shape[:2], *(before + image + after)])
    for tap in np.ndindex(*block):
        starts = np.multiply(tap, attributes["dilations"])
        ends = starts + positions * attributes["strides"]
        y[..., *map(slice, starts, ends, attributes["strides"])] += blocks[:, :, *tap]
    expected = y[..., *map(slice, before, before + image)].astype(x.dtype)
    d.needs(9)
    return d.case(
        x, d.parameter(image, 11), d.parameter(block, 11), expected=expected, **attributes
    )


@generates("DeformConv")
def deform_conv(d):
    attributes, kernel, image, places = plain_window(d, 2)
    dtype, batch = d.choice([np.float32, np.float32, np.float64]), d.randint(1, 2)
    groups, offset_groups = d.randint(1, 2), d.randint(1, 3)
    filters, taps = groups * d.randint(1, 2), offset_groups * kernel.prod()
    d.needs(9)
    return d.case(
        d.tensor([batch, groups * offset_groups, *image], dtype),
        d.parameter(d.tensor([filters, offset_groups, *kernel], dtype) / 4, dtype=dtype),
        d.tensor([batch, 2 * taps, *places], dtype),
        d.operand(d.tensor([filters], dtype)) if d.chance() else None,
        d.tensor([batch, taps, *places], dtype) if d.chance() else None,
        group=groups,
        offset_group=offset_groups,
        kernel_shape=d.maybe("kernel_shape", kernel.tolist()),
        **attributes,
    )


@generates("LpPool")
def lp_pool(d):
    attributes, image = window(d)
    ceil = None if attributes["auto_pad"] == "VALID" else d.maybe("ceil_mode", 0, 1, 1)
    x = d.operand(d.tensor([d.size(empty=False), d.size(empty=False), *image], d.dtype()))
    p = None if d.opset == 1 else d.maybe("p", 1, 2, 3)
    return d.case(x, p=p, ceil_mode=ceil, **attributes)


@generates("GlobalLpPool")
def global_lp_pool(d):
    x, p = d.data(3, 5, empty=False), d.maybe("p", *([1.0, 3.0] if d.opset == 1 else [1, 2, 3]))
    powers = np.abs(x.astype(np.float64)) ** (p or 2)
    norms = powers.sum(tuple(range(2, x.ndim)), keepdims=True) ** (1 / (p or 2))
    return d.case(x, p=p, expected=norms.astype(x.dtype))


@generates("MaxUnpool")
def max_unpool(d):
    x = d.data(3, 5, empty=False)
    kernel, strides = (d.numpy.integers(2, 4, x.ndim - 2) for _ in range(2))
    pads = d.numpy.integers(0, 2, x.ndim - 2) * d.randint(0, 1)
    shape = [*x.shape[:2], *((np.array(x.shape[2:]) - 1) * strides + kernel - pads)]
    given = d.parameter(shape := [*shape[:-1], shape[-1] + 1]) if d.chance(0.4) else None
    indices = d.numpy.choice(np.prod(shape), x.shape, replace=False)
    expected = np.zeros(shape, x.dtype)
    expected.flat[indices] = x
    attributes = {"kernel_shape": kernel.tolist(), "strides": strides.tolist()}
    pads = [*pads.tolist(), *[0] * len(pads)]
    return d.case(x, d.operand(indices), given, pads=pads, expected=expected, **attributes)


def as_png(pixels):
    def chunk(kind, body):
        return struct.pack(f">I4s{len(body)}sI", len(body), kind, body, zlib.crc32(kind + body))

    height, width, depth = pixels.shape
    header = struct.pack(">IIBB3x", width, height, 8, {1: 0, 3: 2, 4: 6}[depth])
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    )


@generates("ImageDecoder")
def image_decoder(d):
    """ONNX's own tests have the other formats."""
    shape = height, width, depth = d.randint(1, 5), d.randint(1, 5), d.choice([1, 3, 4])
    pixels = d.numpy.integers(0, 256, shape, np.uint8)
    portable = f"P{5 if depth == 1 else 6} {width} {height} 255\n".encode() + pixels.tobytes()
    stream = portable if depth < 4 and d.chance() else as_png(pixels)
    rgb = pixels[..., [0, 0, 0] if depth == 1 else [0, 1, 2]]
    if d.chance(0.3):
        stream, rgb = d.choice([stream[:11], b"no image", b"\xff\xd8\xff"]), rgb[:0, :0]
    grey = (rgb @ [[0.299], [0.587], [0.114]]).round().astype(np.uint8)
    order = d.maybe("pixel_format", "RGB", "BGR", "Grayscale")
    # The size depends on the data.
    d.has_computed_parameter = True
    expected = {"BGR": rgb[..., ::-1], "Grayscale": grey}.get(order, rgb)
    return d.case(np.frombuffer(stream, np.uint8), pixel_format=order, expected=expected)
