import argparse
from collections import defaultdict

import numpy as np
import typedtensor as tt
from model import PatchTST
from tqdm import tqdm
from typedtensor import Float, Tensor, nn, optim


def get_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    data = parser.add_argument_group("data")
    data.add_argument("--lookback", type=int, default=32)
    data.add_argument("--horizon", type=int, default=6)
    parser.add_argument("--patch", type=int, default=8)
    parser.add_argument("--stride", type=int, default=4)
    parser.add_argument("--width", type=int, default=16)
    parser.add_argument("--heads", type=int, default=2)  # ! default=2 -> default=3
    parser.add_argument("--depth", type=int, default=1)
    parser.add_argument("--batch-size", type=int, default=5)
    return parser.parse_args()


def make_windows(lookback: int, horizon: int, channels: int = 3) -> tuple[Float[Tensor, "rows lookback channels"], Float[Tensor, "rows horizon channels"]]:
    series = np.random.default_rng(0).normal(size=(60, channels)).cumsum(axis=0)
    starts = range(len(series) - lookback - horizon)
    past = np.stack([series[i : i + lookback] for i in starts])
    future = np.stack([series[i + lookback : i + lookback + horizon] for i in starts])
    return tt.from_numpy(past.astype(np.float32)), tt.from_numpy(future.astype(np.float32))  # ! past.astype(np.float32) -> past


class Trainer:
    def __init__(self, model: PatchTST, device: tt.Device) -> None:
        self.device = device
        self.model = model.to(device)
        self.optimizer = optim.Adam(self.model.parameters())
        self.history: dict[str, list[float]] = defaultdict(list)

    def fit(self, past: Float[Tensor, "rows lookback channels"], future: Float[Tensor, "rows horizon channels"], batch_size: int) -> None:
        for x, y in tqdm(tt.data.batches(past, future, size=batch_size, shuffle=True), disable=True):
            x, y = x.to(self.device), y.to(self.device)  # ! y.to(self.device) -> y
            loss = nn.mse_loss(self.model(x.trace()), y)  # ! ()), y) -> ()), y[:, -1])
            self.optimizer.backward_step(loss)
            self.history["train"].append(loss.item())

    def evaluate(self, past: Float[Tensor, "rows lookback channels"], future: Float[Tensor, "rows horizon channels"]) -> float:
        with self.model.eval():
            errors = self.model(past.to(self.device)) - future.to(self.device)  # ! past.to(self.device) -> past
        return errors.abs().mean().item()  # ! .mean() -> .mean(0)


if __name__ == "__main__":
    args = get_args()
    past, future = make_windows(args.lookback, args.horizon)
    trainer = Trainer(PatchTST(args, channels=3), tt.cuda_if_available())  # ! channels=3 -> channels=7
    trainer.fit(past[:15], future[:15], args.batch_size)
    print(trainer.evaluate(past[15:], future[15:]))
