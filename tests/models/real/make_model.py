"""Builds the tests' GGUF file from a model on Hugging Face: `make_model.py smollm2|granite OUTPUT`."""

import json
import struct
import sys
from pathlib import Path
from urllib.request import urlopen

import gguf
import numpy

MODELS = {  # repository, architecture, pre-tokenizer
    "smollm2": ("HuggingFaceTB/SmolLM2-135M-Instruct", gguf.MODEL_ARCH.LLAMA, "smollm"),
    "granite": ("ibm-granite/granite-4.0-350m", gguf.MODEL_ARCH.GRANITE, "dbrx"),
}
Q8 = gguf.GGMLQuantizationType.Q8_0


def fetch(repository, name):
    with urlopen(f"https://huggingface.co/{repository}/resolve/main/{name}", timeout=300) as reply:
        return reply.read()


def describe(writer, config):
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config.get("shared_intermediate_size") or config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_sampling_top_k(1)  # the same answer every time
    if "logits_scaling" in config:
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])


def add_vocabulary(writer, tokenizer, pre_tokenizer):
    added, kind = tokenizer["added_tokens"], gguf.TokenType
    kinds = {token["content"]: kind.CONTROL if token["special"] else kind.USER_DEFINED for token in added}
    ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.get(token, kind.NORMAL) for token in tokens])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )


def tensors(safetensors):
    (header_size,) = struct.unpack_from("<Q", safetensors)
    header = json.loads(safetensors[8 : 8 + header_size])
    header.pop("__metadata__", None)
    for name, entry in header.items():
        count, start = numpy.prod(entry["shape"]), 8 + header_size + entry["data_offsets"][0]
        widened = numpy.zeros((count, 2), "<u2")  # a bfloat16 is the upper half of a float32
        widened[:, 1] = numpy.frombuffer(safetensors, "<u2", count, start)
        weights = widened.view("<f4").reshape(entry["shape"])
        if "shared_mlp.input_linear" in name:  # Granite keeps two matrices in one
            for part, half in zip(("gate_proj", "up_proj"), numpy.split(weights, 2), strict=True):
                yield name.replace("shared_mlp.input_linear", f"mlp.{part}"), half
        else:
            yield name.replace("shared_mlp.output_linear", "mlp.down_proj"), weights


def paired_for_rotation(weights, head_size):
    """Transformers rotates row i of a head with row i + half; llama.cpp rotates neighbours."""
    within_head = numpy.arange(head_size).reshape(2, -1).T.ravel()
    return weights[(numpy.arange(0, len(weights), head_size)[:, None] + within_head).ravel()]


def main(model, output):
    repository, architecture, pre_tokenizer = MODELS[model]
    config, draft = json.loads(fetch(repository, "config.json")), output.with_suffix(".part")
    writer = gguf.GGUFWriter(draft, gguf.MODEL_ARCH_NAMES[architecture])
    describe(writer, config)
    if model == "smollm2":
        writer.add_chat_template(Path(__file__).with_name("chat.jinja").read_text())
    else:
        writer.add_chat_template(fetch(repository, "chat_template.jinja").decode())
    add_vocabulary(writer, json.loads(fetch(repository, "tokenizer.json")), pre_tokenizer)
    names = gguf.TensorNameMap(architecture, config["num_hidden_layers"])
    for name, weights in tensors(fetch(repository, "model.safetensors")):
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weights = paired_for_rotation(weights, config["hidden_size"] // config["num_attention_heads"])
        target = names.get_name(name, try_suffixes=[".weight"])
        if weights.ndim == 1:
            writer.add_tensor(target, weights)
        else:
            writer.add_tensor(target, gguf.quantize(weights, Q8), raw_dtype=Q8)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    draft.replace(output)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
