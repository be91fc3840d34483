"""The forms of the integer product that this CPU may not be able to run at least compile to their instructions."""

import llvmlite.binding as llvm
import pytest
from llvmlite import ir

from knnd.kernels.quantized.byte_products import GROUP, TILE, Arithmetic, emit_group, emit_tile
from knnd.kernels.simd import LANES

X86, ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"


def _module(features):
    module, pointer = ir.Module(), ir.IntType(8).as_pointer()
    for name in ("bits8", "bits4", "tile"):
        result = ir.VoidType() if name == "tile" else ir.VectorType(ir.IntType(32), GROUP)
        function = ir.Function(module, ir.FunctionType(result, [ir.IntType(64), *[pointer] * (GROUP + 3)]), name)
        builder, (size, query, starts, target, *rows) = ir.IRBuilder(function.append_basic_block()), function.args
        if name == "tile":
            emit_tile(Arithmetic(builder, features.__contains__, LANES), rows[:TILE], query, size, starts, target)
            builder.ret_void()
        else:
            builder.ret(emit_group(Arithmetic(builder, features.__contains__), name == "bits4", rows, query, size))
    return module


@pytest.mark.parametrize(
    ("triple", "features", "instruction"),
    [
        (X86, ("avx2",), "vpmaddubsw"),
        (X86, ("avx2", "avxvnni"), "vpdpbusd"),
        (X86, ("avx2", "avx512vnni", "avx512vl", "avx512bw"), "vpdpbusd"),
        (ARM, ("neon", "dotprod"), "sdot"),
        (ARM, ("neon",), "mul"),
    ],
)
def test_compiles_for_other_processors(triple, features, instruction):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    try:
        target = llvm.Target.from_triple(triple)
    except RuntimeError:
        pytest.skip(f"this build of LLVM cannot compile for {triple}")
    module = llvm.parse_assembly(str(_module(features)))
    module.verify()
    machine = target.create_target_machine(features=",".join(f"+{feature}" for feature in features))
    assert instruction in machine.emit_assembly(module)
