"""The command line of mnist.py."""

import argparse
from importlib.util import find_spec
from pathlib import Path


def parse_options(description: str | None, models: list[str], dtypes: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="MNIST's four files (default: a built-in sample)")
    parser.add_argument("--download", action="store_true", help="fetch all of MNIST, into --data or the user's cache")
    parser.add_argument("--model", choices=models, default="mlp", help="default: mlp")
    parser.add_argument("--device", default="cpu", help="cpu (the default), cuda:N or opencl:N")
    parser.add_argument("--dtype", choices=dtypes, default="float32", help="float16 trains with a dynamic loss scale")
    parser.add_argument("--epochs", type=int, help="train until this epoch (default: the model's own number)")
    parser.add_argument("--seed", type=int, default=0, help="default: 0")
    parser.add_argument("--save", type=Path, metavar="FILE", help="write a checkpoint after each epoch")
    parser.add_argument("--resume", type=Path, metavar="FILE", help="go on from a checkpoint, with the same options")
    parser.add_argument("--plot", type=Path, metavar="PNG", help="draw the learning curve and the worst mistakes")
    args = parser.parse_args()

    # These would otherwise come to light only after the training.
    if args.epochs is not None and args.epochs < 1:
        parser.error(f"--epochs must be at least 1, not {args.epochs}")
    for path in (args.save, args.plot):
        if path and (path.is_dir() or not path.parent.is_dir()):
            parser.error(f"cannot write {path}: name a file in a folder that exists")
    if args.plot and not find_spec("matplotlib"):
        parser.error("--plot needs matplotlib: pip install matplotlib")
    if (args.save or args.resume) and not find_spec("safetensors"):
        parser.error("checkpoints need safetensors: pip install safetensors")
    return args
