"""Integer dot products of quantised vectors. Every CPU gets the same sums, by the best instruction that it has.

AVX2 has no instruction that adds byte products to 32-bit sums. Widening after every step would halve its speed, so
there a *partial* sum is a pair of 16-bit lanes, and the callers below say why theirs cannot overflow.
"""

from collections.abc import Callable
from typing import Any

import llvmlite.binding
from llvmlite import ir
from numba import types
from numba.core import cgutils

from knnd.kernels.compiler.jit import intrinsic
from knnd.kernels.compiler.vector_type import INT32, VectorType, call_llvm, has_feature, shuffled
from knnd.kernels.simd import LANES, address

ZERO_8BIT, ZERO_4BIT = 64, 8  # The stored value that stands for 0.
STEP = 64  # Coordinates. An 8-bit row has a byte for each; a 4-bit row has coordinates i and i + 32 in byte i.
GROUP = 8  # Rows that meet one query at a time.
TILE = 6  # Rows that meet LANES queries at a time.
STRETCH = 128  # Coordinates whose products a tile keeps in partial sums.

_INT8, _INT16, _INT64 = ir.IntType(8), ir.IntType(16), ir.IntType(64)
_STEPS_4BIT = 8  # A partial lane then holds at most 8 * 4 * 15 * 63.


def _filled(element: Any, count: int, value: int) -> Any:
    return ir.Constant(ir.VectorType(element, count), [value] * count)


class Arithmetic:
    """Emits byte products in the instructions that the CPU has.

    Sums of four products to a 32-bit lane: one factor from 0 to 127, the other from -63 to 63.
    """

    def __init__(self, builder: Any, has: Callable[[str], bool], lanes: int = 8) -> None:
        self.builder, self.lanes = builder, 4 if has("dotprod") else lanes if has("avx512vnni") else 8
        self.zero = _filled(INT32, self.lanes, 0)
        self.bytes, self._halves = ir.VectorType(_INT8, 4 * self.lanes), ir.VectorType(_INT16, 2 * self.lanes)
        self._instruction = None
        if has("dotprod"):
            self._instruction = "llvm.aarch64.neon.sdot.v4i32.v16i8"
        elif has("avxvnni") or (has("avx512vnni") and has("avx512vl")):
            self._instruction = f"llvm.x86.avx512.vpdpbusd.{32 * self.lanes}"
        self._in_halves = has("avx2") and not self._instruction

    def load(self, pointer: Any, offset: Any, kind: Any = None) -> Any:
        place = self.builder.gep(self.builder.bitcast(pointer, _INT8.as_pointer()), [offset])
        return self.builder.load(self.builder.bitcast(place, (kind or self.bytes).as_pointer()), align=1)

    def add_products(self, partial: Any, unsigned: Any, signed: Any) -> Any:
        builder, words = self.builder, self.zero.type
        if self._in_halves:
            pairs = call_llvm(builder, "llvm.x86.avx2.pmadd.ub.sw", self._halves, unsigned, signed)
            return builder.bitcast(builder.add(builder.bitcast(partial, self._halves), pairs), words)
        if self._instruction:
            # Until LLVM 22, x86 took its bytes as words.
            as_words = "x86" in self._instruction and llvmlite.binding.llvm_version_info < (22,)
            factors = [builder.bitcast(factor, words if as_words else self.bytes) for factor in (unsigned, signed)]
            return call_llvm(builder, self._instruction, words, partial, *factors)
        wide = ir.VectorType(_INT16, self.bytes.count)
        products = builder.mul(builder.zext(unsigned, wide), builder.sext(signed, wide))
        fours = _add_neighbours(builder, _add_neighbours(builder, products))
        return builder.add(partial, builder.sext(fours, words))

    def widened(self, partial: Any) -> Any:
        if not self._in_halves:
            return partial
        halves, ones = self.builder.bitcast(partial, self._halves), _filled(_INT16, 16, 1)
        return call_llvm(self.builder, "llvm.x86.avx2.pmadd.wd", self.zero.type, halves, ones)


def _arithmetic(context: Any, builder: Any, lanes: int = 8) -> Arithmetic:
    return Arithmetic(builder, lambda feature: has_feature(context, feature), lanes)


def _add_neighbours(builder: Any, vector: Any) -> Any:
    count = vector.type.count
    return builder.add(*(shuffled(builder, vector, vector, range(first, count, 2)) for first in (0, 1)))


