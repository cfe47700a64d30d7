"""Pads the testbed's tarball to TheRock's proportions, under TheRock's names.

usage: ballast.py TARBALL OUTPUT
"""

import gzip
import itertools
import shutil
import sys
import tarfile
from pathlib import Path

MEGABYTE = 1 << 20
# From a public listing of gfx1150 7.14.0a20260612: each part's megabytes, with a name and a count for its files.
PARTS = [
    (6100, "bin/rocm{}-test", 300),
    (1400, "bin/rocm{}_gtest.data", 10),
    (2340, "lib/libdevice_op{}_operations.a", 6),
    (1960, "lib/llvm/lib/libLLVMPart{}.a", 600),
    (830, "lib/libMIOpenPart{}.so", 2),
    (410, "lib/librccl.so.{}", 1),
    (160, "lib/llvm/bin/flang-2{}", 2),
    (80, "bin/rocgdb-py3.{}", 4),
    (390, "lib/librocfft.so.{}", 3),
]
# What is left of that listing's 16.6 GB. The testbed's real files stand for it.
REST = 2930


def real_data(tarball: Path) -> tuple[int, list[bytes]]:
    """The tree's size, and a packed sample of its libraries: one megabyte from every eight."""
    size = 0
    samples = []
    with tarfile.open(tarball, "r|gz") as source:
        for entry in source:
            size += entry.size
            if ".so" in entry.name and entry.isfile() and (file := source.extractfile(entry)):
                while len(block := file.read(8 * MEGABYTE)) >= MEGABYTE:
                    samples.append(gzip.compress(block[-MEGABYTE:], compresslevel=6))
    return size, samples


def write(tarball: Path, output: Path) -> None:
    """A tar.gz may be many gzip members, and gzip looks back only 32 KB, so the samples can be used over and over."""
    size, samples = real_data(tarball)
    blocks = itertools.cycle(samples)
    with output.open("wb") as packed:
        for megabytes, name, count in PARTS:
            each = max(1, round(megabytes / REST * size / MEGABYTE / count))
            for number in range(count):
                header = tarfile.TarInfo("./" + name.format(number))
                header.size = each * MEGABYTE
                packed.write(gzip.compress(header.tobuf(tarfile.GNU_FORMAT)))
                packed.writelines(itertools.islice(blocks, each))
        with tarball.open("rb") as real:
            shutil.copyfileobj(real, packed)


write(Path(sys.argv[1]), Path(sys.argv[2]))
