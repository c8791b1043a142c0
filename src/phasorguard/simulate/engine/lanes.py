"""A Numba number type that holds LANES values: one for each case, or for each unit of one case.

Equations written for scalars compile to vector instructions, with no loop for the compiler to
vectorise. The functions at the top also work on NumPy arrays, so that a device's initialisation
and its equations can share them.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_cast,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_jitable,
    register_model,
    type_callable,
)

LANES = 8

Value: TypeAlias = Any
"""One number for each case: a vector register in a kernel, an array outside."""
Rows: TypeAlias = Any
"""Consecutive values in memory, reached by position or by name."""

inline = register_jitable(forceinline=True, error_model="numpy", _nrt=False)


def where(condition: Value, chosen: Value, otherwise: Value) -> Value:
    return np.where(condition, chosen, otherwise)


def sqrt(value: Value) -> Value:
    return np.sqrt(value)


def rint(value: Value) -> Value:
    return np.rint(value)


def exp(value: Value) -> Value:
    return np.exp(value)


def log(value: Value) -> Value:
    return np.log(value)


@inline
def minimum(one: Value, other: Value) -> Value:
    return where(one < other, one, other)


@inline
def maximum(one: Value, other: Value) -> Value:
    return where(one > other, one, other)


@inline
def sine_and_cosine(angle: Value) -> tuple[Value, Value]:
    """Taylor series on a half turn, accurate to 1e-11."""
    half_turns = rint(angle * (1 / np.pi))
    rest = angle - half_turns * np.pi
    sign = 1 - 2 * abs(half_turns - 2 * rint(0.5 * half_turns))
    square = rest * rest
    sine = cosine = sign
    for n in range(16, 0, -2):
        sine = sign - sine * (square * (1 / (n * (n + 1))))
        cosine = sign - cosine * (square * (1 / (n * (n - 1))))
    return sine * rest, cosine


class VectorType(types.Type):
    def __init__(self, is_mask: bool) -> None:
        self.is_mask = is_mask
        super().__init__(f"Lanes(is_mask={is_mask})")

    def can_convert_from(self, _context: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Number) and not self.is_mask else None


class RowsType(types.Type):
    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names
        super().__init__(f"Rows({' '.join(names)})")


_NUMBERS, _MASK = VectorType(False), VectorType(True)
_IR_NUMBERS = ir.VectorType(ir.DoubleType(), LANES)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        in_ir = ir.VectorType(ir.IntType(1), LANES) if vector.is_mask else _IR_NUMBERS
        super().__init__(manager, vector, in_ir)


@register_model(RowsType)
class _RowsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, rows: RowsType) -> None:
        super().__init__(manager, rows, _IR_NUMBERS.as_pointer())


@lower_cast(types.Number, VectorType)
def _broadcast(context: Any, builder: Any, source: Any, _target: Any, value: Any) -> Any:
    number = context.cast(builder, value, source, types.float64)
    first = builder.insert_element(_IR_NUMBERS(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _define(function: Callable, operands: tuple[Any, ...], result: Any, emit: Callable) -> None:
    """Let `function` take these operand types, broadcasting plain numbers to vectors."""

    def typer(*given: Any) -> Any:
        fits = len(given) == len(operands) and all(
            actual == wanted or (wanted == _NUMBERS and isinstance(actual, types.Number))
            for actual, wanted in zip(given, operands, strict=True)
        )
        ours = any(isinstance(actual, VectorType) for actual in given)
        return result(*operands) if fits and ours else None

    by_arity = [lambda a: typer(a), lambda a, b: typer(a, b), lambda a, b, c: typer(a, b, c)]
    type_callable(function)(lambda _context: by_arity[len(operands) - 1])
    lower_builtin(function, *operands)(lambda _context, builder, _sig, args: emit(builder, *args))


def _arithmetic(instruction: str) -> Callable:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",))


def _comparison(symbol: str) -> Callable:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


def _llvm_function(name: str) -> Callable:
    def emit(builder: Any, value: Any) -> Any:
        kind = ir.FunctionType(_IR_NUMBERS, [_IR_NUMBERS])
        full_name = f"llvm.{name}.v{LANES}f64"
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, full_name), [value]
        )

    return emit


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _operator in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        _define(_operator, (_NUMBERS, _NUMBERS), _NUMBERS, _arithmetic(_instruction))
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
for _name, _symbol in _COMPARISONS.items():
    _define(getattr(operator, _name), (_NUMBERS, _NUMBERS), _MASK, _comparison(_symbol))
_define(abs, (_NUMBERS,), _NUMBERS, _llvm_function("fabs"))
_define(sqrt, (_NUMBERS,), _NUMBERS, _llvm_function("sqrt"))
_define(rint, (_NUMBERS,), _NUMBERS, _llvm_function("rint"))
_define(exp, (_NUMBERS,), _NUMBERS, _llvm_function("exp"))
_define(log, (_NUMBERS,), _NUMBERS, _llvm_function("log"))
_define(operator.invert, (_MASK,), _MASK, ir.IRBuilder.not_)
_define(operator.neg, (_NUMBERS,), _NUMBERS, ir.IRBuilder.fneg)
_define(operator.and_, (_MASK, _MASK), _MASK, ir.IRBuilder.and_)
_define(operator.or_, (_MASK, _MASK), _MASK, ir.IRBuilder.or_)
_define(where, (_MASK, _NUMBERS, _NUMBERS), _NUMBERS, ir.IRBuilder.select)


@type_callable(where)
def _type_plain_where(_context: Any) -> Callable:
    plain = types.float64(types.boolean, types.float64, types.float64)
    return lambda condition, _one, _other: plain if condition == types.boolean else None


lower_builtin(where, types.boolean, types.float64, types.float64)(
    lambda _context, builder, _sig, args: builder.select(*args)
)


@intrinsic
def any_lane(_typing: Any, condition: Any) -> Any:
    """Whether a mask, or a plain truth value, holds anywhere."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        bits = ir.IntType(LANES if condition == _MASK else 1)
        return builder.icmp_unsigned("!=", builder.bitcast(args[0], bits), bits(0))

    return types.boolean(condition), emit


