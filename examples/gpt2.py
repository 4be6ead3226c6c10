"""Generate text with GPT-2's published weights. Needs: pip install ".[examples]" in a clone."""

import argparse
import sys
import time
from collections.abc import Iterator

from tokenizers.decoders import DecodeStream

import typedtensor as tt
from typedtensor import models


def write(model: models.GPT2, prompt: list[int], count: int, temperature: float, top_k: int) -> Iterator[int]:
    """Up to `count` tokens. When the model runs out of positions, it starts again from the latest half of the text."""
    text = prompt[-model.context :]
    while count > 0:
        room, start = min(count, model.context + 1 - len(text)), len(text)
        for (token,) in models.stream(model, [text], room, temperature=temperature, top_k=top_k):
            if token is not None:
                text.append(token)
                yield token
        if len(text) - start < room:  # it has ended the text
            return
        text, count = text[-max(model.context // 2, 1) :], count - room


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

    model = models.GPT2.from_pretrained(args.model, dtype=tt.float32, device=tt.device(args.device))
    tokenizer = models.load_tokenizer(args.model)
    tt.manual_seed(args.seed)

    print(args.prompt, end="", flush=True)
    prompt = tokenizer.encode(args.prompt or "<|endoftext|>").ids
    stream = DecodeStream()  # holds a token back if it ends within a character
    count, start = 0, time.perf_counter()
    for token in write(model, prompt, args.tokens, args.temperature, args.top_k):
        print(stream.step(tokenizer, token) or "", end="", flush=True)
        count += 1
    print(flush=True)
    print(f"{count} tokens, {count / (time.perf_counter() - start):.1f} a second", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except (OSError, tt.FormatError, tt.DeviceError, tt.ShapeError) as error:
        sys.exit(f"error: {error}")
