"""SymPy expressions as straight-line torch programs.

Constants are folded and equal subexpressions shared. Whatever does not depend on the `variables` is computed once,
when the program is bound to its points.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import sympy as sp
import torch
from torch import Tensor

from pdesym.errors import PdesymError
from pdesym.symbolic.nodes import Tabulated
from pdesym.symbolic.numeric import FUNCTIONS, REWRITES, evaluate
from pdesym.symbolic.special import SPECIAL

Step = tuple[int, Callable[..., Any], tuple[int, ...]]
Bound = Callable[[Sequence[Tensor]], list[Tensor]]
_Z = sp.Dummy(real=True)


class Program:
    def __init__(self, outputs: Sequence[sp.Expr], variables: Sequence[sp.Symbol]) -> None:
        self._variables = tuple(variables)
        self._slots: dict[sp.Basic, int] = {symbol: slot for slot, symbol in enumerate(variables)}
        self._count = len(variables)
        self._constants: dict[int, float | bool] = {}
        self._inputs: dict[sp.Symbol, int] = {}
        self._once: list[Step] = []
        self._each: list[Step] = []
        self._varying = set(range(len(variables)))
        self._outputs = [self._visit(output) for output in outputs]

    def bind(self, inputs: Mapping[sp.Symbol, Tensor], like: Tensor) -> Bound:
        """A function of the variables. An output that is constant comes back as a 0-d tensor like `like`."""
        slots: list[Any] = [None] * self._count
        for slot, constant in self._constants.items():
            slots[slot] = like.new_full((), constant, dtype=torch.bool if isinstance(constant, bool) else torch.float64)
        for symbol, slot in self._inputs.items():
            slots[slot] = inputs[symbol]
        _run(self._once, slots)
        needed = {*self._outputs, *(slot for _, _, operands in self._each for slot in operands)} - self._varying
        kept = [_cast(value, like) if slot in needed else None for slot, value in enumerate(slots)]

        def run(variables: Sequence[Tensor]) -> list[Tensor]:
            values: list[Any] = [*variables, *kept[len(variables) :]]
            _run(self._each, values)
            return [values[slot] for slot in self._outputs]

        return run

    def _visit(self, node: sp.Basic) -> int:
        if node not in self._slots:
            self._slots[node] = self._compile(node)
        return self._slots[node]

    def _compile(self, node: sp.Basic) -> int:
        if node.is_Symbol:
            self._inputs[node] = self._new_slot()
            return self._inputs[node]
        if node.is_number or node in (sp.true, sp.false):
            slot = self._new_slot()
            self._constants[slot] = evaluate(node, {}).item()
            return slot
        if type(node) in REWRITES:
            return self._visit(REWRITES[type(node)](*node.args))
        if node.is_Add or node.is_Mul:
            slots = sorted(map(self._visit, node.args), key=self._varying.__contains__)
            return reduce(lambda a, b: self._emit(operator.add if node.is_Add else operator.mul, a, b), slots)
        if node.is_Pow and node.exp.is_Number:
            exponent = float(node.exp)
            return self._emit(lambda base: base**exponent, self._visit(node.base))
        if isinstance(node, Tabulated):
            return self._emit(lambda at: _look_up(at, node.args[0].value, int(node.args[2])), self._visit(node.args[1]))
        if isinstance(node, SPECIAL):
            table = partial(_special, node.func(*node.args[:-1], _Z))
            return self._emit(lambda at: _look_up(at, table, 0), self._visit(node.args[-1]))
        if isinstance(node, sp.Piecewise):
            return self._branches(node)
        if isinstance(node, sp.sign):
            return self._emit(lambda a: a.sign().where(~a.isnan(), a), self._visit(node.args[0]))
        function = getattr(torch, (FUNCTIONS | {sp.Pow: "pow", sp.Eq: "eq"}).get(type(node), ""), None)
        if function is None:
            raise PdesymError(f"`{node}` cannot be evaluated as a number")
        slots = list(map(self._visit, node.args))
        return (
            self._emit(function, *slots) if len(slots) == 1 else reduce(lambda a, b: self._emit(function, a, b), slots)
        )

    def _branches(self, node: sp.Piecewise) -> int:
        """Each branch reads gated copies of its symbols, so that a NaN where it is not taken reaches no gradient."""
        taken, choices = sp.false, []
        for value, condition in node.args:
            # With its negations pushed inward, a condition that NaN leaves open takes no branch.
            gate, copies = self._visit((condition & ~taken).to_nnf(False)), {}
            for symbol in sorted(value.free_symbols, key=sp.default_sort_key):
                copies[symbol] = sp.Dummy(real=True)
                self._slots[copies[symbol]] = self._emit(_gated, gate, self._visit(symbol))
            choices.append((gate, self._visit(value.xreplace(copies))))
            taken |= condition
        result = self._visit(sp.nan)
        for gate, value in choices:
            result = self._emit(torch.where, gate, value, result)
        return result

    def _new_slot(self) -> int:
        self._count += 1
        return self._count - 1

    def _emit(self, function: Callable[..., Any], *operands: int) -> int:
        slot = self._new_slot()
        if self._varying.intersection(operands):
            self._varying.add(slot)
        (self._each if slot in self._varying else self._once).append((slot, function, operands))
        return slot


def _run(steps: Sequence[Step], slots: list[Any]) -> None:
    for slot, function, operands in steps:
        slots[slot] = function(*[slots[operand] for operand in operands])


def _cast(value: Tensor, like: Tensor) -> Tensor:
    return value.to(like.dtype) if value.is_floating_point() else value


def _gated(gate: Tensor, value: Tensor) -> Tensor:
    return torch.where(gate, value, value.detach())


def _special(function: sp.Expr, values: Any, order: int) -> Any:
    """SciPy has these to full precision, and torch has not."""
    return evaluate(function.diff(_Z, order), {_Z: values})


class _Lookup(torch.autograd.Function):
    """A table's value or derivative, differentiable to any order."""

    @staticmethod
    def forward(at: Tensor, table: Any, order: int) -> Tensor:
        return at.new_tensor(table(at.detach().cpu().numpy(), order))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        at, ctx.table, ctx.order = inputs
        ctx.save_for_backward(at)
        ctx.save_for_forward(at)

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> tuple[Tensor, None, None]:
        return _Lookup.jvp(ctx, *cotangents), None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> Tensor:
        return tangents[0] * _look_up(ctx.saved_tensors[0], ctx.table, ctx.order + 1)

    @staticmethod
    def vmap(info: Any, in_dims: Any, *arguments: Any) -> tuple[Tensor, int]:
        return _look_up(*arguments), in_dims[0]


_look_up: Callable[[Tensor, Any, int], Tensor] = _Lookup.apply