@intrinsic
def _rotated(_typing: Any, _value: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        order = ir.VectorType(ir.IntType(32), LANES)([*range(1, LANES), 0])
        return builder.shuffle_vector(args[0], args[0], order)

    return _NUMBERS(_NUMBERS), emit


@inline
def highest(value: Value) -> Value:
    """The largest of the lanes, in every lane."""
    for _ in range(LANES - 1):
        value = maximum(value, _rotated(value))
    return value


@inline
def total(value: Value) -> Value:
    """The sum of the lanes, in every lane."""
    result = value
    for _ in range(LANES - 1):
        value = _rotated(value)
        result += value
    return result


def _load(builder: Any, rows: Any, index: Any) -> Any:
    return builder.load(builder.gep(rows, [index]), align=8)


def _store(builder: Any, rows: Any, index: Any, value: Any) -> None:
    builder.store(value, builder.gep(rows, [index]), align=8)


@type_callable(operator.getitem)
def _type_getitem(_context: Any) -> Callable:
    return lambda rows, _: _NUMBERS(rows, types.intp) if isinstance(rows, RowsType) else None


@type_callable(operator.setitem)
def _type_setitem(_context: Any) -> Callable:
    return lambda rows, _index, _value: (
        types.none(rows, types.intp, _NUMBERS) if isinstance(rows, RowsType) else None
    )


lower_builtin(operator.getitem, RowsType, types.intp)(
    lambda _context, builder, _sig, args: _load(builder, *args)
)
lower_builtin(operator.setitem, RowsType, types.intp, VectorType)(
    lambda _context, builder, _sig, args: _store(builder, *args)
)


@infer_getattr
class _RowsAttributes(AttributeTemplate):
    key = RowsType

    def generic_resolve(self, rows: RowsType, name: str) -> Any:
        return _NUMBERS if name in rows.names else None


@lower_getattr_generic(RowsType)
def _getattr(_context: Any, builder: Any, rows: RowsType, pointer: Any, name: str) -> Any:
    return _load(builder, pointer, cgutils.intp_t(rows.names.index(name)))


@lower_setattr_generic(RowsType)
def _setattr(_context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    _store(builder, args[0], cgutils.intp_t(signature.args[0].names.index(name)), args[1])


def rows_named(names: tuple[str, ...]) -> Callable[[Rows, int], Rows]:
    """A kernel function that views rows, or an array of them, from a row on."""

    @intrinsic
    def view(_typing: Any, source: Any, _offset: Any) -> Any:
        def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            first = args[0]
            if isinstance(source, types.Array):
                data = context.make_array(source)(context, builder, first).data
                first = builder.bitcast(data, _IR_NUMBERS.as_pointer())
            return builder.gep(first, [args[1]])

        return RowsType(names)(source, types.intp), emit

    return view


rows_at = rows_named(())


@intrinsic
def numbers_in(_typing: Any, source: Any) -> Any:
    """View a contiguous array as plain numbers, for code that is written for rows."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return context.make_array(source)(context, builder, args[0]).data

    return types.CPointer(types.float64)(source), emit


@intrinsic
def call(_typing: Any, _address: Any, p: Any, x: Any, dx: Any, g: Any) -> Any:
    """Call a device's compiled equations by address, so that each is compiled and cached alone."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [rows.type for rows in args[1:]])
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), args[1:])

    return types.none(types.intp, p, x, dx, g), emit


def aligned_rows(count: int, width: int = LANES) -> np.ndarray:
    """Zeros for `count` rows, end to end. A row of LANES values lies on one cache line."""
    memory = np.zeros(count * width + LANES)
    skip = -memory.ctypes.data // 8 % LANES
    return memory[skip : skip + count * width]
