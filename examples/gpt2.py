"""Generate text with GPT-2's published weights. Needs: pip install ".[examples]" in a clone."""

import argparse
import json
import sys
import time
from itertools import islice, takewhile

from gpt import Gpt
from pretrained import model_file
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import typedtensor as tt

# The published name of each layer, and its name in gpt.py.
LAYERS = {"wte": "tokens", "wpe": "positions", "h": "blocks", "ln_f": "norm"}
NORMS = {"ln_1": "attention_norm", "ln_2": "mlp_norm"}
LINEARS = {"attn.c_attn": "qkv", "attn.c_proj": "mix", "mlp.c_fc": "expand", "mlp.c_proj": "shrink"}


def load_gpt2(source: str) -> Gpt:
    config = json.loads(model_file(source, "config.json").read_bytes())
    # Nothing in the weights would show that a model was trained with other settings.
    settings = {"model_type": "gpt2", "activation_function": "gelu_new", "layer_norm_epsilon": 1e-5}
    settings |= {"scale_attn_weights": True, "scale_attn_by_inverse_layer_idx": False, "tie_word_embeddings": True}
    for key, value in settings.items():
        if config.get(key, value) != value:
            raise tt.FormatError(f"{source}: {key} is {config[key]!r}, and this example is written for {value!r}")
    model = Gpt(config["vocab_size"], config["n_embd"], config["n_head"], config["n_layer"], config["n_positions"])

    state = {}
    for name, tensor in tt.read_tensors(model_file(source, "model.safetensors")).items():
        if name.endswith((".attn.bias", ".attn.masked_bias", "lm_head.weight")):
            continue  # causal masks, and a copy of the tokens' table
        path = f".{name.removeprefix('transformer.')}"
        is_transposed = name.endswith(tuple(f"{linear}.weight" for linear in LINEARS))  # GPT-2 keeps (in, out)
        for theirs, ours in (LAYERS | NORMS | LINEARS).items():
            path = path.replace(f".{theirs}.", f".{ours}.")
        state[path[1:]] = tensor.T if is_transposed else tensor
    model.load_state_dict(state)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The best thing about static types is")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--tokens", type=int, default=60, help="the most tokens to write")
    parser.add_argument("--temperature", type=float, default=0.8, help="0 always takes the likeliest token")
    parser.add_argument("--top-k", type=int, default=40)
    parser.add_argument("--device", default="cpu", help="cpu (the default), cuda:N or opencl:N")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if args.tokens < 1 or args.top_k < 1 or not args.temperature >= 0:
        parser.error("--tokens and --top-k must be at least 1, and --temperature at least 0")

    device = tt.device(args.device)
    model = load_gpt2(args.model).to(device)
    tokenizer = Tokenizer.from_file(str(model_file(args.model, "tokenizer.json")))
    end = tokenizer.token_to_id("<|endoftext|>")
    tt.manual_seed(args.seed)

    print(args.prompt, end="", flush=True)
    tokens = model.generate(tokenizer.encode(args.prompt or "<|endoftext|>").ids, args.temperature, args.top_k)
    stream = DecodeStream()  # holds a token back if it ends within a character
    count, start = 0, time.perf_counter()
    for token in takewhile(lambda token: token != end, islice(tokens, args.tokens)):
        print(stream.step(tokenizer, token) or "", end="", flush=True)
        count += 1
    print(flush=True)
    print(f"{count} tokens, {count / (time.perf_counter() - start):.1f} a second", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except (OSError, tt.FormatError, tt.DeviceError, tt.ShapeError) as error:
        sys.exit(f"error: {error}")
