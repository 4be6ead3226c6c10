"""Deep Q-learning with a replay memory and a target network, on a game of catch."""

import argparse
import copy
import random
from collections import deque
from dataclasses import dataclass
from typing import Final, Literal, NamedTuple, TypeVar

import typedtensor as tt
from typedtensor import DT, Dev, Shape, Tensor, nn, optim

B = TypeVar("B", bound=int)
Cells = Literal[56]
Actions = Literal[3]  # left, stay, right

ROWS: Final = 8
COLUMNS: Final = 7
BATCH: Final = 64
UPDATES = 3  # after each game
DISCOUNT = 0.9


@dataclass(frozen=True)
class Catch:
    """A ball falls a row each turn, and a paddle on the last row moves to meet it. Only the last turn is rewarded."""

    ball: int  # its column
    paddle: int
    row: int = 0

    def after(self, action: int) -> "Catch":
        return Catch(self.ball, min(max(self.paddle + action - 1, 0), COLUMNS - 1), self.row + 1)

    @property
    def is_over(self) -> bool:
        return self.row == ROWS - 1

    @property
    def reward(self) -> float:
        return (1.0 if self.ball == self.paddle else -1.0) if self.is_over else 0.0

    def screen(self) -> list[float]:
        cells = [0.0] * (ROWS * COLUMNS)
        cells[self.row * COLUMNS + self.ball] = cells[(ROWS - 1) * COLUMNS + self.paddle] = 1.0
        return cells


class Turn(NamedTuple):
    before: Catch
    action: int
    after: Catch


class QNetwork(nn.Module[DT, Dev]):
    """For each action, the discounted reward that it should lead to."""

    def __init__(self) -> None:
        self.layers = nn.Sequential(nn.Linear(56, 128), nn.ReLU(), nn.Linear(128, 3))

    def __call__(self, screens: Tensor[Shape[B, Cells]]) -> Tensor[Shape[B, Actions]]:
        return self.layers(screens)


def best_action(network: QNetwork[tt.float32, tt.Cpu], game: Catch) -> int:
    return int(network(tt.tensor([game.screen()]).expect_shape(1, 56)).argmax(1))


def td_loss(
    online: QNetwork[tt.float32, tt.Cpu], target: QNetwork[tt.float32, tt.Cpu], turns: list[Turn]
) -> Tensor[Shape[()], tt.float32, tt.Cpu, tt.Traced]:
    before = tt.tensor([turn.before.screen() for turn in turns]).expect_shape(BATCH, 56)
    after = tt.tensor([turn.after.screen() for turn in turns]).expect_shape(BATCH, 56)
    actions = tt.tensor([turn.action for turn in turns]).expect_shape(BATCH)
    rewards = tt.tensor([turn.after.reward for turn in turns]).expect_shape(BATCH)
    is_over = tt.tensor([turn.after.is_over for turn in turns]).expect_shape(BATCH)

    # The target is frozen, so what it gives may meet a tape. Otherwise this would need a detach().
    future = target(after).max(1).masked_fill(is_over, 0.0)
    return nn.huber_loss(online(before.trace()).select(actions), rewards + DISCOUNT * future)


def catch_rate(network: QNetwork[tt.float32, tt.Cpu]) -> float:
    """The share of all possible games that the network wins."""
    games = [Catch(ball, paddle) for ball in range(COLUMNS) for paddle in range(COLUMNS)]
    for _ in range(ROWS - 1):
        games = [game.after(best_action(network, game)) for game in games]
    return sum(game.reward > 0 for game in games) / len(games)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", type=int, default=600)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if args.games < 1:
        parser.error("--games must be at least 1")
    tt.manual_seed(args.seed)
    random.seed(args.seed)

    online = QNetwork()
    target = copy.deepcopy(online).freeze()
    optimizer = optim.Adam(online.parameters(), lr=1e-2, schedule=optim.CosineDecay(UPDATES * args.games))
    memory: deque[Turn] = deque(maxlen=5000)
    print(f"after 0 games: catches {catch_rate(online):.0%}")
    for played in range(1, args.games + 1):
        curiosity = max(0.2, 1 - 2 * played / args.games)
        game = Catch(random.randrange(COLUMNS), random.randrange(COLUMNS))
        while not game.is_over:
            action = random.randrange(3) if random.random() < curiosity else best_action(online, game)
            memory.append(Turn(game, action, game.after(action)))
            game = game.after(action)
        for _ in range(UPDATES):
            optimizer.backward_step(td_loss(online, target, random.choices(memory, k=BATCH)))
        if played % 10 == 0:  # a target that moved with every step would be chasing itself
            target.load_state_dict(online.state_dict())
        if played % 100 == 0 or played == args.games:
            print(f"after {played} games: catches {catch_rate(online):.0%}")


if __name__ == "__main__":
    main()
