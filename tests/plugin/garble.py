"""Turns sound programs into ill-formed ones that still parse, to see that the plugin survives them."""

import ast
import copy

_ODD_VALUES = """None; ...; -1; 0; 10**30; -(10**30); 99999999999999999999999; 1.5; True; 'ij->'; b''; (); []; {}; [[]]
    (1, (2, None)); [1, 'a']; undefined; lambda: 0; lambda x: x; int; tt; nn.Linear; tt.float16; tt.Cpu; 1 // 0
    slice(1); [i for i in range(10**9)]; tt.zeros(()); tt.zeros((0, 10**18)); tt.ones((2,) * 99)"""
_ODD_TYPES = """Tensor; Tensor[()]; Tensor[int]; Tensor[Shape]; Tensor[Shape[str, None]]; Tensor[Shape[*Bs, *Bs]]
    Tensor[Shape[...]]; Tensor[Shape[int, ...]]; Tensor[Shape[B], B, B, B, B]; Tensor[Shape[Tensor]]; Dim; Dim[()]
    Dim[Dim[Dim[B]]]; Dim[B, B]; Dim[*Bs]; tt.Add[B]; tt.Div[B, Literal[0]]; tt.Sub[B, B]; tt.Mul[str, None]; Loop
    Knot; Literal[-1]; Literal['a']; Literal[1, 2]; Literal[99999999999999999999999]; B | None; 'Undefined'; Bs; None
    nn.Sequential; nn.Sequential[()]; nn.Linear[B]; nn.Module[int]; nn.Conv2d[B, B, B, B, B]; type[Tensor]; Nest"""

_RECURSIVE_ALIASES = """
from typing import Literal, TypeAlias
from typedtensor import Bs, Dim
Loop: TypeAlias = "Tensor[Shape[Loop]]"
Knot: TypeAlias = "tt.Add[Knot, Literal[1]]"
Nest: TypeAlias = "Tensor[Shape[int]] | list[Nest] | nn.Residual[Nest]"
"""


def _one_of(random, options):
    return ast.parse(random.choice(options.replace("\n", ";").split(";")).strip(), mode="eval").body


def _garble_call(random, call, others):
    at = random.randint(0, len(call.args))
    odd = random.choice([_one_of(random, _ODD_VALUES), copy.deepcopy(random.choice(others))])
    match random.randrange(6):
        case 0:
            del call.args[at - 1 : at]
        case 1:
            call.args.insert(at, odd)
        case 2:
            call.args[at:] = [ast.Starred(odd)]
        case 3 if not any(each.arg in ("axis", "dtype") for each in call.keywords):
            call.keywords.append(ast.keyword(random.choice([None, "axis", "dtype"]), odd))
        case _:
            call.args[max(at - 1, 0) : at] = [odd]


def garbled(source, random, rate=0.12):
    tree = ast.parse(source)
    nodes = list(ast.walk(tree))
    arguments = [each for node in nodes if isinstance(node, ast.Call) for each in node.args]
    arguments = [each for each in arguments if not isinstance(each, ast.Starred)]
    methods = [node.attr for node in nodes if isinstance(node, ast.Attribute)]
    for node in nodes:
        if random.random() > rate:
            continue
        match node:
            case ast.Call():
                _garble_call(random, node, arguments)
            case ast.Attribute() if random.random() < 0.2:
                node.attr = random.choice(methods)
            case ast.BinOp():
                setattr(node, random.choice(["left", "right"]), _one_of(random, _ODD_VALUES))
            case ast.Subscript(slice=ast.Tuple() as index):
                index.elts.insert(0, _one_of(random, random.choice([_ODD_VALUES, _ODD_TYPES])))
            case ast.arg():
                node.annotation = _one_of(random, _ODD_TYPES)
            case ast.FunctionDef():
                node.returns = _one_of(random, _ODD_TYPES)
    text = ast.unparse(ast.fix_missing_locations(tree)) + _RECURSIVE_ALIASES
    try:
        compile(text, "garbled", "exec", ast.PyCF_ONLY_AST)
    except SyntaxError:
        return garbled(source, random, rate)
    return text
