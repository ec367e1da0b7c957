# shellcheck shell=bash
# Sourced by the scripts that build for Windows on Linux.

export PATH=$HOME/.cargo/bin:$PATH
target=x86_64-pc-windows-gnu

# Arguments: a program, and the package that has it on Debian and on Fedora.
need() {
    command -v "$1" >/dev/null && return
    local line="dnf install -y $3"
    if command -v apt-get >/dev/null; then
        line="apt-get update -q && DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends $2"
    fi
    if ((EUID == 0)); then
        sh -c "$line"
    elif sudo -n true 2>/dev/null; then
        sudo sh -c "$line"
    else
        printf '%s is missing. Run this line, then run this again:\n\n    sudo sh -c "%s"\n' "$1" "$line" >&2
        exit 1
    fi
}

need x86_64-w64-mingw32-gcc gcc-mingw-w64-x86-64-win32 mingw64-gcc
[[ -d $(rustc --print target-libdir --target "$target") ]] || rustup target add "$target"
