"""Fine-tune DistilBERT on a CSV file of texts. SIGTERM or Ctrl-C saves the run, and the same command resumes it."""

import argparse
import csv
import signal
import sys
from pathlib import Path

from tqdm import tqdm

import typedtensor as tt
from typedtensor import models, nn, optim


def read_rows(path: Path) -> list[tuple[str, str]]:
    lines = path.read_text(encoding="utf-8-sig").strip().split("\n")
    rows = csv.reader((f"{line}\n" for line in lines), delimiter=max(",;\t|", key=lines[0].count), strict=True)
    names = [name.strip().lower() for name in next(rows)]
    if "text" not in names or "label" not in names:
        raise tt.FormatError(f"{path}: the first row must name the columns text and label, and has {names}")
    pairs = []
    for row in filter(any, ([cell.strip() for cell in row] for row in rows)):
        if len(row) != len(names) or not row[names.index("label")]:
            raise tt.FormatError(f"{path}, line {rows.line_num}: expected {len(names)} cells with a label, got {row}")
        pairs.append((row[names.index("text")], row[names.index("label")].lower()))
    return pairs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path, help="in UTF-8, with the columns text and label; a tenth is held out")
    parser.add_argument("--model", default="distilbert/distilbert-base-uncased", help="a name on the hub, or a folder")
    parser.add_argument("--checkpoint", type=Path, default="texts.safetensors", help="resumed if it is there")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--lr", type=float, default=5e-5)
    args = parser.parse_args()

    rows = read_rows(args.csv)
    classes = sorted({label for _, label in rows})
    if len(rows) < 10 or len(classes) < 2:
        raise tt.FormatError(f"{args.csv}: it needs 10 rows and 2 classes, and has {len(rows)} and {len(classes)}")
    tt.manual_seed(0)
    model = models.BertClassifier.from_pretrained(args.model, dtype=tt.float32, num_labels=len(classes))
    tokenizer = models.load_tokenizer(args.model)
    tokenizer.enable_truncation(min(128, model.config.max_position_embeddings))
    samples: list[tuple[list[int], int]] = [(tokenizer.encode(text).ids, classes.index(label)) for text, label in rows]
    train = tt.data.Loader([each for n, each in enumerate(samples) if n % 10], 16, shuffle=True, pad=0)
    optimizer = optim.AdamW(model.parameters(), lr=args.lr, schedule=optim.CosineDecay(args.epochs * len(train)))
    run = {"model": model, "data": train}
    if args.checkpoint.exists():
        tt.load(args.checkpoint, run, optimizer)
        print(f"resuming {args.checkpoint} after step {optimizer.steps}")

    stops: list[int] = []  # the handler only takes note, so that the run is saved between two steps
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, frame: stops.append(number))
    for epoch in range(train.epoch, args.epochs):
        for (tokens, mask), labels in (bar := tqdm(train, f"epoch {epoch + 1}", initial=train.position)):
            optimizer.backward_step(loss := nn.cross_entropy(model(tokens.trace(), mask), labels))
            bar.set_postfix(loss=loss.item(), refresh=False)
            if stops:
                tt.save(args.checkpoint, run, optimizer)
                bar.write(f"saved {args.checkpoint} after step {optimizer.steps}")
                sys.exit(128 + stops[0])
        tt.save(args.checkpoint, run, optimizer)

    right = 0.0
    for (tokens, mask), labels in tqdm(tt.data.Loader(samples[::10], 64, pad=0), "testing"):
        right += nn.accuracy(model(tokens, mask), labels).item() * len(labels)
    print(f"held-out accuracy: {right / len(samples[::10]):.1%}, among {', '.join(classes)}")


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError, csv.Error) as error:
        sys.exit(f"error: {error}")
