"""Models of under a megabyte with random weights, one for each way in which llama.cpp keeps a context.

They write letters, which depend on all that they have read. Each byte of a prompt is a token.
"""

import string
from pathlib import Path

import gguf
import numpy

ARCHITECTURES = {"dense": "llama", "hybrid": "qwen35", "sliding": "gemma3"}
WIDTH, HEAD, HEADS, LAYERS = 64, 32, 2, 2
CONTROLS = ["<|im_start|>", "<|im_end|>"]
# Like Qwen's, it begins a reply in a way that the history does not repeat, so each step has to go back a little.
THINKING = "{%- if add_generation_prompt -%}{{ '+' if enable_thinking else '-' }}{%- endif -%}"

_SQUARE, _NORM = (WIDTH, WIDTH), (WIDTH,)
_COMMON = {"attn_norm": _NORM, "ffn_gate": _SQUARE, "ffn_up": _SQUARE, "ffn_down": _SQUARE}
_ATTENTION = dict.fromkeys(("attn_q", "attn_k", "attn_v", "attn_output"), _SQUARE)
_HEAD_NORMS = {"attn_q_norm": (HEAD,), "attn_k_norm": (HEAD,)}
_RECURRENT = {
    "attn_qkv": (3 * WIDTH, WIDTH),
    "attn_gate": _SQUARE,
    "ssm_conv1d": (3 * WIDTH, 4),
    "ssm_dt.bias": (HEADS,),
    "ssm_a": (HEADS,),
    "ssm_alpha": (HEADS, WIDTH),
    "ssm_beta": (HEADS, WIDTH),
    "ssm_norm": (HEAD,),
    "ssm_out": _SQUARE,
}


def make_toy(kind, path, seed=0):
    writer = gguf.GGUFWriter(path, ARCHITECTURES[kind])
    _describe(writer, kind)
    tokens, random = _add_vocabulary(writer), numpy.random.default_rng(seed)
    shapes = {"token_embd": (len(tokens), WIDTH), "output_norm": _NORM, "output": (len(tokens), WIDTH)}
    shapes |= {f"blk.{layer}.{name}": shape for layer in range(LAYERS) for name, shape in _layer(kind, layer).items()}
    for name, shape in shapes.items():
        weights = numpy.ones(shape) if len(shape) == 1 else random.normal(0, 0.2, shape)
        if name == "output":
            weights[[token not in string.ascii_lowercase for token in tokens]] = 0
        elif name.endswith("ssm_a"):
            weights *= -0.01
        writer.add_tensor(name if name.endswith(("bias", "ssm_a")) else f"{name}.weight", weights.astype("f4"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _layer(kind, layer):
    if kind == "dense":
        return _COMMON | _ATTENTION | {"ffn_norm": _NORM}
    if kind == "sliding":
        norms = dict.fromkeys(("ffn_norm", "post_attention_norm", "post_ffw_norm"), _NORM)
        return _COMMON | _ATTENTION | _HEAD_NORMS | norms
    mixer = _ATTENTION | _HEAD_NORMS | {"attn_q": (2 * WIDTH, WIDTH)} if layer else _RECURRENT
    return _COMMON | mixer | {"post_attention_norm": _NORM}


def _describe(writer, kind):
    writer.add_context_length(32768)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_block_count(LAYERS)
    writer.add_head_count(HEADS)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_sampling_top_k(1)
    writer.add_chat_template(Path(__file__).with_name("chat.jinja").read_text() + THINKING)
    if kind == "sliding":
        writer.add_sliding_window(64)
        writer.add_uint32("gemma3.attention.sliding_window_pattern", 2)
    elif kind == "hybrid":
        writer.add_rope_dimension_sections([6, 5, 5, 0])
        writer.add_ssm_conv_kernel(4)
        writer.add_ssm_inner_size(WIDTH)
        writer.add_ssm_state_size(HEAD)
        writer.add_ssm_time_step_rank(HEADS)
        writer.add_ssm_group_count(HEADS)
        writer.add_uint32("qwen35.full_attention_interval", 2)


def _add_vocabulary(writer):
    tokens = [*gguf.vocab.bytes_to_unicode().values(), "~~", *CONTROLS]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in CONTROLS else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(["~ ~"])  # llama.cpp wants at least one
    writer.add_bos_token_id(tokens.index(CONTROLS[0]))
    writer.add_eos_token_id(tokens.index(CONTROLS[1]))
    writer.add_add_bos_token(False)
    return tokens
