"""A gradient that crosses the border of a compiled function is right, or an error. It is never lost."""

import pytest

import typedtensor as tt
from tests.compile.compare import both_ways, normal
from typedtensor import nn, optim


def test_results_keep_their_tape_states():
    def function(w, x):
        return x + 1, x.trace() + 1, w * 2, w * x, (x.trace() * w).sum().backward()[w]

    w, f = nn.parameter(normal(3)), tt.compile(function)
    for _ in range(2):
        plain, traced, weight, inferred, gradient = f(w, normal(3))
        assert (plain.tape, traced.tape, weight.tape) == (tt.NoTape, tt.Traced, tt.Weight)
        for lossy in (inferred, gradient):
            with pytest.raises(tt.TapeError):
                lossy + traced


def test_backward_runs_through_a_compiled_forward_pass(device):
    def scenario(compile):
        before, inside = nn.Linear(3, 4).to(device), nn.Linear(4, 4).to(device)
        block = compile(lambda h: inside(h).tanh().dropout(0.25) + h)
        results = []
        for _ in range(2):
            x = normal(5, 3, device=device)
            grads = block(block(before(x.trace()))).T.square().sum().backward()
            results.append([grads[each] for each in (x, before.weight, inside.weight, inside.bias)])
        return results

    both_ways(scenario)


def test_returned_gradients_are_found_by_this_call_s_arguments(device):
    def scenario(compile):
        w = nn.parameter(normal(3, device=device))
        f = compile(lambda x: (x.trace() * w).square().sum().backward())
        xs = [normal(3, device=device) for _ in range(3)]
        found = [f(x) for x in xs]
        return [(grads[x], grads[w], xs[0] in grads) for x, grads in zip(xs, found, strict=True)]

    both_ways(scenario)


def test_arguments_that_share_a_tape_share_a_gradient():
    def scenario(compile):
        f = compile(lambda a, b: (a.trace() * b.trace()).sum().backward()[a])
        x, y = normal(3), normal(3)
        return f(x, y), f(x, x), f(y, y), f(x, x.trace()), f(x, y.trace()), f(y, x)

    both_ways(scenario, captures=4)


def test_a_traced_parameter_as_an_argument_is_trained():
    def scenario(compile):
        w = nn.parameter(normal(3))
        optimizer = optim.SGD([w], lr=0.1)
        f = compile(lambda v: optimizer.backward_step((v * v).sum()))
        return [(f(w.trace()), w.detach()) for _ in range(3)]

    both_ways(scenario)


def test_a_result_that_feeds_another_gets_its_whole_gradient():
    def function(x):
        noise = tt.randn((3,)).trace()
        hidden = (x * noise).exp()
        return noise, hidden, hidden.square().sum()

    def scenario(compile):
        f, x = compile(function), normal(3)
        (noise, hidden, loss), (other_noise, _, other_loss) = f(x.trace()), f(x.trace())
        hidden = hidden.trace()
        grads = (loss + hidden.sum() + other_loss).backward()
        return grads[x], grads[hidden], grads[noise], grads[other_noise]

    both_ways(scenario)


def test_a_returned_tape_is_freed_and_goes_stale_as_any_other():
    w = nn.parameter(normal(3))
    f = tt.compile(lambda x: (x.trace() * w).sum())
    loss, late = f(normal(3)), f(normal(3))
    assert loss.backward(retain=True)[w].tolist() == loss.backward()[w].tolist()
    with pytest.raises(tt.TapeError, match="retain"):
        loss.backward()
    w.assign(w + 1)
    with pytest.raises(tt.TapeError, match="changed"):
        late.backward()


def test_a_loss_whose_backward_pass_ran_inside_has_no_second_one():
    w = nn.parameter(normal(3))

    @tt.compile
    def step(x):
        loss = (x.trace() * w).sum()
        return loss, loss.backward()

    for _ in range(2):
        loss, _ = step(normal(3))
        penalty = (w * w).sum()
        with pytest.raises(tt.TapeError, match="retain"):
            (loss + penalty).backward()
        assert w in penalty.backward()


def test_backward_inside_cannot_reach_a_history_outside():
    first, second = nn.Linear(2, 2), nn.Linear(2, 1)
    optimizer = optim.SGD(first.parameters() + second.parameters(), lr=0.1)
    step = tt.compile(lambda h: optimizer.backward_step(second(h).sum()))
    step(normal(2).trace())
    with pytest.raises(tt.TapeError, match="history lies outside"):
        step(first(normal(2).trace()))
    assert optimizer.steps == 1


def test_backward_inside_cannot_reach_an_earlier_compiled_result():
    earlier = tt.compile(lambda x: x.exp())(normal(2).trace())
    with pytest.raises(tt.CompileError, match="another compiled function"):
        tt.compile(lambda: earlier.sum().backward())()
