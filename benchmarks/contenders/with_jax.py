"""The workloads in JAX, with the whole step under jit, its state donated, and JAX's own layouts."""

from typing import Any

import jax
from jax import Array
from jax import numpy as jnp

from benchmarks.contenders import Step
from benchmarks.workloads import CONTEXT, HEADS, LEARNING_RATE, WIDTH, Problem, Workload

Weights = dict[str, Array]


def linear(weights: Weights, name: str, x: Array) -> Array:
    return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]


def norm(weights: Weights, name: str, x: Array) -> Array:
    standard = (x - x.mean(-1, keepdims=True)) * jax.lax.rsqrt(x.var(-1, keepdims=True) + 1e-5)
    return standard * weights[f"{name}.weight"] + weights[f"{name}.bias"]


def mlp(workload: Workload, weights: Weights, x: Array) -> Array:
    last = len(workload.widths) - 2
    for place in range(last):
        x = jax.nn.relu(linear(weights, f"layers.{place}", x))
    return linear(weights, f"layers.{last}", x)


def cnn(workload: Workload, weights: Weights, x: Array) -> Array:
    layouts = ("NHWC", "HWIO", "NHWC")
    for name in ("first", "second"):
        x = jax.lax.conv_general_dilated(x, weights[f"{name}.weight"], (1, 1), "VALID", dimension_numbers=layouts)
        x = jax.nn.relu(x + weights[f"{name}.bias"])
    pooled = x.reshape(-1, 12, 2, 12, 2, 64).max((2, 4)).reshape(workload.batch, -1)
    return linear(weights, "head", jax.nn.relu(linear(weights, "hidden", pooled)))


def gpt(workload: Workload, weights: Weights, tokens: Array) -> Array:
    x = (weights["tokens.weight"][tokens] + weights["positions"]).reshape(-1, WIDTH)
    for place in range(workload.depth):
        block = f"blocks.{place}"
        qkv = linear(weights, f"{block}.qkv", norm(weights, f"{block}.attention_norm", x))
        q, k, v = qkv.reshape(-1, CONTEXT, 3, HEADS, WIDTH // HEADS).transpose(2, 0, 3, 1, 4)
        scores = q @ k.swapaxes(2, 3) * (WIDTH // HEADS) ** -0.5
        heads = jax.nn.softmax(jnp.where(jnp.tri(CONTEXT, dtype=bool), scores, -1e30)) @ v
        x = x + linear(weights, f"{block}.mix", heads.swapaxes(1, 2).reshape(-1, WIDTH))
        wide = linear(weights, f"{block}.up", norm(weights, f"{block}.mlp_norm", x))
        x = x + linear(weights, f"{block}.down", jax.nn.gelu(wide))  # JAX's default is the tanh approximation
    return linear(weights, "head", norm(weights, "norm", x))


def chain(workload: Workload, weights: Weights, c: Array) -> Array:
    x = weights["start"]
    for _ in range(workload.depth):
        x = jnp.tanh(x * c + c) - c
    return x.sum()


def in_jax_layout(name: str, values: Any) -> Array:
    if values.ndim == 4:
        return jnp.array(values.transpose(2, 3, 1, 0))
    return jnp.array(values if name in ("tokens.weight", "positions") else values.T)


def update(workload: Workload, state: Any, grads: Weights) -> Any:
    weights, means, squares, count = state
    if workload.optimizer == "SGD":
        return jax.tree.map(lambda w, g: w - LEARNING_RATE * g, weights, grads), means, squares, count
    means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, grads)
    squares = jax.tree.map(lambda s, g: 0.999 * s + 0.001 * g * g, squares, grads)
    kept = 1 - LEARNING_RATE * 0.01 if workload.optimizer == "AdamW" else 1
    rate, unbias = LEARNING_RATE / (1 - 0.9**count), (1 - 0.999**count) ** -0.5
    weights = jax.tree.map(lambda w, m, s: w * kept - rate * m / (jnp.sqrt(s) * unbias + 1e-8), weights, means, squares)
    return weights, means, squares, count + 1


def prepare(workload: Workload, problem: Problem, device: str, threads: int, compiled: bool) -> Step:
    """XLA takes its number of threads from the cores that the process is pinned to."""
    jax.config.update("jax_platforms", device.partition(":")[0])
    jax.config.update("jax_default_matmul_precision", "float32")
    weights = {name: in_jax_layout(name, values) for name, values in problem.weights.items()}
    inputs = jnp.asarray(problem.inputs.transpose(0, 2, 3, 1) if workload.model == "cnn" else problem.inputs)
    labels = jnp.asarray(problem.labels)
    model = {"mlp": mlp, "cnn": cnn, "gpt": gpt, "chain": chain}[workload.model]

    if workload.optimizer is None:
        differentiate = jax.jit(jax.value_and_grad(lambda start, c: model(workload, {"start": start}, c)))

        def chain_step() -> Any:
            loss, grad = differentiate(weights["start"], inputs)
            return loss.block_until_ready(), grad

        return chain_step

    def loss_of(weights: Weights, inputs: Array, labels: Array) -> Array:
        logits = model(workload, weights, inputs)
        return -(jax.nn.log_softmax(logits) * jax.nn.one_hot(labels, logits.shape[-1])).sum(-1).mean()

    def train(state: Any, inputs: Array, labels: Array) -> Any:
        loss, grads = jax.value_and_grad(loss_of)(state[0], inputs, labels)
        return update(workload, state, grads), loss

    jitted = jax.jit(train, donate_argnums=0)
    state = weights, jax.tree.map(jnp.zeros_like, weights), jax.tree.map(jnp.zeros_like, weights), jnp.float32(1)

    def step() -> Any:
        nonlocal state
        state, loss = jitted(state, inputs, labels)
        return (loss.block_until_ready(),)

    return step
