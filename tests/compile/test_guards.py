"""A compiled function captures again when something that it read has changed, and only then."""

import cProfile
import gc
import pstats
import sys
import textwrap
import types
import weakref

import pytest

import typedtensor as tt
from tests.compile.compare import Counted, both_ways, normal
from typedtensor import nn, optim

PRELUDE = """
import collections, contextvars, copy, dataclasses, functools, operator, os, threading, types
import numpy as np
import typedtensor as tt
from typedtensor import nn

class Box:
    def __init__(self, **values):
        vars(self).update(values)

class Slots:
    __slots__ = ("t",)

class Stack(nn.Module):
    def __init__(self):
        self.blocks = [nn.Linear(2, 2) for _ in range(3)]
    def __call__(self, x):
        for block in self.blocks:
            x = block(x)
        return x

def closure():
    t = 1.0
    def set(value):
        nonlocal t
        t = value
    return (lambda x: sum(x * t for _ in range(2))), set

def linear():
    return nn.Linear(2, 2)
"""

# The state, the function's result, and a change to the state.
CHANGES = {
    "global": ("t = 1.0", "x * t", "t = 5.0"),
    "global of another type": ("t = 1", "x * len(repr(t))", "t = True"),
    "negative zero": ("t = 0.0", "x / t", "t = -0.0"),
    "numpy scalar": ("t = np.float32(1)", "x * float(t)", "t = np.float32(2)"),
    "global of a helper": ("t = 1.0\ndef g(x): return x * t", "g(x)", "t = 5.0"),
    "globals()": ("t = 1.0", "x * globals()['t']", "t = 5.0"),
    "hidden builtin": ("", "x * abs(-2)", "abs = lambda t: t"),
    "helper": ("g = lambda x: x + 1", "g(x)", "g = lambda x: x + 2"),
    "helper's code": ("g = lambda x: x + 1", "g(x)", "g.__code__ = (lambda x: x + 2).__code__"),
    "tensor": ("t = tt.ones((2,))", "x * t", "t = t * 3"),
    "tensor to None": ("t = tt.ones((2,))", "x if t is None else x + t", "t = None"),
    "cell": ("g, set = closure()", "g(x)", "set(5.0)"),
    "cell of a compiled helper": ("g, set = closure(); g = tt.compile(g)", "g(x)", "set(5.0)"),
    "cell of a layer": ("g, set = closure(); m = nn.Sequential(g)", "m(x)", "set(5.0)"),
    "default": ("def g(x, t=1.0): return x * t", "g(x)", "g.__defaults__ = (5.0,)"),
    "keyword default": ("def g(x, *, t=1.0): return x * t", "g(x)", "g.__kwdefaults__['t'] = 5.0"),
    "list as a default": ("ts = [1.0]\ndef g(x, t=ts): return x * t[0]", "g(x)", "ts[0] = 5.0"),
    "partial": ("c = {'t': 1}; g = functools.partial(lambda c, x: x * c['t'], c)", "g(x)", "c['t'] = 5"),
    "attribute": ("c = Box(a=Box(t=1.0))", "x * c.a.t", "c.a.t = 5.0"),
    "attribute on the way": ("c = Box(a=Box(t=1.0))", "x * c.a.t", "c.a = Box(t=5.0)"),
    "namespace": ("c = types.SimpleNamespace(t=1.0)", "x * c.t", "c.t = 5.0"),
    "slot": ("c = Slots(); c.t = 1.0", "x * c.t", "c.t = 5.0"),
    "empty slot": ("c = Slots()", "x * getattr(c, 't', 1.0)", "c.t = 5.0"),
    "class": ("Box.t = 1.0; c = Box()", "x * c.t", "Box.t = 5.0"),
    "class, then its own": ("Box.t = 1.0; c = Box()", "x * c.t", "c.t = 5.0"),
    "type()": ("Box.t = 1.0; c = Box(t=2.0)", "x * type(c).t", "Box.t = 5.0"),
    "super()": (
        "Box.t = 1.0\nclass Sub(Box):\n t = 2\n def g(self): return super().t\nc = Sub()",
        "x * c.g()",
        "Box.t = 5.0",
    ),
    "method": ("Box.g = lambda self: 1; c = Box()", "x * c.g()", "Box.g = lambda self: 2"),
    "__call__": ("m = Stack()", "m(x)", "Stack.__call__ = lambda self, x: x"),
    "python module": ("c = types.ModuleType('c'); c.t = 1.0", "x * c.t", "c.t = 5.0"),
    "thread local": ("c = threading.local(); c.t = 1.0", "x * c.t", "c.t = 5.0"),
    "context variable": ("c = contextvars.ContextVar('c'); c.set(1.0)", "x * c.get()", "c.set(5.0)"),
    "absent": ("c = Box()", "x * getattr(c, 't', 1.0)", "c.t = 5.0"),
    "deleted": ("c = Box(t=1)", "x * (2 + hasattr(c, 't'))", "del c.t"),
    "computed name": ("c = Box(t0=1.0); i = 0", "x * getattr(c, f't{i}')", "c.t0 = 5.0"),
    "attrgetter": ("c = Box(t=1.0); get = operator.attrgetter('t')", "x * get(c)", "c.t = 5.0"),
    "dotted name": ("c = Box(a=Box(t=1.0))", "x * functools.reduce(getattr, 'a.t'.split('.'), c)", "c.a.t = 5.0"),
    "format": ("c = Box(t=1)", "x * len('{0.t}'.format(c))", "c.t = 100"),
    "method of a dict": ("d = {'t': 1.0}; get = d.get", "x * get('t')", "d['t'] = 5.0"),
    "item that was missing": (
        "ts = []\ndef g():\n try: return ts[0]\n except IndexError: return 1",
        "x * g()",
        "ts += [5]",
    ),
    "vars": ("c = Box(t=1.0)", "x * vars(c)['t']", "c.t = 5.0"),
    "__dict__": ("c = Box(t=1.0)", "x * c.__dict__['t']", "c.t = 5.0"),
    "asdict": ("c = dataclasses.make_dataclass('C', ['t'])(1.0)", "x * dataclasses.asdict(c)['t']", "c.t = 5.0"),
    "property": ("Box.t = property(lambda self: self.u * 2); c = Box(u=1.0)", "x * c.t", "c.u = 5.0"),
    "__getattr__": ("Box.__getattr__ = lambda self, k: self.d[k]; c = Box(d={'t': 1})", "x * c.t", "c.d['t'] = 5"),
    "of a result": ("c = Box(t=1.0); g = lambda: c", "x * g().t", "c.t = 5.0"),
    "of either": ("c = Box(t=1.0)", "x * (c or None).t", "c.t = 5.0"),
    "of an item": ("cs = [Box(t=1.0)]; i = 1", "x * cs[i - 1].t", "cs[0].t = 5.0"),
    "in a comprehension": ("cs = [Box(t=1.0), Box(t=1.0)]", "x * sum([c.t for c in cs])", "cs[1].t = 5.0"),
    "item": ("ts = [1.0, 2.0]", "x * ts[-1]", "ts.append(5.0)"),
    "length": ("ts = [1.0]", "x * len(ts)", "ts.append(5.0)"),
    "nested lists": ("ts = [[1.0, 2.0]]", "x * tt.tensor(ts)", "ts[0][1] = 5.0"),
    "list in a tuple": ("ts = ([1.0], 2)", "x * sum(ts[0])", "ts[0].append(5.0)"),
    "named tuple": ("C = collections.namedtuple('C', 't'); c = C(1.0)", "x * c.t", "c = C(5.0)"),
    "entry": ("d = {'t': 1.0}", "x * d['t']", "d['t'] = 5.0"),
    "absent entry": ("d = {}", "x * d.get('t', 1.0)", "d['t'] = 5.0"),
    "key": ("d = {}", "x * (2 + ('t' in d))", "d['t'] = 5.0"),
    "values": ("d = {'t': 1.0}", "x * sum(d.values())", "d['u'] = 5.0"),
    "keywords": ("d = {'t': 1.0}; g = lambda t: t", "x * g(**d)", "d['t'] = 5.0"),
    "UserDict": ("d = collections.UserDict(t=1.0)", "x * d['t']", "d['t'] = 5.0"),
    "set": ("s = {1}", "x * (2 + (3 in s))", "s.add(3)"),
    "deque": ("q = collections.deque([1.0])", "x * q[0]", "q.appendleft(5.0)"),
    "array": ("a = np.ones(2, np.float32)", "x * tt.tensor(a)", "a[1] = 5"),
    "element of an array": ("c = Box(a=np.ones((2, 2)))", "x * float(c.a[1, 0])", "c.a *= 5"),
    "method of an array": ("d = {'a': [np.ones(2)]}", "x * float(d['a'][0].sum())", "d['a'][0][0] = 5"),
    "view of an array": ("a = np.ones(4); v = a[::2]", "x * float(np.sum(v))", "a[2] = 5"),
    "shape of an array": ("a = np.ones((2, 3))", "x * len(a)", "a = a.T"),
    "array.array": ("import array; a = array.array('f', [1])", "x * a[0]", "a[0] = 5"),
    "model": ("m = linear()", "m(x)", "m = linear()"),
    "block": ("m = Stack()", "m(x)", "m.blocks[1] = linear()"),
    "one more block": ("m = Stack()", "m(x)", "m.blocks.append(linear())"),
    "weight": ("m = Stack()", "m(x)", "m.blocks[2].weight = linear().weight"),
    "parameters()": ("m = Stack()", "x * sum(p.sum() for p in m.parameters())", "m.extra = linear()"),
    "long argument": (
        "c = Box(t=1.0)\nexec('def g(): return ' + ''.join(f'a{i} if not c else ' for i in range(300)) + 'c.t')",
        "x * g()",
        "c.t = 5.0",
    ),
}

