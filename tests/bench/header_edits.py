"""Edits of ggml's common headers, of the kinds that upstream makes every week."""

from collections.abc import Callable
from pathlib import Path

COMMON = "ggml/src/ggml-cuda/common.cuh"


def replace(file: Path, old: str, new: str) -> None:
    text = file.read_text()
    assert old in text, f"{file} has no {old}"
    file.write_text(text.replace(old, new))


def new_field(repo: Path) -> None:
    start = "struct ggml_backend_cuda_context {\n"
    replace(repo / COMMON, start, start + "    int added_field = 0;\n")


def new_operation(repo: Path) -> None:
    """This header is read by the CPU's code and by the tests too."""
    replace(repo / "ggml/include/ggml.h", "        GGML_OP_GLU,\n", "        GGML_OP_ADDED,\n        GGML_OP_GLU,\n")
    for old in ('    "GLU",\n', '    "glu(x)",\n'):
        replace(repo / "ggml/src/ggml.c", old, '    "added",\n' + old)
    for file in ("ggml/src/ggml.c", "ggml/include/ggml-rpc.h"):
        replace(repo / file, "static_assert(GGML_OP_COUNT == ", "static_assert(GGML_OP_COUNT == 1 + ")


def new_helper(repo: Path) -> None:
    """It moves every later line of the header."""
    last_include = '#include "ggml-common.h"\n'
    replace(repo / COMMON, last_include, last_include + "\nstatic inline int added_helper(int x) { return x + 1; }\n")


ALL: list[Callable[[Path], None]] = [new_field, new_operation, new_helper]