def _totals(builder: Any, vectors: list[Any]) -> Any:
    """Lane i is the sum of the lanes of vectors[i]. Shuffles stay within 128 bits for as long as they can."""
    lanes = vectors[0].type.count

    def halved(parts: list[Any], picks: list[int], gap: int) -> list[Any]:
        blocks = [block + pick % 4 + pick // 4 * lanes for block in range(0, lanes, 4) for pick in picks]
        return [
            builder.add(shuffled(builder, *pair, blocks), shuffled(builder, *pair, [lane + gap for lane in blocks]))
            for pair in zip(parts[::2], parts[1::2], strict=True)
        ]

    low, high = halved(halved(vectors, [0, 4, 1, 5], 2), [0, 1, 4, 5], 2)
    blocks = [[start + i for start in (block, block + lanes) for i in range(4)] for block in range(0, lanes, 4)]
    first, *others = (shuffled(builder, low, high, picks) for picks in blocks)
    return builder.add(first, *others) if others else first


def _rows(context: Any, builder: Any, kinds: Any, values: Any, count: int) -> list[Any]:
    """Pointers to the rows nodes[at : at + count] of a matrix, given the arguments (matrix, nodes, at)."""
    width = builder.extract_value(context.make_array(kinds[0])(context, builder, values[0]).shape, 1)
    nodes = address(context, builder, kinds[1], values[1], values[2], count)
    numbers = [builder.zext(builder.load(builder.gep(nodes, [INT32(i)])), _INT64) for i in range(count)]
    return [address(context, builder, kinds[0], values[0], builder.mul(number, width), 1) for number in numbers]


def _variables(builder: Any, values: list[Any]) -> list[Any]:
    return [cgutils.alloca_once_value(builder, value) for value in values]


def _add_step(math: Arithmetic, is_4bit: bool, rows: list[Any], query: Any, step: Any, sums: list[Any]) -> None:
    """Emit the products of STEP coordinates of each row and the query.

    8-bit sums are widened at once, after at most 4 * 127 * 63. 4-bit ones stay partial.
    """
    builder, size = math.builder, math.bytes.count
    start = builder.mul(step, _INT64(STEP // 2 if is_4bit else STEP))
    in_query = [builder.add(builder.mul(step, _INT64(STEP)), _INT64(at)) for at in range(0, STEP, size)]
    factors = [builder.sub(math.load(query, at), _filled(_INT8, size, ZERO_8BIT)) for at in in_query]
    for row, total in zip(rows, sums, strict=True):
        parts = [math.load(row, builder.add(start, _INT64(at))) for at in range(0, STEP >> is_4bit, size)]
        if is_4bit:
            low = [builder.and_(part, _filled(_INT8, size, 15)) for part in parts]
            parts = low + [builder.lshr(part, _filled(_INT8, size, 4)) for part in parts]
        partial = builder.load(total) if is_4bit else math.zero
        for part, factor in zip(parts, factors, strict=True):
            partial = math.add_products(partial, part, factor)
        builder.store(partial if is_4bit else builder.add(builder.load(total), math.widened(partial)), total)


def emit_group(math: Arithmetic, is_4bit: bool, rows: list[Any], query: Any, steps: Any) -> Any:
    """Emit the loop that multiplies GROUP rows with one query, and return the vector of their sums."""
    builder = math.builder
    (result,) = _variables(builder, [_filled(INT32, GROUP, 0)])
    stride = _INT64(_STEPS_4BIT) if is_4bit else steps
    with cgutils.for_range_slice(builder, _INT64(0), steps, stride) as (first, _):
        sums, last = _variables(builder, [math.zero] * GROUP), builder.add(first, stride)
        last = builder.select(builder.icmp_signed("<", last, steps), last, steps)
        with cgutils.for_range(builder, last, first) as loop:
            _add_step(math, is_4bit, rows, query, loop.index, sums)
        wide = [math.widened(builder.load(total)) if is_4bit else builder.load(total) for total in sums]
        builder.store(builder.add(builder.load(result), _totals(builder, wide)), result)
    return builder.load(result)


def _group_products(is_4bit: bool) -> Any:
    def typer(typing: Any, matrix: Any, nodes: Any, at: Any, query: Any) -> Any:
        """Stored values of the rows nodes[at : at + GROUP], times an 8-bit row `query` less ZERO_8BIT."""

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            row = context.make_array(query)(context, builder, values[3])
            rows, steps = _rows(context, builder, signature.args, values, GROUP), builder.udiv(row.nitems, _INT64(STEP))
            return emit_group(_arithmetic(context, builder), is_4bit, rows, row.data, steps)

        return VectorType(types.int32, GROUP)(matrix, nodes, types.intp, query), emit

    return intrinsic(typer)


products_8bit, products_4bit = _group_products(False), _group_products(True)


def emit_tile(math: Arithmetic, rows: list[Any], panel: Any, words: Any, starts: Any, target: Any) -> None:
    """Emit the loops of `tile_products`."""
    builder, size = math.builder, math.bytes.count
    pieces = [_INT64(at) for at in range(0, 4 * LANES, size)]
    target = builder.bitcast(target, math.zero.type.as_pointer())
    count = len(rows) * len(pieces)

    def line(pointer: Any, index: Any, kind: Any) -> list[Any]:
        return [math.load(pointer, builder.add(builder.mul(index, _INT64(4 * LANES)), at), kind) for at in pieces]

    with cgutils.for_range_slice(builder, _INT64(0), words, _INT64(STRETCH // 4)) as (first, stretch):
        sums = _variables(builder, line(starts, stretch, math.zero.type) * len(rows))
        last = builder.add(first, _INT64(STRETCH // 4))
        with cgutils.for_range(
            builder, builder.select(builder.icmp_signed("<", last, words), last, words), first
        ) as loop:
            factors, totals = line(panel, loop.index, math.bytes), iter(sums)
            for row in rows:
                word = math.load(row, builder.mul(loop.index, _INT64(4)), ir.VectorType(INT32, 1))
                spread = builder.bitcast(shuffled(builder, word, word, [0] * math.lanes), math.bytes)
                for factor, total in zip(factors, totals, strict=False):
                    builder.store(math.add_products(builder.load(total), spread, factor), total)
        for i, total in enumerate(sums):
            before = builder.gep(target, [builder.add(builder.mul(stretch, _INT64(count)), _INT64(i))])
            after = builder.add(builder.load(before, align=4), math.widened(builder.load(total)))
            builder.store(after, builder.gep(before, [INT32(count)]), align=4)


@intrinsic
def tile_products(typing: Any, matrix: Any, nodes: Any, at: Any, panel: Any, starts: Any, target: Any) -> Any:
    """Fill target[-1, TILE, LANES] with the products of the 8-bit rows nodes[at : at + TILE] and LANES queries.

    target[0] is zero, and each stretch of coordinates adds its share to the entry before it.

    panel[word, query] holds four signed coordinates. Partial sums wrap, so only their final values must fit 16 bits:
    each starts from starts[stretch, query], which cancels ZERO_8BIT, and `codes.encode` bounds what is left.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pairs = zip(signature.args[3:], values[3:], strict=True)
        queries, first, results = (context.make_array(kind)(context, builder, value) for kind, value in pairs)
        rows, words = _rows(context, builder, signature.args, values, TILE), builder.extract_value(queries.shape, 0)
        emit_tile(_arithmetic(context, builder, LANES), rows, queries.data, words, first.data, results.data)

    return types.void(matrix, nodes, types.intp, panel, starts, target), emit


@intrinsic
def cancel_zero(typing: Any, partial: Any, word: Any) -> Any:
    """`partial` less ZERO_8BIT times the four signed bytes in `word`, in the form that `tile_products` starts from."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        math = _arithmetic(context, builder)
        before, coordinates = (builder.insert_element(math.zero, value, INT32(0)) for value in values)
        negated = builder.sub(_filled(_INT8, math.bytes.count, 0), builder.bitcast(coordinates, math.bytes))
        after = math.add_products(before, _filled(_INT8, math.bytes.count, ZERO_8BIT), negated)
        return builder.extract_element(after, INT32(0))

    return types.int32(types.int32, types.int32), emit


@intrinsic
def group_column(typing: Any, matrix: Any, nodes: Any, at: Any, column: Any) -> Any:
    """Gather matrix[nodes[at : at + GROUP], column] into a vector."""
    vector = VectorType(matrix.dtype, GROUP)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = ir.Constant(context.get_value_type(vector), None)
        for lane, row in enumerate(_rows(context, builder, signature.args, values, GROUP)):
            result = builder.insert_element(result, builder.load(builder.gep(row, [values[3]])), INT32(lane))
        return result

    return vector(matrix, nodes, types.intp, types.intp), emit


@intrinsic
def group_pair(typing: Any, matrix: Any, nodes: Any, at: Any) -> Any:
    """The `group_column` of each of the first two columns of a float32 matrix, at half the loads."""
    result = types.UniTuple(VectorType(matrix.dtype, GROUP), 2)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows, halves = _rows(context, builder, signature.args, values, GROUP), []
        for lanes in ((0, 1, 4, 5), (2, 3, 6, 7)):  # So that the last shuffles stay within 128 bits.
            half = ir.Constant(ir.VectorType(ir.DoubleType(), 4), None)
            for place, lane in enumerate(lanes):
                both = builder.load(builder.bitcast(rows[lane], ir.DoubleType().as_pointer()), align=4)
                half = builder.insert_element(half, both, INT32(place))
            halves.append(builder.bitcast(half, context.get_value_type(result.dtype)))
        picks = (0, 2, 8, 10, 4, 6, 12, 14)
        columns = [shuffled(builder, halves[0], halves[1], [pick + column for pick in picks]) for column in (0, 1)]
        return context.make_tuple(builder, result, columns)

    return result(matrix, nodes, types.intp), emit
