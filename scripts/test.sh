#!/usr/bin/env bash
# Runs the tests, and sets up .venv first where needed. Arguments go to pytest.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/venv.sh"
set_up_environment test
[[ -z ${MDJL_TEST_DATA:-} ]] || MDJL_TEST_DATA=$(cd "$MDJL_TEST_DATA" && pwd)
cd "$root"
exec "$venv/bin/python" -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal "$@"
