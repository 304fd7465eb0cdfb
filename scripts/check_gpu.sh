#!/usr/bin/env bash
# Checks and times every network on the GPU. Uses $PYTHON, else .venv, else python3. Arguments go to check_gpu.py.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
python=$root/.venv/bin/python
[[ -x $python ]] || python=python3
exec "${PYTHON:-$python}" "$root/scripts/check_gpu.py" "$@"
