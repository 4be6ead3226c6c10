"""Tensors that a function finds outside: views of parameters, and globals that are passed as well."""

import pytest

import typedtensor as tt
from tests.compile.compare import assert_same, both_ways, normal
from typedtensor import nn, optim

VIEWS = {"T": lambda w: w.T, "slice": lambda w: w[1:], "reshape": lambda w: w.reshape(-1)}


def same_both_ways(scenario):
    results = []
    for compile in (tt.compile, lambda function: function):
        tt.manual_seed(0)
        results.append(scenario(compile))
    assert_same(*results)


@pytest.mark.parametrize("make", [nn.parameter, nn.buffer])
@pytest.mark.parametrize("view_of", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("inside", [False, True])
def test_an_outside_view_keeps_its_values(device, make, view_of, inside):
    def scenario(compile):
        w = make(normal(3, 3, device=device))
        views = [view_of(w)]

        @compile
        def f():
            before = views[0].detach()
            if inside:
                w.assign(w + 1)
            return before, (views[0] * 2).detach()

        return [(f(), inside or w.assign(w + 1)) for _ in range(4)]

    both_ways(scenario, captures=2)


def test_an_outside_view_keeps_its_values_through_an_optimizers_steps():
    def scenario(compile):
        layer = nn.Linear(2, 2)
        start, optimizer = layer.weight.T, optim.SGD(layer.parameters(), lr=0.5)
        step = compile(lambda x: (optimizer.backward_step(layer(x.trace()).sum()), start.detach() - layer.weight.T))
        return [step(normal(2)) for _ in range(4)]

    both_ways(scenario, captures=2)


SHARED = {
    "gradient by the global": lambda x, g: (x.trace() ** 2).sum().backward()[g],
    "both traced": lambda x, g: (x.trace() * g.trace()).sum().backward()[x],
    "in the gradients": lambda x, g: g in (x.trace() ** 2).sum().backward(),
    "identity": lambda x, g: x + 1 if x is g else x - 1,
    "a tape that leaves": lambda x, g: (x.trace() * g.trace()).sum(),
}


@pytest.mark.parametrize("order", ["gog", "ogg", "otg"])
@pytest.mark.parametrize("function", SHARED.values(), ids=SHARED)
def test_an_argument_that_is_also_a_global_is_one_tensor(function, order):
    def scenario(compile):
        g, results = normal(3), []
        f = compile(lambda x: function(x, g))
        for kind in order * 2:
            x = g if kind == "g" else g.trace() if kind == "t" else normal(3)
            try:
                result = f(x)
                is_traced = isinstance(result, tt.Tensor) and result.tape is tt.Traced
                results.append(result.backward()[x] if is_traced else result)
            except tt.TapeError as error:
                results.append(str(error))
        return results

    same_both_ways(scenario)


def test_a_global_batch_that_is_also_passed_is_still_replayed():
    def scenario(compile):
        x = normal(3)
        f = compile(lambda y: (y.trace() * x.trace()).sum().backward()[y])
        return [f(x) for _ in range(5)]

    both_ways(scenario, captures=2)
