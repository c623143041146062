"""Downloads a Llama or BERT model by name, and writes it as GGUF: to_gguf.py NAME FILE.

conda-forge's llama.cpp lacks its own converter, which would need torch.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import snapshot_download

FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]


def tensors_in(path):
    data = np.memmap(path, np.uint8, "r")
    start = 8 + int(data[:8].view("<u8")[0])
    for name, entry in json.loads(data[8:start].tobytes()).items():
        if entry.get("dtype") in ("F32", "BF16"):
            raw = data[start + entry["data_offsets"][0] : start + entry["data_offsets"][1]]
            bits = raw.view("<u4") if entry["dtype"] == "F32" else raw.view("<u2").astype("<u4") << 16
            yield name, bits.view("<f4").reshape(entry["shape"])


def add_tokens(writer, tokenizer, spell=str):
    vocabulary = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_token_list([token if token in special else spell(token) for token in tokens])
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    return vocabulary


def describe_llama(writer, config, tokenizer, folder):
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    add_tokens(writer, tokenizer)
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(json.loads((folder / "tokenizer_config.json").read_text())["chat_template"])


def describe_bert(writer, config, tokenizer, folder):
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)
    writer.add_token_type_count(config["type_vocab_size"])
    writer.add_tokenizer_model("bert")
    # WordPiece marks the pieces that go on with a word, and llama.cpp those that start one.
    ids = add_tokens(
        writer, tokenizer, lambda token: token[2:] if token.startswith("##") else f"\u2581{token}"
    )
    writer.add_bos_token_id(ids["[CLS]"])
    writer.add_sep_token_id(ids["[SEP]"])
    writer.add_unk_token_id(ids["[UNK]"])
    writer.add_pad_token_id(ids["[PAD]"])


def interleave_halves(weights, heads):
    """The two libraries pair a head's dimensions differently for the rotary encoding."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def convert(folder, target):
    config, tokenizer = (
        json.loads((folder / name).read_text()) for name in ("config.json", "tokenizer.json")
    )
    kind = config["model_type"]
    writer = gguf.GGUFWriter(target, kind)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    {"llama": describe_llama, "bert": describe_bert}[kind](writer, config, tokenizer, folder)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[kind.upper()], config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config.get("num_key_value_heads")}
    for name, weights in tensors_in(folder / "model.safetensors"):
        if name.startswith("pooler."):
            continue
        count = heads.get(name.split(".")[-2])
        arranged = interleave_halves(weights, count) if count else weights
        # Half the size to write and to load.
        if kind == "llama" and arranged.ndim == 2:
            arranged = arranged.astype(np.float16)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight", ".bias")), arranged)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(Path(snapshot_download(sys.argv[1], allow_patterns=FILES)), sys.argv[2])
