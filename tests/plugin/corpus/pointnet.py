"""PointNet, which labels each point of a cloud."""

import typedtensor as tt
from typedtensor import Float, Tensor, nn, optim


def shared_mlp(sizes: list[int]) -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, after in zip(sizes, sizes[1:]):
        layers += [nn.Conv1d(before, after, 1), nn.BatchNorm1d(after), nn.ReLU()]  # ! BatchNorm1d(after) -> BatchNorm1d(before)
    return nn.Sequential(*layers)


class Alignment(nn.Module):
    def __init__(self, k: int) -> None:
        self.k = k
        self.features = shared_mlp([k, 16, 40])
        self.predict = nn.Linear(40, k * k)  # ! k * k -> 2 * k

    def __call__(self, x: Float[Tensor, "batch k points"]) -> Float[Tensor, "batch k k"]:
        pooled = self.features(x).max(2)  # ! max(2) -> max(1)
        matrix = self.predict(pooled).reshape(-1, self.k, self.k)
        return matrix + tt.eye(self.k, device=x.device)  # ! , device=x.device ->


class PointNet(nn.Module):
    def __init__(self, parts: int, local: int = 24, overall: int = 56) -> None:
        self.align = Alignment(3)
        self.local = shared_mlp([3, 16, local])
        self.overall = shared_mlp([local, overall])
        self.segment = shared_mlp([local + overall, 32])  # ! local + overall -> overall
        self.out = nn.Conv1d(32, parts, 1)

    def __call__(self, cloud: Float[Tensor, "batch points 3"]) -> tuple[Float[Tensor, "batch points parts"], Float[Tensor, "batch 3 3"]]:
        points = cloud.shape[1]
        matrix = self.align(cloud.transpose(1, 2))
        x = (cloud @ matrix).transpose(1, 2)  # ! cloud @ matrix -> matrix @ cloud
        local = self.local(x)
        summary = self.overall(local).max(2, keepdims=True)  # ! , keepdims=True ->
        joined = tt.concat([local, summary.tile((1, 1, points))], axis=1)  # ! axis=1 -> axis=2
        return self.out(self.segment(joined)).permute(0, 2, 1), matrix  # ! (0, 2, 1) -> (2, 0, 1)


def orthogonality(matrix: Float[Tensor, "batch k k"]) -> Float[Tensor, ""]:
    identity = tt.eye(matrix.shape[1], device=matrix.device)  # ! shape[1] -> shape[0]
    return ((matrix @ matrix.transpose(1, 2) - identity) ** 2).sum((1, 2)).mean()  # ! .mean() ->


device = tt.cuda_if_available()
model = PointNet(parts=6).to(device)
optimizer = optim.SGD(model.parameters(), lr=0.01)
clouds, labels = tt.randn((10, 21, 3)), tt.randint(0, 6, (10, 21))
for cloud, label in tt.data.batches(clouds, labels, size=5):
    logits, matrix = model(cloud.to(device).trace())
    loss = nn.cross_entropy(logits, label.to(device)) + 0.001 * orthogonality(matrix)  # ! label.to(device) -> label
    optimizer.backward_step(loss)
