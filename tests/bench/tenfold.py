"""Writes a mirror whose tarball holds ten copies of another's tree.

usage: tenfold.py TARBALL MIRROR
"""

import gzip
import sys
import tarfile
from pathlib import Path


def write(tarball: Path, mirror: Path) -> None:
    """A tar.gz may be many gzip members, so each file is compressed once and written ten times."""
    (mirror / "index.html").write_text(tarball.name)
    with tarfile.open(tarball, "r|gz") as source, (mirror / tarball.name).open("wb") as output:
        for entry in source:
            file = source.extractfile(entry) if entry.isfile() else None
            content = file.read() if file else b""
            packed = gzip.compress(content + bytes(-len(content) % 512), compresslevel=1)
            for copy in range(10):
                folder = f"copy{copy}/" if copy else ""
                link = folder + entry.linkname if entry.islnk() else entry.linkname
                header = entry.replace(name=folder + entry.name, linkname=link).tobuf(tarfile.GNU_FORMAT)
                output.write(gzip.compress(header) + packed)
        output.write(gzip.compress(bytes(1024)))


write(Path(sys.argv[1]), Path(sys.argv[2]))
