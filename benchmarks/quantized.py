"""A language model's time per token and perplexity, with int8 and float32 weights: python -m benchmarks.quantized"""

import argparse
import math
import time
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import typedtensor as tt
from typedtensor import models, nn

WINDOW, NEW_TOKENS = 512, 48


def perplexity(model: Any, tokens: list[int]) -> float:
    windows = tt.tensor(tokens).reshape(-1, WINDOW)
    return math.exp(sum(nn.cross_entropy(model(row[None])[0, :-1], row[1:]).item() for row in windows) / len(windows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai-community/gpt2", help="a name on the hub, or a folder")
    parser.add_argument("--windows", type=int, default=8, help=f"of {WINDOW} tokens of Python's reference manual")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    tt.set_num_threads(arguments.threads)
    clock = time.process_time if arguments.threads == 1 else time.perf_counter
    local = Path(arguments.model, "tokenizer.json")
    tokenizer = Tokenizer.from_file(str(local) if local.exists() else hf_hub_download(arguments.model, local.name))
    tokens = tokenizer.encode(" ".join(" ".join(topics.values()).split())).ids[: arguments.windows * WINDOW]
    model: Any = models.from_pretrained(arguments.model)
    both = {"float32": model.astype(tt.float32), "int8": tt.quantize(model.astype(tt.float32))}
    best = dict.fromkeys(both, math.inf)
    for _ in range(4):
        for name, each in both.items():
            start = clock()
            models.generate(each, [tokens[:8]], NEW_TOKENS, stop=())
            best[name] = min(best[name], (clock() - start) / NEW_TOKENS)
    for name, each in both.items():
        ratio = best[name] / best["float32"]
        print(f"{name}: {best[name] * 1000:.1f} ms a token ({ratio:.2f}), perplexity {perplexity(each, tokens):.2f}")


if __name__ == "__main__":
    main()
