"""The functions that a copied module holds run the copy's layers."""

import copy
import functools
import logging
import types
import weakref

import pytest

import typedtensor as tt
from typedtensor import nn, optim


class Holder:
    def __init__(self, function):
        self.function = function

    def __call__(self, x):
        return self.function(x)


def through(function):
    return lambda x: function(x)


def first_of(layers):
    return lambda x: layers[0](x)


RUNNERS = {
    "compiled lambda": lambda self: tt.compile(lambda x: self.layer(x)),
    "compiled twice": lambda self: tt.compile(tt.compile(lambda x: self.layer(x))),
    "compiled layer": lambda self: tt.compile(self.layer),
    "compiled bound method": lambda self: tt.compile(self.plain),
    "bound compiled method": lambda self: self.compiled,
    "partial of a lambda": lambda self: functools.partial(lambda k, x: self.layer(x) * k, 1),
    "compiled partial": lambda self: tt.compile(functools.partial(Model.plain, self)),
    "lambda of a compiled lambda": lambda self: through(tt.compile(lambda x: self.layer(x))),
    "lambda of a partial": lambda self: through(functools.partial(Model.plain, self)),
    "lambda of a bound method": lambda self: through(self.plain),
    "lambda of a list": lambda self: first_of([self.layer]),
    "bound lambda": lambda self: types.MethodType(lambda _, x: self.layer(x), self),
    "in an object": lambda self: Holder(lambda x: self.layer(x)),
    "weak reference": lambda self: (lambda weak: lambda x: weak().layer(x))(weakref.ref(self)),
    "cached": lambda self: (lambda get: lambda x: get()(x))(functools.cache(lambda: self.layer)),
}
COPIES = {"deepcopy": copy.deepcopy, "to": lambda m: m.to(tt.Cpu()), "astype": lambda m: m.astype(tt.float64)}


class Model(nn.Module):
    def __init__(self, runner):
        self.layer, self.log = nn.Linear(2, 2), logging.getLogger("model")
        self.run = runner(self)

    def __call__(self, x):
        return self.run(x)

    def plain(self, x):
        return self.layer(x)

    @tt.compile
    def compiled(self, x):
        return self.layer(x)


@pytest.mark.parametrize("copied", COPIES.values(), ids=COPIES)
@pytest.mark.parametrize("runner", RUNNERS.values(), ids=RUNNERS)
def test_a_copy_runs_and_trains_its_own_layer(runner, copied):
    model, x = Model(runner), tt.ones((2,))
    before = model.run(x.trace()).tolist()
    other = copied(nn.Residual(model)).layer
    ones = x.astype(other.layer.weight.dtype)
    optim.SGD(other.parameters(), lr=1.0).backward_step(other.run(ones.trace()).sum())
    assert other.run(ones).tolist() == pytest.approx([value - 3 for value in before], abs=1e-5)
    assert model.run(x).tolist() == before


def test_what_does_not_lead_to_the_module_stays_shared():
    log, outside = [], nn.Linear(2, 2)

    def note(model, log, x):
        log.append(model)
        return outside(x)

    other, x = copy.deepcopy(Model(lambda self: through(functools.partial(note, self, log)))), tt.ones((2,))
    outside.bias.assign(outside.bias + 1)
    assert (other.run(x).tolist(), log) == (outside(x).tolist(), [other])
