"""Embeds the `text` column of a Parquet file with Ray Data, on one machine or on a cluster.

In this folder:

    pip install .. "ray[data]" "tokenizers>=1" huggingface_hub
    hf download Xenova/all-MiniLM-L6-v2 onnx/model.onnx tokenizer.json --local-dir minilm
    python embed_parquet.py minilm texts.parquet embeddings --workers 2

It joins the cluster that RAY_ADDRESS names, or else starts one here. The session is made once and
pickled with its model inside, so the workers need none of the model's files.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import onnxsmith
import ray
from tokenizers import Padding, Tokenizer


class Embedder:
    """Each worker has one."""

    def __init__(self, session: onnxsmith.InferenceSession, tokenizer: Tokenizer) -> None:
        self.session, self.tokenizer = session, tokenizer.compile()

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        encoded = self.tokenizer.encode_batch(list(batch["text"]), padding=Padding())
        ids = np.array([text.ids for text in encoded], np.int64)
        mask = np.array([text.attention_mask for text in encoded], np.int64)
        feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        (tokens,) = self.session.run(["last_hidden_state"], feed)
        sums = (tokens * mask[:, :, None].astype(np.float32)).sum(axis=1)
        return {**batch, "embedding": sums / np.linalg.norm(sums, axis=1, keepdims=True)}


def embed(model: Path, texts: Path, result: Path, workers: int) -> None:
    # Ray gives each worker one core.
    options = onnxsmith.SessionOptions(intra_op_num_threads=1)
    session = onnxsmith.InferenceSession(model / "onnx/model.onnx", options)
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    # A small file would be one block, and so one worker's.
    rows = ray.data.read_parquet(str(texts.absolute())).repartition(4 * workers)
    embedded = rows.map_batches(
        Embedder,
        fn_constructor_args=(session, tokenizer),
        batch_size=32,
        num_cpus=1,
        compute=ray.data.ActorPoolStrategy(size=workers),
    )
    embedded.write_parquet(str(result.absolute()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path, help="a folder with onnx/model.onnx and tokenizer.json")
    parser.add_argument("texts", type=Path)
    parser.add_argument("result", type=Path, help="a folder for Parquet files")
    parser.add_argument("--workers", type=int, default=2, help="fewer than the cluster has cores")
    embed(**vars(parser.parse_args()))
