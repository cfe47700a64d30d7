"""Turns SmolLM2-135M-Instruct into a 145 MB GGUF with Q8_0 matrices. Needs the gguf and numpy packages.

usage: trained_model.py FOLDER OUT.gguf
FOLDER holds the model's config.json, tokenizer.json, tokenizer_config.json and model.safetensors.
"""

import json
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np


def read_json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_text())


def add_shape(out: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    out.add_name("SmolLM2 135M Instruct")
    out.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_block_count(config["num_hidden_layers"])
    out.add_head_count(config["num_attention_heads"])
    out.add_head_count_kv(config["num_key_value_heads"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])
    out.add_rope_freq_base(config["rope_theta"])


def add_tokenizer(out: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    tokenizer = read_json(folder / "tokenizer.json")
    vocabulary = tokenizer["model"]["vocab"]
    merges = tokenizer["model"]["merges"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list(tokens)
    out.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    out.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    out.add_bos_token_id(config["bos_token_id"])
    out.add_eos_token_id(config["eos_token_id"])
    out.add_add_bos_token(False)
    out.add_chat_template(read_json(folder / "tokenizer_config.json")["chat_template"])


def read_tensors(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """The file holds bfloat16, which is the upper half of a float32."""
    data = path.read_bytes()
    (length,) = struct.unpack("<Q", data[:8])
    entries = json.loads(data[8 : 8 + length])
    entries.pop("__metadata__", None)
    for name, entry in entries.items():
        first, last = (8 + length + offset for offset in entry["data_offsets"])
        widened = np.frombuffer(data[first:last], np.uint16).astype(np.uint32) << 16
        yield name, widened.view(np.float32).reshape(entry["shape"])


def interleave(weights: np.ndarray, heads: int) -> np.ndarray:
    """llama.cpp rotates neighbouring rows of a head, where the original rotates its two halves."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def add_tensors(out: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in read_tensors(folder / "model.safetensors"):
        if "q_proj" in name:
            weights = interleave(weights, config["num_attention_heads"])
        if "k_proj" in name:
            weights = interleave(weights, config["num_key_value_heads"])
        target = names.get_name(name, try_suffixes=(".weight",))
        if weights.ndim == 1:
            out.add_tensor(target, weights)
        else:
            kind = gguf.GGMLQuantizationType.Q8_0
            out.add_tensor(target, gguf.quantize(weights, kind), raw_dtype=kind)


def main(folder: Path, destination: Path) -> None:
    config = read_json(folder / "config.json")
    out = gguf.GGUFWriter(destination, "llama")
    add_shape(out, config)
    add_tokenizer(out, folder, config)
    add_tensors(out, folder, config)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


main(Path(sys.argv[1]), Path(sys.argv[2]))
