"""The models. Each function takes a library and gives a module, whose call gives the loss, and one batch for it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from benchmarks.models.libraries import Library


class Size(NamedTuple):
    batch: float = 1.0  # a factor on the batch, or on the graph
    dropout: float = 0.1  # which the comparison of losses leaves out


Built = tuple[Any, list[Any]]


def _module(lib: Library, call: Callable[..., Any], **parts: Any) -> Any:
    """A module with these attributes, which `call` gets first."""
    module = type(call.__name__, (lib.nn.Module,), {"__call__": call, "forward": call})()
    for name, part in parts.items():
        setattr(module, name, part)
    return module


def _count(size: Size, usual: int) -> int:
    return max(2, round(usual * size.batch))


def _normal(*shape: int) -> Any:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def _below(limit: int, *shape: int, seed: int = 0) -> Any:
    return np.random.default_rng((seed, limit, *shape)).integers(0, limit, shape)


def _residual(lib: Library, body: Any, skip: Any, then: Any) -> Any:
    return _module(lib, lambda m, x: m.then(m.body(x) + m.skip(x)), body=body, skip=skip, then=then)


def _normed_conv(lib: Library, inputs: int, outputs: int, side: int, stride: int = 1, groups: int = 1) -> list[Any]:
    conv = lib.nn.Conv2d(inputs, outputs, side, stride, side // 2, groups=groups, bias=False)
    return [conv, lib.nn.BatchNorm2d(outputs)]


def _classifier(lib: Library, layers: list[Any], width: int, batch: int, side: int) -> Built:
    nn = lib.nn
    net = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 10))
    model = _module(lib, lambda m, x, labels: lib.cross_entropy(m.net(x), labels), net=net)
    return model, [_normal(batch, 3, side, side), _below(10, batch)]


def resnet(lib: Library, size: Size) -> Built:
    """ResNet-20 with batch norm, on 32 images of 32 x 32."""
    nn, width = lib.nn, 16
    layers = [*_normed_conv(lib, 3, width, 3), nn.ReLU()]
    for outputs in (16, 16, 16, 32, 32, 32, 64, 64, 64):
        stride = outputs // width
        body = nn.Sequential(
            *_normed_conv(lib, width, outputs, 3, stride), nn.ReLU(), *_normed_conv(lib, outputs, outputs, 3)
        )
        skip = nn.Identity() if stride == 1 else nn.Sequential(*_normed_conv(lib, width, outputs, 1, stride))
        layers.append(_residual(lib, body, skip, nn.ReLU()))
        width = outputs
    return _classifier(lib, layers, width, _count(size, 32), 32)


def mobilenet(lib: Library, size: Size) -> Built:
    """The first ten blocks of MobileNetV2, on 16 images of 64 x 64."""
    nn, width = lib.nn, 16
    layers = [*_normed_conv(lib, 3, width, 3, 2), nn.ReLU6()]
    for outputs, stride in [(24, 1), (24, 1), (32, 2), (32, 1), (32, 1), (64, 2), (64, 1), (64, 1), (96, 1), (96, 1)]:
        wide = 6 * width
        body = nn.Sequential(
            *(*_normed_conv(lib, width, wide, 1), nn.ReLU6()),
            *(*_normed_conv(lib, wide, wide, 3, stride, wide), nn.ReLU6()),
            *_normed_conv(lib, wide, outputs, 1),
        )
        layers.append(_residual(lib, body, nn.Identity(), nn.Identity()) if outputs == width else body)
        width = outputs
    return _classifier(lib, layers, width, _count(size, 16), 64)


def unet(lib: Library, size: Size) -> Built:
    """A diffusion U-Net with group norm, 32 and 64 channels and a time embedding, on 8 images of 32 x 32."""
    nn = lib.nn

    def normed(inputs: int, outputs: int) -> Any:
        return nn.Sequential(nn.GroupNorm(8, inputs), nn.SiLU(), nn.Conv2d(inputs, outputs, 3, padding=1))

    def block(inputs: int, outputs: int) -> Any:
        return _module(
            lib,
            lambda m, x, time: m.second(m.first(x) + m.time(time)[:, :, None, None]) + m.skip(x),
            first=normed(inputs, outputs),
            time=nn.Linear(128, outputs),
            second=normed(outputs, outputs),
            skip=nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1),
        )

    def loss(m: Any, x: Any, time: Any, noise: Any) -> Any:
        time = m.time(time)
        top = m.blocks[0](m.stem(x), time)
        middle = m.blocks[1](m.down[0](top), time)
        bottom = m.blocks[2](m.down[1](middle), time)
        middle = m.blocks[3](lib.concat([m.up(bottom), middle], 1), time)
        return lib.mse_loss(m.head(m.blocks[4](lib.concat([m.up(middle), top], 1), time)), noise)

    model = _module(
        lib,
        loss,
        time=nn.Sequential(nn.Linear(32, 128), nn.SiLU(), nn.Linear(128, 128), nn.SiLU()),
        stem=nn.Conv2d(3, 32, 3, padding=1),
        blocks=lib.List([block(*pair) for pair in [(32, 32), (32, 64), (64, 64), (128, 64), (96, 32)]]),
        down=lib.List([nn.Conv2d(width, width, 3, 2, 1) for width in (32, 64)]),
        up=nn.Upsample(scale_factor=2),
        head=normed(32, 3),
    )
    batch = _count(size, 8)
    return model, [_normal(batch, 3, 32, 32), _normal(batch, 32), _normal(batch, 3, 32, 32)[::-1].copy()]


def lstm(lib: Library, size: Size) -> Built:
    """A language model of two LSTM layers of 256, with 2,000 words, on 32 sequences of 35."""
    nn = lib.nn
    model = _module(
        lib,
        lambda m, x, labels: lib.cross_entropy(m.head(m.lstm(m.words(x))[0]).reshape(-1, 2000), labels),
        words=nn.Embedding(2000, 256),
        lstm=nn.LSTM(256, 256, 2, batch_first=True),
        head=nn.Linear(256, 2000),
    )
    return model, [_below(2000, _count(size, 32), 35), _below(2000, _count(size, 32) * 35)]


def llama(lib: Library, size: Size) -> Built:
    """Four blocks of 256 and 4,096 words, on 2 x 512 tokens. Its norms, rotary embeddings and SwiGLU are plain ops."""
    nn, width, heads, length = lib.nn, 256, 4, 512
    half = width // heads // 2

    def norm() -> Any:
        return _module(
            lib, lambda m, x: x * ((x * x).mean(-1, True) + 1e-6).rsqrt() * (1 + m.gain), gain=lib.parameter(width)
        )

    def turned(x: Any, cos: Any, sin: Any) -> Any:
        return x * cos + lib.concat([-x[..., half:], x[..., :half]], -1) * sin

    def block(m: Any, x: Any, cos: Any, sin: Any) -> Any:
        h = m.norms[0](x)
        q, k, v = (layer(h).reshape(-1, length, heads, 2 * half).transpose(1, 2) for layer in m.qkv)
        mixed = lib.attention(turned(q, cos, sin), turned(k, cos, sin), v, causal=True)
        x = x + m.mix(mixed.transpose(1, 2).reshape(-1, length, width))
        h = m.norms[1](x)
        return x + m.down(lib.silu(m.gate(h)) * m.up(h))

    def loss(m: Any, tokens: Any, cos: Any, sin: Any, labels: Any) -> Any:
        x = m.words(tokens)
        for each in m.blocks:
            x = each(x, cos, sin)
        return lib.cross_entropy(m.head(m.norm(x)).reshape(-1, 4096), labels)

    def linear(inputs: int = width, outputs: int = width) -> Any:
        return nn.Linear(inputs, outputs, bias=False)

    def parts() -> dict[str, Any]:
        mlp = {"gate": linear(width, 704), "up": linear(width, 704), "down": linear(704)}
        return {
            "norms": lib.List([norm(), norm()]),
            "qkv": lib.List([linear(), linear(), linear()]),
            "mix": linear(),
            **mlp,
        }

    blocks = lib.List([_module(lib, block, **parts()) for _ in range(4)])
    model = _module(lib, loss, words=nn.Embedding(4096, width), blocks=blocks, norm=norm(), head=linear(width, 4096))
    angles = np.tile(np.arange(length)[:, None] * 10000.0 ** (-np.arange(half) / half), 2).astype(np.float32)
    return model, [
        _below(4096, _count(size, 2), length),
        np.cos(angles),
        np.sin(angles),
        _below(4096, _count(size, 2) * length),
    ]


def vit(lib: Library, size: Size) -> Built:
    """Six blocks of 192 with dropout, on 32 images of 32 x 32 in patches of 4 x 4."""
    nn, width, heads, p = lib.nn, 192, 3, size.dropout

    def block(m: Any, x: Any) -> Any:
        q, k, v = m.qkv(x).reshape(-1, 64, 3, heads, width // heads).permute(2, 0, 3, 1, 4)
        x = x + m.mix(lib.attention(q, k, v, p=p).transpose(1, 2).reshape(-1, 64, width))
        return x + m.mlp(x)

    def parts() -> dict[str, Any]:
        mlp = nn.Linear(width, 4 * width), nn.GELU(), nn.Dropout(p), nn.Linear(4 * width, width), nn.Dropout(p)
        return {
            "qkv": nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width)),
            "mix": nn.Sequential(nn.Linear(width, width), nn.Dropout(p)),
            "mlp": nn.Sequential(nn.LayerNorm(width), *mlp),
        }

    def loss(m: Any, x: Any, labels: Any) -> Any:
        x = m.blocks(m.patches(x).flatten(2).transpose(1, 2) + m.positions)
        return lib.cross_entropy(m.head(m.norm(x).mean(1)), labels)

    model = _module(
        lib,
        loss,
        patches=nn.Conv2d(3, width, 4, 4),
        positions=lib.parameter(64, width),
        blocks=nn.Sequential(*[_module(lib, block, **parts()) for _ in range(6)]),
        norm=nn.LayerNorm(width),
        head=nn.Linear(width, 10),
    )
    return model, [_normal(_count(size, 32), 3, 32, 32), _below(10, _count(size, 32))]


def graph(lib: Library, size: Size) -> Built:
    """Three layers of 64 that pass weighted messages along 80,000 edges between 10,000 nodes."""
    nn, nodes, edges = lib.nn, _count(size, 10_000), _count(size, 80_000)

    def loss(m: Any, x: Any, sources: Any, targets: Any, weights: Any, labels: Any) -> Any:
        for own, sent in zip(m.own, m.sent, strict=True):
            h = sent(x)
            x = (own(x) + lib.add_rows(h, targets, lib.take(h, sources) * weights)).relu()
        return lib.cross_entropy(m.head(x), labels)

    own, sent = (lib.List([nn.Linear(64, 64) for _ in range(3)]) for _ in range(2))
    ends = [_below(nodes, edges, seed=seed) for seed in (1, 2)]
    model = _module(lib, loss, own=own, sent=sent, head=nn.Linear(64, 10))
    return model, [_normal(nodes, 64), *ends, _normal(edges, 1) / 8, _below(10, nodes)]


def tables(lib: Library, size: Size) -> Built:
    """Twelve embedding tables of 10,000 x 32 and an MLP, on 1,024 rows."""
    nn, batch = lib.nn, _count(size, 1024)

    def loss(m: Any, ids: Any, labels: Any) -> Any:
        return lib.cross_entropy(m.mlp(lib.concat([table(ids[:, n]) for n, table in enumerate(m.tables)], 1)), labels)

    mlp = nn.Sequential(nn.Linear(12 * 32, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 2))
    model = _module(lib, loss, tables=lib.List([nn.Embedding(10_000, 32) for _ in range(12)]), mlp=mlp)
    return model, [_below(10_000, batch, 12), _below(2, batch)]


MODELS = {build.__name__: build for build in (resnet, mobilenet, unet, lstm, llama, vit, graph, tables)}
