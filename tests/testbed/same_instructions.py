"""Checks that precompiled headers change no GPU instruction.

usage: same_instructions.py BUILD_FOLDER BUILD_FOLDER    one made with `-p no-pch`, and one without
"""

import hashlib
import re
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"


def code_objects(library: bytes) -> Iterator[bytes]:
    for bundle in re.finditer(MAGIC, library):
        (count,) = struct.unpack_from("<Q", library, bundle.end())
        position = bundle.end() + 8
        for _ in range(count):
            offset, size, name_length = struct.unpack_from("<3Q", library, position)
            position += 24 + name_length
            if size:
                yield library[bundle.start() + offset :][:size]


def functions(build: Path) -> dict[tuple[int, str], bytes]:
    """A digest of each function's instructions, by the number of its object and its name."""
    digests = {}
    for index, code in enumerate(code_objects((build / "bin/libggml-hip.so").resolve().read_bytes())):
        with tempfile.NamedTemporaryFile() as file:
            file.write(code)
            file.flush()
            objdump = [build / "rocm/lib/llvm/bin/llvm-objdump", "-d", "--no-leading-addr", file.name]
            listing = subprocess.run(objdump, check=True, capture_output=True).stdout
        _, *parts = re.split(rb"^<(.+)>:$", re.sub(rb"//.*", b"", listing), flags=re.MULTILINE)
        for name, body in zip(parts[::2], parts[1::2]):
            digests[index, name.decode()] = hashlib.sha256(b" ".join(body.split())).digest()
    return digests


first, second = (functions(Path(build)) for build in sys.argv[1:])
differing = [
    name for index, name in first.keys() | second.keys() if first.get((index, name)) != second.get((index, name))
]
print(f"{len(first)} GPU functions, of which {len(differing)} differ", *sorted(differing)[:20], sep="\n")
sys.exit(bool(differing) or not first)
