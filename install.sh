#!/bin/sh
# Installs rocbake into ~/.local/bin. Running it again upgrades.
# usage: install.sh [ARCHIVE [SHA256]]
#   ARCHIVE  a release's .tgz, by its path or its address; by default the newest one beside this script
#   SHA256   its hash; by default the one in ARCHIVE.sha256
# In a copy of the source with no archive, it compiles rocbake.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
bin=$HOME/.local/bin

have() { command -v "$1" >/dev/null; }

fail() {
  printf 'error: %s\nhint: %s\n' "$1" "$2" >&2
  exit 1
}

# get PATH-OR-ADDRESS FILE
get() {
  case $1 in
    http://* | https://*) if have curl; then curl -fsSL -o "$2" "$1"; else wget -qO "$2" "$1"; fi ;;
    *) cp -- "$1" "$2" ;;
  esac
}

# unpack ARCHIVE [SHA256]
unpack() {
  get "$1" "$work/archive" || fail "could not get $1" "check the path or the address"
  expected=${2:-}
  if [ -z "$expected" ]; then
    get "$1.sha256" "$work/hash" ||
      fail "could not get $1.sha256" "put that file beside the archive, or give the hash after the archive's name"
    expected=$(head -c 64 "$work/hash")
  fi
  printf '%s  %s\n' "$expected" "$work/archive" | sha256sum -c >/dev/null 2>&1 ||
    fail "$1 does not have the expected hash, so nothing was installed" "download it again"
  tar -C "$work" --strip-components=1 -xzf "$work/archive" ||
    fail "$1 is not a release of rocbake" "give the .tgz file"
}

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

install_c_compiler() {
  echo "Installing a C compiler, which Rust needs."
  if have apt-get; then
    as_root apt-get update && as_root apt-get install -y gcc libc6-dev
  elif have dnf; then
    as_root dnf install -y gcc
  elif have pacman; then
    as_root pacman -S --needed --noconfirm gcc
  else
    have zypper && as_root zypper install -y gcc
  fi
}

compile() {
  needed=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$here/Cargo.toml")
  # rustup puts cargo here, and a shell that was open before does not know that yet.
  PATH=$PATH:$HOME/.cargo/bin
  found=$(cargo --version 2>/dev/null | cut -d ' ' -f 2)
  printf '%s\n' "$needed" "${found:-0}" | sort -CV ||
    fail "compiling rocbake needs Rust $needed or later, and this machine has ${found:-none}" \
      "get it from https://rustup.rs (or run: rustup update), and run this again"
  have cc || install_c_compiler || fail "Rust needs a C compiler" "install gcc, and run this again"
  # Without that folder in PATH, cargo would tell the user to add it, though it is about to be removed.
  PATH=$PATH:$work/bin cargo install --locked --path "$here" --root "$work"
  mv "$work/bin/rocbake" "$work"
}

mkdir -p "$bin"
# It lies beside the program, so that one rename puts the new one in place. A rocbake that is running keeps the old.
work=$(mktemp -d "$bin/.rocbake-XXXXXX")
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM

archive=${1:-$(find "$here" -maxdepth 1 -name 'rocbake-*.tgz' | sort -V | tail -n 1)}
if [ -n "$archive" ]; then
  unpack "$archive" "${2:-}"
elif grep -qs '^name = "rocbake"' "$here/Cargo.toml"; then
  compile
else
  fail "there is no release archive beside this script" "give its path or its address: sh install.sh ARCHIVE"
fi

version=$("$work/rocbake" --version) ||
  fail "the program does not run here, so nothing was installed" "rocbake needs x86-64 Linux with glibc 2.28 or later"
before=$("$bin/rocbake" --version 2>/dev/null) || before=
mv -f "$work/rocbake" "$bin/rocbake"
echo "Installed $version in $bin"

case :$PATH: in
  *:"$bin":*) ;;
  *) printf 'That folder is not in your PATH. Run this, and add it to ~/.profile:\n  %s\n' "export PATH=\$HOME/.local/bin:\$PATH" ;;
esac

if [ -z "$before" ]; then
  printf 'To start a server, run:\n  %s\n' "rocbake service install --install-deps --model unsloth/Qwen3-8B-GGUF:Q4_K_M"
  exit
fi
if [ "$before" != "$version" ]; then
  echo "It replaces $before. Your builds and your settings stay as they are."
  echo "If you have scripts, see what has changed in CHANGELOG.md, which comes with it."
  units=${XDG_CONFIG_HOME:-$HOME/.config}/systemd/user
  for unit in "$units"/rocbake-*.service; do
    name=${unit##*/rocbake-}
    case ${name%.service} in
      llama) echo "To bring your server's unit up to date, run: rocbake service restart" ;;
      nightly | *.* | '*') ;;
      *) echo "To bring a named server up to date, run: rocbake service restart --name ${name%.service}" ;;
    esac
  done
  [ ! -e "$units/rocbake-nightly.timer" ] || echo "To bring your timer up to date, run: rocbake schedule"
fi
echo "To see how things stand, run: rocbake status"
