"""PatchTST: a transformer over patches of each channel of a time series."""

import argparse

import typedtensor as tt
from typedtensor import Float, Tensor, nn


class RevIN(nn.Module):
    def __init__(self, channels: int, eps: float = 1e-5) -> None:
        super().__init__()
        self.eps = eps
        self.gain = nn.parameter(tt.ones((channels,)))

    def normalize(self, x: Float[Tensor, "batch time channels"]) -> Float[Tensor, "batch time channels"]:
        self.mean = x.mean(1, keepdims=True).detach()  # ! , keepdims=True ->
        self.std = (x.var(1, keepdims=True) + self.eps).sqrt().detach()
        return (x - self.mean) / self.std * self.gain

    def restore(self, y: Float[Tensor, "batch horizon channels"]) -> Float[Tensor, "batch horizon channels"]:
        return y / self.gain * self.std + self.mean


class PatchTST(nn.Module):
    def __init__(self, args: argparse.Namespace, channels: int) -> None:
        super().__init__()
        self.patch, self.stride = args.patch, args.stride
        self.num_patches = int((args.lookback - args.patch) / args.stride + 1)  # ! + 1) -> + 2)
        self.revin = RevIN(channels)
        self.embed = nn.Linear(args.patch, args.width)  # ! args.patch -> args.stride
        self.position = nn.parameter(0.02 * tt.randn((1, self.num_patches, args.width)))
        self.layers = [nn.TransformerEncoderLayer(args.width, args.heads, 2 * args.width) for _ in range(args.depth)]
        self.head = nn.Linear(self.num_patches * args.width, args.horizon)  # ! self.num_patches * args.width -> args.width

    def forward(self, x: Float[Tensor, "batch time channels"]) -> Float[Tensor, "batch horizon channels"]:
        batch, time, channels = x.shape
        x = self.revin.normalize(x).permute(0, 2, 1)
        patches = tt.stack([x[..., i : i + self.patch] for i in range(0, time - self.patch + 1, self.stride)], axis=2)  # ! axis=2 -> axis=3
        z = self.embed(patches).flatten(0, 1) + self.position
        for layer in self.layers:
            z = layer(z)
        y = self.head(z.reshape(batch, channels, -1))
        return self.revin.restore(y.transpose(1, 2))  # ! .transpose(1, 2) ->

    __call__ = forward
