"""Download a small Llama-architecture chat model and write it as a Q8_0 GGUF file.

Usage: hf_to_gguf.py REPO REVISION OUT.gguf

Written for SmolLM2: one bf16 safetensors file, tied embeddings, byte-level BPE.
Needs numpy, gguf and huggingface_hub; no torch.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

Json = dict[str, Any]
Tensor = NDArray[np.float32]


def read_tensors(path: Path) -> Iterator[tuple[str, Tensor]]:
    """Yield (name, float32 array) for each tensor of a bf16 safetensors file."""
    raw = np.memmap(path, dtype=np.uint8, mode="r")
    start = 8 + int.from_bytes(raw[:8].tobytes(), "little")
    index = json.loads(raw[8:start].tobytes())
    index.pop("__metadata__", None)
    for name, entry in index.items():
        if entry["dtype"] != "BF16":
            sys.exit(f"{name}: expected BF16, found {entry['dtype']}")
        lo, hi = entry["data_offsets"]
        # A bf16 is the upper half of a float32.
        bits = raw[start + lo : start + hi].view("<u2").astype(np.uint32) << 16
        yield name, bits.view(np.float32).reshape(entry["shape"])


def interleave_rope(weight: Tensor, heads: int) -> Tensor:
    """Reorder each head's rows: transformers rotates (i, i + d/2), ggml (2i, 2i + 1)."""
    rows = np.arange(len(weight)).reshape(heads, 2, -1)
    return weight[rows.transpose(0, 2, 1).ravel()]


def add_shape(out: gguf.GGUFWriter, config: Json) -> None:
    out.add_block_count(config["num_hidden_layers"])
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(config["num_attention_heads"])
    out.add_head_count_kv(config["num_key_value_heads"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])
    out.add_rope_freq_base(config["rope_theta"])
    out.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    out.add_vocab_size(config["vocab_size"])


def add_tokenizer(out: gguf.GGUFWriter, config: Json, tokenizer: Json, chat_template: str) -> None:
    vocab, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {t["content"] for t in tokenizer["added_tokens"] if t["special"]}
    tokens = sorted(vocab, key=vocab.get)
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list(tokens)
    out.add_token_types(
        [gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens]
    )
    out.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    out.add_bos_token_id(config["bos_token_id"])
    out.add_eos_token_id(config["eos_token_id"])
    out.add_add_bos_token(False)
    out.add_chat_template(chat_template)


def add_weights(out: gguf.GGUFWriter, config: Json, path: Path) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    q8 = gguf.GGMLQuantizationType.Q8_0
    for name, weight in read_tensors(path):
        if name.endswith("q_proj.weight"):
            weight = interleave_rope(weight, config["num_attention_heads"])
        elif name.endswith("k_proj.weight"):
            weight = interleave_rope(weight, config["num_key_value_heads"])
        renamed = names.get_name(name, try_suffixes=(".weight",))
        if renamed is None:
            sys.exit(f"{name}: not a tensor of the Llama architecture")
        if weight.ndim == 1:  # Norms stay float32.
            out.add_tensor(renamed, weight)
        else:
            out.add_tensor(renamed, gguf.quantize(weight, q8), raw_dtype=q8)


def main(repo: str, revision: str, target: str) -> None:
    def fetch(name: str) -> Path:
        return Path(hf_hub_download(repo, name, revision=revision))

    def fetch_json(name: str) -> Json:
        content: Json = json.loads(fetch(name).read_bytes())
        return content

    config = fetch_json("config.json")
    template = fetch_json("tokenizer_config.json")["chat_template"]
    out = gguf.GGUFWriter(target, "llama")
    out.add_name(repo.rpartition("/")[2])
    out.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    out.add_quantization_version(gguf.GGML_QUANT_VERSION)
    add_shape(out, config)
    add_tokenizer(out, config, fetch_json("tokenizer.json"), template)
    add_weights(out, config, fetch("model.safetensors"))
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
