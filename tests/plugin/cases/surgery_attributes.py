import typedtensor as tt
from typedtensor import nn

x = tt.zeros((2, 4))

named = nn.Sequential({"body": nn.Linear(4, 8), "head": nn.Linear(8, 2)})
named.head = nn.Linear(named.head.in_features, 5)
named(x) + tt.zeros((2, 5))
named(x) + tt.zeros((2, 2))  # E: [shape] 5

scale, layer = nn.parameter(tt.ones((4,))), nn.Linear(4, 4)
scale.freeze()
layer.weight.freeze()
layer.bias.freeze()
(layer(x) * x.trace() * scale).sum().backward()
print([p for p in layer.parameters() if not p.is_frozen])


class Own(nn.Linear[int, int]):
    def __init__(self, width: int) -> None:
        super().__init__(width, width)
        self.in_features = width
