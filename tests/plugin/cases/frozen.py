import copy

import typedtensor as tt
from typedtensor import nn

x = tt.zeros((2, 3))
online = nn.Linear(3, 3)
target = copy.deepcopy(online).freeze()
nn.mse_loss(online(x.trace()), target(x)).backward()


class Features(nn.Module):
    def __init__(self) -> None:
        self.net = nn.Linear(3, 3)
        self.freeze()

    def __call__(self, x: tt.Tensor[tt.Shape[int, int]]) -> tt.Tensor[tt.Shape[int, int]]:
        return self.net(x)


def pretrained() -> nn.Linear[int, int]:
    return nn.Linear(3, 3).freeze()


class Perceptual(nn.Module):
    def __init__(self) -> None:
        self.built = Features()
        self.loaded = pretrained()

    def __call__(self, image: tt.Tensor[tt.Shape[int, int]]) -> tt.Tensor[tt.Shape[int, int]]:
        return self.built(image) - self.built(x) - self.loaded(x)


class Fixed(nn.Module):
    def __init__(self) -> None:
        self.first = nn.Linear(3, 3)
        for part in (self.first,):
            part.freeze()

    def __call__(self, image: tt.Tensor[tt.Shape[int, int]]) -> tt.Tensor[tt.Shape[int, int]]:
        return image + self.first(x)
