#!/usr/bin/env bash
# Runs `mdjl ARGS` in the current directory, and sets up .venv first where needed.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/venv.sh"
set_up_environment run
MDJL_COMMAND=$0 exec "$venv/bin/mdjl" "$@"