# The state, the function's body, and what happens between calls.
NO_CHANGES = {
    "counter": ("c = Box(n=0, t=2)", "c.n += 1; return x * c.t", ""),
    "counter, written out": ("c = Box(n=0)", "c.n = c.n + 1", ""),
    "counter that starts absent": ("c = Box()", "c.n = getattr(c, 'n', 0) + 1", ""),
    "global counter": ("n = 0", "global n; n += 1", ""),
    "counter in a list": ("n = [0]", "n[0] += 1", ""),
    "counter in a dict": ("d = {'n': 0, 't': 2}", "d['n'] += 1; return x * d['t']", ""),
    "counter by get": ("d = {}", "d['n'] = d.get('n', 0) + 1", ""),
    "counter of a module": ("m = Stack(); m.n = 0", "m.n += 1; return m(x) * len(m.parameters())", ""),
    "counter beside a computed name": ("c = Box(n=0, t0=2); i = 0", "c.n += 1; return x * getattr(c, f't{i}')", ""),
    "log": ("log = []", "log.append(x.shape)", "log.append(1)"),
    "optional log": ("c = Box(log=[])", "if c.log is not None: c.log.append(1)", ""),
    "log by +=": ("c = Box(log=[])", "c.log += [1]", ""),
    "log of a helper": ("log = []\ndef g(log, t): log.append(t)", "g(log, x.shape[0] + 1)", ""),
    "counting iterator": ("import itertools; n = itertools.count()", "next(n)", ""),
    "own iterator": ("", "return x * next(t for t in (2, 3))", ""),
    "own random generator": ("import numpy.random", "r = np.random.default_rng(0); return x * r.normal()", ""),
    "logging": ("import logging", "logging.getLogger('guards').warning('here')", ""),
    "temporaries": ("", "c = Box(n=[1]); c.n = c.n + [len(c.n)]; return x * sum(c.n)", ""),
    "own array": ("", "a = np.ones(2); a[0] = 3; return x * float(a.sum())", ""),
    "layout of an array": ("a = np.zeros((2, 1 << 21))", "return x * len(a) * a.shape[0]", "a[0, 0] += 1"),
    "other attribute": ("c = Box(n=0, t=2)", "return x * c.t", "c.n += 1"),
    "other entry": ("d = {'n': 0, 't': 2}; g = lambda d: d['t']", "return x * g(d) * d.get('t')", "d['n'] += 1"),
    "branch not taken": ("n = 0; debug = False", "return x * n if debug else x", "n += 1"),
    "equal value": ("t = 0.5; s = (1, 2)", "return x * t * s[0]", "t = float('0.5'); s = tuple([1, 2])"),
}


