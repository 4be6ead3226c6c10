"""PyTorch's spellings in code with no annotations, and right programs that only look like them."""
# mypy: allow-untyped-defs, allow-untyped-calls

import typedtensor as tt
from typedtensor import Tensor, nn, optim


def spelled(x, model, optimizer):
    x.view(2, -1)  # E: [attr-defined] Write x.reshape(...)
    x.softmax(dim=-1)  # E: [call-arg] Write axis= for dim=
    x.dropout(0.1, training=False)  # E: [call-arg] unexpected keyword argument 'training'
    x.squeeze()  # E: [call-arg] Missing positional argument "axis"
    optimizer.step()  # E: [call-arg] Missing positional argument "grads"
    x.size(0)  # E: [operator] Write x.shape
    x[0] = 1  # E: [index] x.at[index].set(value)
    model.cuda()  # E: [attr-defined] model.to(device)
    model(x)  # E: [operator] Rename forward to __call__
    optimizer.zero_grad()  # E: [attr-defined] nothing to zero
    x.contiguous()  # type: ignore[attr-defined]


def annotated(x: Tensor) -> None:  # one error each, and not mypy's as well
    x.float()  # E: [attr-defined] x.astype(dtype)
    tt.concat([x, x], dim=1)  # E: [call-arg] Write axis= for dim=
    tt.exp(x)  # E: [attr-defined] write x.exp(...)


class Ported(nn.Module):
    def __init__(self):
        self.layer = nn.Linear(3, 3)

    def forward(self, x):
        return self.layer(x)


class Configured(nn.Module):
    def __init__(self, settings):
        vars(self).update(settings)


def guarded(x, model, configured):
    if hasattr(x, "cpu"):
        x = x.cpu()
    try:
        x.numel()
    except AttributeError:
        print(getattr(x, "grad", None))
    model.training = True
    print(model.training, configured.cuda, model.forward(x))


ported = Ported()
spelled(tt.zeros((2, 3)), ported, optim.SGD(ported.parameters()))
guarded(tt.zeros((2, 3)), ported, Configured(vars(tt)))
