import contextlib
import time
from collections.abc import Iterator

import typedtensor as tt
from model import Conformer, ConformerConfig
from typedtensor import Float, Int, Tensor, nn, optim


@contextlib.contextmanager
def timed(name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    print(f"{name}: {time.perf_counter() - start:.2f} s")


def fake_batch(batch: int, frames: int, n_mels: int) -> tuple[Float[Tensor, "batch frames n_mels"], Int[Tensor, "batch"], Int[Tensor, "batch time"]]:
    features = tt.randn((batch, frames, n_mels))  # ! frames, n_mels -> n_mels, frames
    lengths = tt.randint(frames // 2, frames + 1, (batch,))
    return features, lengths, tt.randint(0, 11, (batch, ((frames - 1) // 2 - 1) // 2))


def main() -> None:
    cfg = ConformerConfig(n_layers=2)  # ! n_layers=2 -> n_heads=5
    device = tt.cuda_if_available()
    model = Conformer(cfg).to(device)  # ! .to(device) ->
    optimizer = optim.AdamW(model.parameters(), lr=3e-4)
    with timed("training"):
        for _ in range(3):
            features, lengths, phones = (each.to(device) for each in fake_batch(3, 41, cfg.n_mels))
            logits = model(features.trace(), lengths)
            loss = nn.cross_entropy(logits.reshape(-1, cfg.n_phones), phones.reshape(-1))  # ! phones.reshape(-1) -> phones
            optimizer.step(loss.backward().clip_norm(1.0, model.parameters()))


if __name__ == "__main__":
    main()
