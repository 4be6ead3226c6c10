"""What the two libraries spell differently, so that each model is written once and as a user of either would."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import SimpleNamespace
from typing import Any

Library = SimpleNamespace


def ours(device_name: str) -> Library:
    import typedtensor as tt

    device = tt.device(device_name)

    def trainer(model: Any, loss_of: Callable[[], Any], lr: float, compiled: bool) -> Callable[[], Any]:
        optimizer = tt.optim.AdamW(model.parameters(), lr)

        def step() -> Any:
            loss = loss_of()
            optimizer.backward_step(loss)
            return loss.detach()

        return tt.compile(step) if compiled else step

    def autocast() -> AbstractContextManager[object]:
        return tt.autocast(tt.bfloat16)

    @contextmanager
    def graphs() -> Iterator[None]:
        if not isinstance(device, tt.Cuda):
            raise SystemExit(f"CUDA graphs need a CUDA device, not {device_name}")
        device.allow_graphs = True
        yield
        device.allow_graphs = False

    return Library(
        nn=tt.nn,
        List=list,
        parameter=lambda *shape: tt.nn.parameter(tt.zeros(shape)),
        concat=tt.concat,
        stack=tt.stack,
        silu=lambda x: x.silu(),
        attention=lambda q, k, v, causal=False, p=0.0: tt.nn.scaled_dot_product_attention(
            q, k, v, causal=causal, dropout_p=p
        ),
        take=lambda x, rows: x.take(rows, 0),
        add_rows=lambda like, rows, source: tt.zeros_like(like).scatter_add(
            rows[:, None].broadcast_to(source.shape), source, 0
        ),
        cross_entropy=tt.nn.cross_entropy,
        mse_loss=tt.nn.mse_loss,
        tensor=lambda array: tt.tensor(array, device=device),
        traced=lambda x: x.trace(),
        loaded=lambda model, weights: _loaded(tt, model, weights).to(device),
        trainer=trainer,
        autocast=autocast,
        graphs=graphs,
        synchronize=device.synchronize,
        set_threads=tt.set_num_threads,
    )


def _loaded(tt: Any, model: Any, weights: dict[str, Any]) -> Any:
    model.load_state_dict({name: tt.tensor(values) for name, values in weights.items()})
    return model


def pytorch(device: str) -> Library:
    """Tuned: a fused optimizer, and channels-last images and filters."""
    import torch
    from torch.nn import functional

    torch.backends.cudnn.allow_tf32 = False  # everyone computes in float32

    def tensor(array: Any) -> Any:
        x = torch.tensor(array, device=device)
        return x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x

    def loaded(model: Any, weights: dict[str, Any]) -> Any:
        model.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})
        return model.to(device, memory_format=torch.channels_last)

    def trainer(model: Any, loss_of: Callable[[], Any], lr: float, compiled: bool) -> Callable[[], Any]:
        optimizer = torch.optim.AdamW(model.parameters(), lr, fused=True)
        forward = torch.compile(loss_of) if compiled else loss_of

        def step() -> Any:
            optimizer.zero_grad()
            loss = forward()
            loss.backward()
            optimizer.step()
            return loss.detach()

        return step

    return Library(
        nn=torch.nn,
        List=torch.nn.ModuleList,
        parameter=lambda *shape: torch.nn.Parameter(torch.zeros(shape)),
        concat=torch.cat,
        stack=torch.stack,
        silu=functional.silu,
        attention=lambda q, k, v, causal=False, p=0.0: functional.scaled_dot_product_attention(
            q, k, v, is_causal=causal, dropout_p=p
        ),
        take=lambda x, rows: x.index_select(0, rows),
        add_rows=lambda like, rows, source: torch.zeros_like(like).index_add(0, rows, source.to(like.dtype)),
        cross_entropy=functional.cross_entropy,
        mse_loss=functional.mse_loss,
        tensor=tensor,
        traced=lambda x: x,
        loaded=loaded,
        trainer=trainer,
        autocast=lambda: torch.autocast(torch.device(device).type, torch.bfloat16),
        synchronize=lambda: None if device == "cpu" else torch.cuda.synchronize(device),
        set_threads=torch.set_num_threads,
    )
