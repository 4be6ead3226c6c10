"""Train a small GPT to predict the next character of a text, then let it write."""

import argparse
from itertools import islice
from pathlib import Path
from pydoc_data.topics import topics
from typing import Final

from gpt import Gpt
from tqdm import tqdm, trange

import typedtensor as tt
from typedtensor import Float, Int, Tensor, nn, optim

BATCH: Final = 16
CONTEXT: Final = 64


def loss_on(model: Gpt, text: Int[Tensor, "length"]) -> Float[Tensor, ""]:
    """The loss on a batch of passages from random places. There is a tape exactly if `text` is traced."""
    starts = tt.randint(0, len(text) - CONTEXT, (BATCH, 1), device=text.device)
    places = starts + tt.arange(CONTEXT, device=text.device)
    return nn.cross_entropy(model(text.take(places)), text.take(places + 1))


def language_reference() -> str:
    """The prose that `help("topics")` offers, one paragraph a line, without its code, grammar and tables."""
    paragraphs = (" ".join(part.split()) for topic in topics.values() for part in topic.split("\n\n"))
    prose = [part for part in paragraphs if part[:1].isupper() and part.endswith(".")]
    return "\n".join(dict.fromkeys(prose))  # some topics repeat others, which would leak into the held-out text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", nargs="?", type=Path, help="a UTF-8 file (default: Python's own language reference)")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--prompt", help="what to write on from (default: the start of the text)")
    parser.add_argument("--length", type=int, default=400, help="how many characters to write")
    parser.add_argument("--device", default="cpu", help="cpu (the default), cuda:N or opencl:N")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    try:
        text: str = args.text.read_text("utf-8-sig") if args.text else language_reference()
    except (OSError, UnicodeError) as error:
        parser.error(f"cannot read {args.text}: {error}")
    if len(text) < 10 * (CONTEXT + 1):
        parser.error(f"the text has {len(text)} characters, and needs at least {10 * (CONTEXT + 1)}")
    if args.steps < 1 or args.length < 0:
        parser.error("--steps must be at least 1, and --length at least 0")
    alphabet = sorted(set(text))
    numbers = {character: number for number, character in enumerate(alphabet)}
    prompt: str = args.prompt or text[:20]
    if unknown := set(prompt) - set(alphabet):
        parser.error(f"the prompt has characters that the text lacks: {sorted(unknown)}")

    tt.manual_seed(args.seed)
    device = tt.device(args.device)
    encoded = tt.tensor([numbers[character] for character in text], device=device).expect_shape(len(text))
    training, held_out = encoded[: -(len(text) // 10)], encoded[-(len(text) // 10) :]

    model = Gpt(len(alphabet), width=96, heads=4, layers=3, context=CONTEXT).to(device)
    for table in (model.tokens.weight, model.positions.weight):
        nn.init.normal_(table, std=0.05)  # the tokens' table also makes the logits, which should start small
    schedule = optim.Warmup(args.steps // 20, then=optim.CosineDecay(args.steps))
    optimizer = optim.AdamW(model.parameters(), lr=5e-3, schedule=schedule)

    for step in trange(1, args.steps + 1, leave=False):
        loss = loss_on(model, training.trace())
        optimizer.step(optimizer.backward(loss).clip_norm(1.0, model.parameters()))
        if step in (1, args.steps) or step % 250 == 0:
            held_out_loss = sum(loss_on(model, held_out).item() for _ in range(8)) / 8
            tqdm.write(f"step {step}: loss {loss.item():.3f}, held-out loss {held_out_loss:.3f}")

    written = model.generate([numbers[character] for character in prompt], temperature=0.7, top_k=10)
    print(f"\n{prompt}{''.join(alphabet[number] for number in islice(written, args.length))}")


if __name__ == "__main__":
    main()
