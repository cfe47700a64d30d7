"""Gives slim.git a long past: real ggml beside it, edited over and over."""

import random
import subprocess
from pathlib import Path
from typing import IO

COMMITS = 6000
# llama.cpp long carried its web page as one packed file of about this size, and rewrote it often.
PAGE_BYTES = 1 << 20
COMMITS_PER_PAGE = 100


def git(repo: Path, *arguments: str) -> bytes:
    name = ["-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]
    return subprocess.run(["git", "-C", repo, *name, *arguments], check=True, capture_output=True).stdout


def files_of(repo: Path, prefix: str) -> dict[str, bytes]:
    names = git(repo, "ls-tree", "-r", "--name-only", "HEAD").decode().splitlines()
    return {prefix + name: git(repo, "show", f"HEAD:{name}") for name in names}


def commit(stream: IO[bytes], number: int, files: dict[str, bytes]) -> None:
    stream.write(
        b"commit refs/heads/master\ncommitter bench <bench@example.invalid> %d +0000\n" % (1784000000 + number)
    )
    stream.write(b"data 6\nchange\n")
    for name, content in files.items():
        stream.write(b"M 644 inline %s\ndata %d\n%s\n" % (name.encode(), len(content), content))
    stream.write(b"reset refs/tags/b%d\nfrom refs/heads/master\n" % number)


def write(slim: Path, ggml: Path, repo: Path) -> None:
    """Each commit puts twenty real lines in place of others, in each of three files."""
    chance = random.Random(1151)
    files = files_of(ggml, "past/")
    code = [name for name in files if name.endswith((".cu", ".cuh", ".cpp", ".c", ".h"))]
    lines = b"".join(files[name] for name in code).splitlines(keepends=True)
    git(repo, "init", "-q", "-b", "master")
    git(repo, "config", "uploadpack.allowFilter", "true")
    with subprocess.Popen(["git", "-C", repo, "fast-import", "--quiet"], stdin=subprocess.PIPE) as importer:
        assert importer.stdin
        commit(importer.stdin, 1, files | files_of(slim, ""))
        for number in range(2, COMMITS + 1):
            changed = {}
            for name in chance.sample(code, 3):
                text = files[name].splitlines(keepends=True)
                place = chance.randrange(len(text) + 1)
                source = chance.randrange(len(lines))
                text[place : place + 20] = lines[source : source + 20]
                changed[name] = files[name] = b"".join(text)
            if number % COMMITS_PER_PAGE == 0:
                changed["past/index.html.gz"] = chance.randbytes(PAGE_BYTES)
            commit(importer.stdin, number, changed)
    git(repo, "repack", "-adfq")
    git(repo, "checkout", "-qf", "master")