def program(state, body):
    namespace = {"__name__": "program"}
    exec(f"{PRELUDE}\n{state}\ndef f(x):\n{textwrap.indent(body, ' ')}", namespace)
    return namespace


@pytest.mark.parametrize(("state", "result", "change"), CHANGES.values(), ids=CHANGES)
def test_a_change_takes_effect(state, result, change):
    def scenario(compile):
        namespace, x = program(state, f"return {result}"), normal(2)
        f = compile(namespace["f"])
        before = f(x), f(x)
        exec(change, namespace)
        return *before, f(x), f(x)

    first, *_, last = both_ways(scenario, captures=2)
    assert first.tolist() != last.tolist()


@pytest.mark.parametrize(("state", "body", "between"), NO_CHANGES.values(), ids=NO_CHANGES)
def test_what_no_result_depends_on_captures_nothing(state, body, between):
    def scenario(compile):
        namespace, x = program(state, body), normal(2)
        f = compile(namespace["f"])
        return [(f(x), exec(between, namespace)) for _ in range(4)]

    both_ways(scenario)


@pytest.mark.parametrize(
    ("state", "body"),
    [
        ("c = Box(n=0)", "c.n += 1; return x * c.n"),
        ("c = Box(n=0)", "c.n += 1; c.t = 0.5 ** c.n; return x * c.t"),
        ("c = Box(on=True)", "c.on = not c.on; return x if c.on else -x"),
        ("ts = [1, 2, 3, 4, 5]", "return x * ts.pop()"),
        ("log = []", "log.append(1); return x * len(log)"),
        ("log = []", "global log; log += [1]; return x * len(log)"),
        ("n = 0", "global n; return x * (n := n + 1)"),
        ("d = {'ab': 1}; a = 'a'", "d[a + 'b'] += 1; return x * d['ab']"),
        ("c = Box(n=0); g = lambda: c", "g().n += 1; return x * g().n"),
        ("a = np.zeros(1)", "a[0] += 1; return x * float(a[0])"),
        ("a = np.ones(1 << 22)", "return x * float(a[0])"),
        ("batches = iter(range(9))", "return x * next(batches)"),
        ("import random; random.seed(0)", "return x * random.random()"),
        ("np.random.seed(0)", "return x * np.random.rand()"),
        ("rng = np.random.default_rng(0)", "return x * rng.normal()"),
    ],
)
@pytest.mark.filterwarnings("ignore:tt.compile")
def test_a_function_that_changes_what_it_depends_on_is_not_replayed(state, body):
    both_ways(lambda compile: [f(normal(2)) for f in [compile(program(state, body)["f"])] * 5], captures=5)


