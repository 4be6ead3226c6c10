"""Subclasses that use, for their own ends, names that their bases gained after the release. It also runs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, reveal_type

import typedtensor as tt
from typedtensor import Tensor, nn, optim


class Tree(nn.Module):
    with_hook = False

    def __init__(self) -> None:
        self.children = [nn.Linear(2, 3)]
        self.named_children: dict[str, int] = {"leaf": 0}
        self.trainable_parameters, self.depth = 9, 1

    def summary(self) -> str:
        return f"{len(self.children)} leaves, {self.trainable_parameters + self.named_children['leaf']} numbers"

    @property
    def named_modules(self) -> int:
        return 1

    def load_state_dict(
        self,
        state: Mapping[str, Tensor[Any, Any, Any, Any]],
    ) -> None:
        super().load_state_dict({name.removeprefix("old."): x for name, x in state.items()})


class Grown(Tree):
    def grow(self) -> None:
        self.children = [*self.children, nn.Linear(2, 3)]


@dataclass
class Node(nn.Module):
    children: list[nn.Module]
    width: int


class Describes:
    def summary(self, width: int) -> str:
        return "-" * width


class Before(Describes, nn.Module):
    pass


class After(nn.Module, Describes):
    pass


class Paired(nn.Linear[Any, Any]):
    def __init__(self, pairs: int) -> None:
        self.in_features = pairs
        super().__init__(2 * pairs, 3)

    @property
    def out_features(self) -> str:
        return "three"


class Narrow(nn.Linear[Literal[2], Literal[3]]):
    def __init__(self, width: int) -> None:
        super().__init__(2, 3)
        self.in_features = width


class Decaying(optim.SGD):
    def __init__(self, model: nn.Module, decay: tuple[float, float]) -> None:
        self.weight_decay = decay
        super().__init__(model.parameters(), lr=0.5)


def wrong(tree: Tree, plain: nn.ReLU) -> None:
    reveal_type(tree.trainable_parameters)  # T: int
    reveal_type(After().summary(3))  # T: str
    tree.children[0](tt.zeros((5,)))  # E: [shape] the dims 2 and 5 differ
    plain.children(1)  # E: [call-arg] Too many arguments
