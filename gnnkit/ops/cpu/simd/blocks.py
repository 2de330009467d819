"""A few vectors held in registers: the accumulator of a small matrix product."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from gnnkit.ops.cpu.simd.lanes import FLOATS, HAS_WIDE_REGISTERS, address, multiply_add, repeat

BLOCK = 8 if HAS_WIDE_REGISTERS else 4

_VECTORS = ir.ArrayType(FLOATS, BLOCK)


class _BlockType(types.Type):
    def __init__(self) -> None:
        super().__init__("float_block")


_block = _BlockType()


@register_model(_BlockType)
class _BlockModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _BlockType) -> None:
        super().__init__(manager, kind, _VECTORS)


def _places(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """Where `array.flat[offset + r * stride]` lies for each r, given (array, offset, stride, ...)."""
    first = address(context, builder, signature.args, values)
    stride = context.cast(builder, values[2], signature.args[2], types.intp)
    return [builder.gep(first, [builder.mul(stride, stride.type(r))]) for r in range(BLOCK)]


def _joined(builder: Any, vectors: Any) -> Any:
    block = _VECTORS(None)
    for r, vector in enumerate(vectors):
        block = builder.insert_value(block, vector, r)
    return block


def _zero_block(typing: Any) -> Any:
    return _block(), lambda *_: _VECTORS(None)


def _load_block(typing: Any, array: Any, offset: Any, stride: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        places = [
            builder.bitcast(p, FLOATS.as_pointer()) for p in _places(context, builder, signature, values)
        ]
        return _joined(builder, [builder.load(place, align=4) for place in places])

    return _block(array, offset, stride), generate


def _store_block(typing: Any, array: Any, offset: Any, stride: Any, block: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for r, place in enumerate(_places(context, builder, signature, values)):
            builder.store(builder.extract_value(values[3], r), builder.bitcast(place, FLOATS.as_pointer()), 4)

    return types.void(array, offset, stride, block), generate


def _add_outer(typing: Any, array: Any, offset: Any, stride: Any, vector: Any, block: Any) -> Any:
    """block[r] + array.flat[offset + r * stride] * vector, for each r."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        factors = [repeat(builder, builder.load(p)) for p in _places(context, builder, signature, values)]
        sums = [
            multiply_add(builder, f, values[3], builder.extract_value(values[4], r))
            for r, f in enumerate(factors)
        ]
        return _joined(builder, sums)

    return _block(array, offset, stride, vector, block), generate


zero_block: Any = intrinsic(_zero_block)
load_block: Any = intrinsic(_load_block)
store_block: Any = intrinsic(_store_block)
add_outer: Any = intrinsic(_add_outer)
