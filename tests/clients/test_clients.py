"""Other people's programs on our session. `python -m scripts.package` runs these tests."""

import fcntl
import ipaddress
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import onnxsmith
import psutil
import pyarrow
import pytest
from piper import PiperVoice, SynthesisConfig
from pyarrow import parquet
from tokenizers import Tokenizer

MODELS = Path(os.environ["ONNXSMITH_TEST_MODELS"])
EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def test_piper_speaks_as_on_onnxruntime():
    path = MODELS / "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    voice, settings = PiperVoice.load(path), SynthesisConfig(noise_scale=0, noise_w_scale=0)

    def speak():
        (chunk,) = voice.synthesize("The harbour ferry left twenty minutes late.", settings)
        return chunk.audio_float_array

    expected = speak()
    voice.session = onnxsmith.InferenceSession(path)
    actual = speak()
    assert actual.shape == expected.shape and len(actual) > voice.config.sample_rate
    print(f"piper: {len(actual)} samples, largest difference {abs(actual - expected).max():.1e}")
    # The bound of the benchmarks for this model, whose waveform drifts in phase. The peak is 1.
    assert abs(actual - expected).max() < 5e-3


def raise_loopback():
    """In a network namespace of its own it starts down."""
    get_flags, set_flags, up = 0x8913, 0x8914, 1
    with socket.socket() as handle:
        _, flags = struct.unpack("16sH22x", fcntl.ioctl(handle, get_flags, b"lo".ljust(40, b"\0")))
        if not flags & up:
            fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", flags | up))


@pytest.fixture
def cluster(monkeypatch, tmp_path):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    # Even so, Ray asks the clouds' metadata services where it is, unless it finds this file.
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "ray_bootstrap_config.yaml").write_text("max_workers: 0")
    # Without this, Ray takes the loopback address for a wish to use the machine's own.
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    raise_loopback()
    # It reads those variables as it is imported.
    import ray

    # The third core is for reading and writing.
    started = ray.init("local", num_cpus=3, include_dashboard=False, object_store_memory=1 << 30)
    yield started.address_info["gcs_address"], ray._private.state.actors
    ray.shutdown()


def test_ray_data_embeds_a_parquet_file_on_two_workers(cluster, tmp_path):
    address, list_actors = cluster
    texts = [f"Ferry {number} is{' very' * (number % 5)} late." for number in range(72)]
    parquet.write_table(pyarrow.table({"text": texts}), tmp_path / "texts.parquet")
    example = [EXAMPLES / "embed_parquet.py", MODELS, tmp_path / "texts.parquet", tmp_path / "out"]
    variables = {**os.environ, "RAY_ADDRESS": address}
    command = [sys.executable, *example]
    done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr

    actors = list_actors().values()
    assert len({it["Pid"] for it in actors if "Embedder" in it["ActorClassName"]}) == 2
    connections = [c for it in psutil.Process().children(True) for c in sockets_of(it)]
    listening = [ipaddress.ip_address(it.laddr.ip) for it in connections if it.status == "LISTEN"]
    assert listening and all(
        (getattr(it, "ipv4_mapped", None) or it).is_loopback for it in listening
    )

    assert "only received 1 input" not in done.stderr
    table = parquet.read_table(tmp_path / "out").to_pydict()
    assert sorted(table["text"]) == sorted(texts)
    tokenizer = Tokenizer.from_file(str(MODELS / "tokenizer.json")).compile()
    session = onnxruntime.InferenceSession(MODELS / "onnx/model.onnx")
    for text, embedding in zip(table["text"], table["embedding"], strict=True):
        ids = np.int64([tokenizer.encode(text, padding=None).ids])
        feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        mean = session.run(None, feed)[0][0].mean(axis=0)
        np.testing.assert_allclose(embedding, mean / np.linalg.norm(mean), atol=1e-5)


def sockets_of(process):
    try:
        return process.net_connections()
    except psutil.NoSuchProcess:
        return []
