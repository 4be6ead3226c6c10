"""Tokens a second from GPT-2 or a Llama, beside PyTorch with transformers: python -m benchmarks.gpt2"""

import argparse
import sys
import time
from collections.abc import Callable

import torch
from transformers import AutoModelForCausalLM

import typedtensor as tt
from typedtensor import models

PROMPT = [464, 1266, 1517, 546, 9037, 3858, 318]  # to GPT-2, "The best thing about static types is"


def with_typedtensor(source: str, count: int) -> Callable[[], list[int]]:
    model = models.from_pretrained(source, dtype=tt.float32)
    return lambda: models.generate(model, [PROMPT], count, stop=())[0]


def with_pytorch(source: str, count: int) -> Callable[[], list[int]]:
    model = AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32).eval()

    # A bare loop, since transformers' own generate() does more work for each token.
    @torch.inference_mode()
    def generate() -> list[int]:
        written, unread, cache = [], PROMPT, None
        for _ in range(count):
            output = model(torch.tensor([unread]), past_key_values=cache, use_cache=True, logits_to_keep=1)
            unread, cache = [int(output.logits[0, -1].argmax())], output.past_key_values
            written += unread
        return written

    return generate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--threads", type=int, nargs="+", default=sorted({1, tt.get_num_threads()}))
    args = parser.parse_args()

    contenders = [with_typedtensor(args.model, args.tokens), with_pytorch(args.model, args.tokens)]
    if contenders[0]() != contenders[1]():  # this also builds the kernels
        sys.exit("the two libraries wrote different texts")
    print("| threads | typedtensor | PyTorch | ratio |\n| --- | --- | --- | --- |")
    for threads in args.threads:
        tt.set_num_threads(threads)
        torch.set_num_threads(threads)
        best = [0.0, 0.0]
        for _ in range(args.turns):
            for place, generate in enumerate(contenders):
                time.sleep(0.1)  # lets the other's spinning threads go to sleep
                start = time.perf_counter()
                generate()
                best[place] = max(best[place], args.tokens / (time.perf_counter() - start))
        print(f"| {threads} | {best[0]:.1f} | {best[1]:.1f} | {best[0] / best[1]:.2f} |")


if __name__ == "__main__":
    main()
