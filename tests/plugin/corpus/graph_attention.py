"""A graph attention network on a dense adjacency matrix."""

import typedtensor as tt
from typedtensor import Bool, Float, Int, Tensor, nn, optim


class GraphAttention(nn.Module):
    def __init__(self, inputs: int, outputs: int, heads: int = 1, concat: bool = True) -> None:
        self.heads, self.outputs, self.concat = heads, outputs, concat
        self.project = nn.Linear(inputs, heads * outputs, bias=False)  # ! heads * outputs -> outputs
        self.source = nn.parameter(tt.randn((heads, outputs)) * 0.1)  # ! (heads, outputs) -> (outputs, heads)
        self.target = nn.parameter(tt.randn((heads, outputs)) * 0.1)

    def __call__(self, x: Float[Tensor, "nodes inputs"], edges: Bool[Tensor, "nodes nodes"]) -> Float[Tensor, "nodes features"]:
        n = x.shape[0]  # ! [0] -> [1]
        h = self.project(x).reshape(n, self.heads, self.outputs)
        left = (h * self.source).sum(-1)  # ! sum(-1) -> sum(1)
        right = (h * self.target).sum(-1)
        scores = (left[:, None, :] + right[None, :, :]).leaky_relu(0.2)
        scores = scores.masked_fill(~edges[:, :, None], -1e9)  # ! edges[:, :, None] -> edges
        out = tt.einsum("ijh,jhf->ihf", scores.softmax(1), h)  # ! jhf-> -> hjf->
        if self.concat:
            return out.flatten(1)  # ! flatten(1) -> flatten(0, 1)
        return out.mean(1)  # ! mean(1) -> mean(0)


class Network(nn.Module):
    def __init__(self, features: int, hidden: int, classes: int, heads: int = 4) -> None:
        self.first = GraphAttention(features, hidden, heads)
        self.dropout = nn.Dropout(0.2)
        self.second = GraphAttention(hidden * heads, classes, concat=False)  # ! hidden * heads -> hidden

    def __call__(self, x: Float[Tensor, "nodes features"], edges: Bool[Tensor, "nodes nodes"]) -> Float[Tensor, "nodes classes"]:
        x = self.first(x, edges).elu()
        return self.second(self.dropout(x), edges)


def masked_loss(logits: Float[Tensor, "nodes classes"], labels: Int[Tensor, "nodes"], known: Bool[Tensor, "nodes"]) -> Float[Tensor, ""]:
    losses = nn.cross_entropy(logits, labels, reduction="none")
    weights = known.astype(tt.float32)  # ! known.astype(tt.float32) -> known
    return (losses * weights).sum() / weights.sum()


def main() -> None:
    nodes = 11
    x = tt.randn((nodes, 9))
    edges = (tt.rand((nodes, nodes)) + tt.eye(nodes)) > 0.7
    labels = tt.randint(0, 3, (nodes,))
    known = tt.arange(nodes) < 6
    model = Network(9, 5, 3)  # ! 9, 5 -> 5, 9
    optimizer = optim.Adam(model.parameters(), lr=0.01)
    for _ in range(2):
        loss = masked_loss(model(x.trace(), edges), labels, known)  # ! x.trace() -> x
        optimizer.backward_step(loss)


if __name__ == "__main__":
    main()