@pytest.mark.parametrize("kind", ["Box", "Slots"])
def test_attributes_of_an_argument_are_guarded(kind):
    config, f, x = program("", "pass")[kind](), tt.compile(lambda x, config: x * config.t), tt.tensor(1.0)
    for config.t in (1.0, 5.0, 1.0):
        assert f(x, config).item() == config.t


def test_a_name_that_is_imported_inside_is_guarded(monkeypatch):
    monkeypatch.setitem(sys.modules, "settings", settings := types.ModuleType("settings"))
    f = tt.compile(program("", "from settings import t; return x * t")["f"])
    for settings.t in (1.0, 5.0):
        assert f(tt.tensor(1.0)).item() == settings.t


def test_the_environment_is_guarded(monkeypatch):
    f = tt.compile(program("", "return x * int(os.environ.get('FACTOR', 1))")["f"])
    assert f(tt.tensor(1.0)).item() == 1
    monkeypatch.setenv("FACTOR", "5")
    assert f(tt.tensor(1.0)).item() == 5


def test_a_new_model_and_optimizer_are_trained():
    def scenario(compile):
        step = compile(lambda x: optimizer.backward_step(model(x.trace()).square().sum()))
        states = []
        for _ in range(2):
            model = nn.Linear(2, 2)
            for lr in (0.1, 0.2):
                optimizer = optim.Adam(model.parameters(), lr=lr)
                step(normal(2)), step(normal(2))
                states.append(model.state_dict())
        return states

    both_ways(scenario, captures=4)


def test_guards_keep_no_model_alive():
    class Model(nn.Module):
        def __init__(self):
            self.layer = nn.Linear(2, 2)
            self.steps = [nn.Sequential(lambda x: self.layer(x))]

        @tt.compile
        def __call__(self, x):
            return self.steps[0](x)

    model = Model()
    model(normal(2))
    memory = weakref.ref(model.layer.weight._data.memory)
    del model
    gc.collect()
    assert memory() is None


def doubled(x):
    return x * 2


def test_a_profiler_goes_on_working():
    with cProfile.Profile() as profile:
        tt.compile(doubled)(normal(2))
        doubled(normal(2))
    assert [calls for (_, _, name), (calls, *_) in pstats.Stats(profile).stats.items() if name == "doubled"] == [2]


def test_a_debugger_goes_on_working():
    def debugger(frame, event, argument):
        if frame.f_code is doubled.__code__:
            events.append(event)
            return debugger
        return None

    events, scale, outer = [], 1.0, sys.gettrace()
    f, x = tt.compile(lambda x: doubled(x) * scale), tt.tensor(1.0)
    sys.settrace(debugger)
    try:
        f(x)
        assert sys.gettrace() is debugger
    finally:
        sys.settrace(outer)
    scale = 5.0
    assert (events, f(x).item()) == (["call", "line", "return"], 10)


def test_a_capture_that_a_debugger_takes_over_is_not_replayed():
    counted, outer = Counted(), sys.gettrace()
    f = counted(lambda: sys.settrace(None))  # as `breakpoint()` and then `continue` do
    f(), f()
    sys.settrace(outer)
    assert counted.runs == 2


def test_a_closure_that_the_collector_hides_gives_no_stale_result():
    scale = 1.0
    mapped = tt.vmap(lambda x: x * scale)
    compiled, x = tt.compile(lambda x: mapped(x)), tt.ones((1,))
    gc.freeze()
    with pytest.warns(RuntimeWarning, match="runs in eager mode"):
        assert [compiled(x).item() for _ in range(3)] == [1] * 3
    scale = 5.0
    assert compiled(x).item() == 5
