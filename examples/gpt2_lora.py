"""Fine-tune GPT-2 on a text with LoRA, then write in its style. Needs: pip install ".[examples]" in a clone."""

import argparse
import sys
from pathlib import Path
from pydoc_data.topics import topics

from charset_normalizer import from_path
from tqdm import trange

import typedtensor as tt
from typedtensor import Float, Int, Tensor, models, nn, optim


def loss_on(model: models.GPT2, passages: Int[Tensor, "batch time"]) -> Float[Tensor, ""]:
    return nn.cross_entropy(model(passages[:, :-1]), passages[:, 1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", nargs="?", type=Path, help="a text file; by default Python's language reference")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--length", type=int, default=64, help="the tokens in each of a batch's four passages")
    parser.add_argument("--lr", type=float, default=2e-3)
    parser.add_argument("--prompt", default="An exception is")
    parser.add_argument("--temperature", type=float, default=0.8, help="0 always takes the likeliest token")
    parser.add_argument("--save", type=Path, help="a file for the adapters")
    parser.add_argument("--device", default="cpu", help="cpu (the default), cuda:N or opencl:N")
    args = parser.parse_args()
    if args.steps < 1 or args.length < 1 or not args.temperature >= 0:
        parser.error("--steps and --length must be at least 1, and --temperature at least 0")
    if args.save and not args.save.parent.is_dir():
        parser.error(f"--save: there is no folder {args.save.parent}")

    tt.manual_seed(0)
    device, tokenizer = tt.device(args.device), models.load_tokenizer(args.model)
    text = str(from_path(args.text).best() or "") if args.text else "\n".join(topics.values())
    ids = tokenizer.encode(text.replace("\r\n", "\n")).ids
    if len(ids) < 10 * (args.length + 1):
        parser.error(f"{args.text} has {len(ids)} tokens of text, and --length needs {10 * (args.length + 1)}")
    tokens = tt.tensor(ids, device=device)
    training, held_out = tokens[: -(len(ids) // 10)], tokens[-(len(ids) // 10) :]

    def sample(part: Int[Tensor, "tokens"]) -> Int[Tensor, "4 time"]:
        starts = tt.randint(0, len(part) - args.length, (4, 1), device=device)
        return part[starts + tt.arange(args.length + 1, device=device)]

    model = models.GPT2.from_pretrained(args.model, dtype=tt.float32, device=device)
    nn.add_lora(model, ["qkv", "mix"])  # which freezes the rest
    optimizer = optim.AdamW(model.trainable_parameters(), lr=args.lr)

    @tt.compile
    def step(passages: Int[Tensor, "batch time"]) -> Float[Tensor, ""]:
        loss = loss_on(model, passages.trace())
        optimizer.backward_step(loss)
        return loss.detach()

    exam = sample(held_out)
    print(f"held-out loss {loss_on(model, exam).item():.2f} before")
    for _ in (bar := trange(args.steps, unit="step")):
        bar.set_postfix(loss=f"{step(sample(training)).item():.2f}")
    print(f"held-out loss {loss_on(model, exam).item():.2f} after")
    if args.save:
        tt.save(args.save, nn.lora_state(model))

    nn.merge_lora(model)
    prompt = tokenizer.encode(args.prompt or "<|endoftext|>").ids
    (written,) = models.generate(model, [prompt], 60, temperature=args.temperature, top_p=0.9)
    print(args.prompt + tokenizer.decode(written))


if __name__ == "__main__":
    try:
        main()
    except (OSError, tt.FormatError, tt.DeviceError, tt.ShapeError) as error:
        sys.exit(f"error: {error}")
