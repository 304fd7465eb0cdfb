# Sourced by the other scripts: keeps .venv in step with .python-version, pyproject.toml and constraints.txt.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv
python_version=$(<"$root/.python-version")

has_required_version() {
    [[ $("$1" -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null) == "$python_version" ]]
}

# Prints the path of the interpreter to use: $PYTHON, else the first match on PATH, else one from uv.
find_python() (
    cd "$root"  # where pyenv and uv read .python-version
    local candidate
    while read -r candidate; do
        if has_required_version "$candidate"; then exec "$candidate" -c 'import sys; print(sys.executable)'; fi
    done < <(if [[ -n ${PYTHON:-} ]]; then echo "$PYTHON"; else type -aP "python$python_version" python3 python; fi)
    if [[ -z ${PYTHON:-} ]] && command -v uv >/dev/null; then
        uv python find --system "$python_version" 2>/dev/null && return
        uv python install "$python_version" >&2 && uv python find --system "$python_version" && return
    fi
    echo "mdjl needs Python $python_version${PYTHON:+, which PYTHON=$PYTHON is not}: install uv (pipx install uv)" \
        "so that this script can download it, or set PYTHON=/path/to/python$python_version." >&2
    return 1
)

install_packages() {
    local installer=("$venv/bin/python" -m pip install --disable-pip-version-check)
    if command -v uv >/dev/null; then installer=(uv pip install --python "$venv/bin/python" --compile-bytecode); fi
    (cd "$root" && "${installer[@]}" --quiet --constraint constraints.txt "$@" >&2)
}

# Usage: set_up_environment run|test. The marker file is written last, so an interrupted set-up is repeated.
set_up_environment() {
    local marker=$venv/$1.ready checksum
    checksum=$({ echo "$root"; cat "$root"/{.python-version,pyproject.toml,constraints.txt}; } | cksum)
    is_ready() { [[ -x $venv/bin/python && -f $marker && $(<"$marker") == "$checksum" ]]; }
    is_ready && return
    (
        if command -v flock >/dev/null; then flock 9; fi  # jobs that start together set up once
        is_ready && exit
        # Without any marker, the installer may have been stopped halfway through a package.
        local python=
        compgen -G "$venv/*.ready" >/dev/null && has_required_version "$venv/bin/python" || python=$(find_python)
        echo "Setting up $venv; this takes a few minutes, once." >&2
        if [[ -n $python ]]; then "$python" -m venv --clear "$venv"; fi
        rm -f "$venv"/*.ready
        if [[ $1 == test ]]; then
            install_packages --editable ".[dev]"
            install_packages --no-deps scikit-survival  # see the dev extra in pyproject.toml
        else
            install_packages --editable .
        fi
        "$venv/bin/python" -m compileall -q "$root/mdjl_cli" >&2  # an editable install is not compiled
        echo "$checksum" | tee "$venv/run.ready" >"$marker"
    ) 9>"$venv.lock"
}
