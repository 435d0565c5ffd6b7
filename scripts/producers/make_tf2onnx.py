"""Converts Keras models, TensorFlow's control flow and TFLite files with tf2onnx."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tf2onnx
from keras import layers
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from .case import UNQUANTISED, Array, Arrays, make, save

Function = Callable[[Any], Any]
# A function of one tensor, and an input for it.
Source = tuple[Function, Array]


def noise(*shape: int) -> Array:
    return np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)


def settled(model: Any, images: Array) -> Source:
    """With the initial statistics the signal dies out, and any result would agree."""
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
        # tf2onnx would make inputs of the tensors that this layer holds.
        if isinstance(layer, layers.Normalization):
            layer.mean, layer.variance = np.asarray(layer.mean), np.asarray(layer.variance)
    model(images, training=True)
    return partial(model, training=False), images[:2]


def application(name: str, scale: float, **options: Any) -> Source:
    options |= {"weights": None, "classes": 10, "classifier_activation": None}
    model = getattr(keras.applications, name)(input_shape=(64, 64, 3), **options)
    return settled(model, scale * np.abs(noise(16, 64, 64, 3)))


def small_network() -> Source:
    image = keras.Input((32, 32, 3))
    x = layers.Conv2D(8, 3, strides=2, padding="same")(image)
    x = layers.ReLU(6)(layers.BatchNormalization()(x))
    x = x + layers.SeparableConv2D(8, 3, padding="same", activation="relu")(x)
    y = layers.Conv2DTranspose(4, 3, strides=2, padding="same")(layers.MaxPooling2D()(x))
    z = layers.UpSampling2D(interpolation="bilinear")(layers.AveragePooling2D(2)(x))
    x = layers.Dense(10)(layers.GlobalAveragePooling2D()(layers.Concatenate()([y, z])))
    return settled(keras.Model(image, x), noise(16, 32, 32, 3))


def text(middle: Callable[[], Any], is_masked: bool = False) -> Source:
    tokens = keras.Input((12,), dtype="int32")
    x = middle()(layers.Embedding(50, 16, mask_zero=is_masked)(tokens))
    sample = np.random.default_rng(0).integers(1, 50, (3, 12), np.int32)
    sample[1, 7:] = 0
    return keras.Model(tokens, layers.Dense(4)(x)), sample


def attention(x: Any) -> Any:
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 8)(x, x, use_causal_mask=True))
    # With the exact GELU the file has an Erfc, so ONNX Runtime could not judge it.
    return keras.ops.gelu(layers.Dense(16)(x), approximate=True)


def branch(x: Any) -> Any:
    return tf.cond(tf.reduce_sum(x) > 0, lambda: tf.tanh(x) * 2, lambda: x[:, ::-1] - 1)


def loop(x: Any) -> Any:
    """The data decides the number of passes and the branch in each."""
    return tf.while_loop(
        lambda i, y: (i < 9) & (tf.reduce_max(tf.abs(y)) < 6),
        lambda i, y: (i + 1, branch(y) + y),
        (0, x),
    )


def mapped(x: Any) -> Any:
    return tf.map_fn(tf.nn.softmax, x)


def detection(x: Any) -> Any:
    boxes = tf.concat([x[:, :2], x[:, :2] + tf.abs(x[:, 2:4]) + 0.5], 1)
    kept = tf.image.non_max_suppression(boxes, x[:, 4], 5, 0.3)
    best = tf.math.top_k(x, 2)
    picked = tf.gather(boxes, kept), tf.boolean_mask(x, x[:, 0] > 0)
    return *picked, best.values, tf.one_hot(best.indices, 5), tf.cumsum(x, 1), tf.argmax(x, 1)


def images(x: Any) -> Any:
    crops = tf.image.crop_and_resize(x, [[0.1, 0.2, 0.8, 0.9], [0, 0, 1, 0.5]], [0, 1], (4, 4))
    resized = [tf.image.resize(x, (5, 11), it) for it in ("bilinear", "nearest")]
    padded = tf.pad(x, [[0, 0], [1, 2], [2, 1], [0, 0]], "REFLECT")
    dilated = tf.nn.atrous_conv2d(x, noise(3, 3, 4, 2), 2, "SAME")
    return crops, *resized, padded, dilated, tf.nn.depth_to_space(x, 2)


# Each with its opsets. tf2onnx is slow on the large ones.
SOURCES: dict[str, tuple[Callable[[], Source], tuple[int, ...]]] = {
    "mobilenetv2": (partial(application, "MobileNetV2", 1, alpha=0.35), (9, 18)),
    "efficientnet": (partial(application, "EfficientNetB0", 255), (13,)),
    "small": (small_network, (11, 13, 18)),
    "lstm": (partial(text, lambda: layers.LSTM(8)), (11, 18)),
    "gru": (partial(text, lambda: layers.GRU(8, return_sequences=True)), (11, 18)),
    "bidirectional": (partial(text, lambda: layers.Bidirectional(layers.LSTM(8)), True), (13, 18)),
    "attention": (partial(text, lambda: attention), (13, 18)),
    "cond": (lambda: (branch, noise(3, 4)), (10, 13, 18)),
    "while": (lambda: (loop, noise(3, 4)), (10, 13, 18)),
    "map": (lambda: (mapped, noise(3, 4)), (11, 18)),
    "detection": (lambda: (detection, noise(12, 5)), (11, 18)),
    "images": (lambda: (images, noise(2, 8, 8, 4)), (11, 18)),
}


@cache
def source(name: str) -> Source:
    keras.utils.set_random_seed(0)
    return SOURCES[name][0]()


def convert(name: str, opset: int, path: Path) -> Arrays:
    function, sample = source(name)
    signature = [tf.TensorSpec((None, *sample.shape[1:]), sample.dtype, "x")]
    traced = tf.function(lambda x: function(x), autograph=False)
    tf2onnx.convert.from_function(traced, signature, opset=opset, output_path=str(path))
    return {"x": sample}


def convert_tflite(name: str, kind: str, path: Path) -> Arrays:
    function, samples = source(name)
    sample = samples[:1]
    traced = tf.function(lambda x: function(x), autograph=False)
    concrete = traced.get_concrete_function(tf.TensorSpec(sample.shape, sample.dtype, "x"))
    # Keras 3 keeps its weights in a way that the converter does not freeze by itself.
    frozen = convert_variables_to_constants_v2(concrete)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([frozen])
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if kind == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if kind == "int8":
        converter.representative_dataset = lambda: ([it[None]] for it in samples)
        save(path.with_name(UNQUANTISED), {"y": function(sample).numpy()})
    flat = path.with_suffix(".tflite")
    flat.write_bytes(converter.convert())
    model, _ = tf2onnx.convert.from_tflite(str(flat), opset=13, output_path=str(path))
    return {model.graph.input[0].name: sample}


def main(folder: str, _zoo: str) -> None:
    for name, (_, opsets) in SOURCES.items():
        for opset in opsets:
            make(Path(folder, f"{name}-{opset}"), partial(convert, name, opset))
    flats = [("mobilenetv2", "int8"), *(("small", it) for it in ("int8", "weights", "float16"))]
    for name, kind in flats:
        make(Path(folder, f"{name}-tflite-{kind}"), partial(convert_tflite, name, kind))
