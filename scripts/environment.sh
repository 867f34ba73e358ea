# Sourced by the other scripts, which set $root. `prepare NAME EXTRA...` makes sure that $venv holds this checkout
# with those extras. It installs only when the dependencies have changed, and prints to stderr only.

venv=${FAMULUS_VENV:-$root/.venv}

prepare() {
    stamp=$venv/.famulus-$1
    wanted="$root $* $(cat "$root/pyproject.toml" "$root/constraints.txt" | cksum)"
    shift
    if [ -x "$venv/bin/python" ] && [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ]; then
        return
    fi
    python=$(find_python) || {
        echo "Famulus needs Python 3.11 or later, and none was found. Install it, or install uv." >&2
        exit 1
    }
    "$python" "$root/scripts/install.py" "$venv" "$@" </dev/null >&2
    printf '%s\n' "$wanted" >"$stamp"
}

find_python() {
    # The voice and embeddings extras need onnxruntime, which has no build for 3.15, so an older one is tried first.
    for fits in '(3, 11) <= sys.version_info < (3, 15)' '(3, 11) <= sys.version_info'; do
        for name in python3 python python3.15 python3.14 python3.13 python3.12 python3.11; do
            if "$name" -c "import sys; sys.exit(not $fits)" 2>/dev/null; then
                echo "$name"
                return
            fi
        done
    done
    command -v uv >/dev/null && uv python install 3.12 >&2 && uv python find --system 3.12
}
