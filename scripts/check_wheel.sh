#!/usr/bin/env bash
# Builds the wheel, installs it away from the checkout, and runs every command and the API from there.
# The dependencies are .venv's, so run scripts/test.sh first.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/venv.sh"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
mkdir source
cp -r "$root"/{pyproject.toml,README.md,LICENSE,configs,mdjl_cli} source
"$venv/bin/python" -m pip wheel --quiet --disable-pip-version-check --no-deps ./source
rm -r source
"$venv/bin/python" -m venv --without-pip env
"$venv/bin/python" -m pip --python env/bin/python install --quiet --disable-pip-version-check --no-deps ./*.whl
# A directory named in a .pth file has its own .pth files ignored, so the editable install is not importable.
packages='import sysconfig; print(sysconfig.get_path("purelib"))'
installed=$(env/bin/python -c "$packages")
"$venv/bin/python" -c "$packages" >"$installed/dependencies.pth"
diff --recursive --exclude __pycache__ --exclude configs "$root/mdjl_cli" "$installed/mdjl_cli"
diff --recursive --exclude __pycache__ "$root/configs" "$installed/mdjl_cli/configs"

env/bin/python - <<'PYTHON'
from pathlib import Path

import pandas as pd

import mdjl_cli as mdjl

cohort, other = mdjl.load("simulated"), mdjl.load("simulated", seed=1)
mdjl.compare([mdjl.evaluate(cohort, name, splits={"n": 2}) for name in ("ensemble", "ridge_cox")])
mdjl.fit(cohort, "ensemble").save("saved")
mdjl.open_bundle("saved").predict(other)
mdjl.validate(cohort, [other], "ensemble")

Path("other").mkdir()
pd.concat([other.time.rename("os_days"), other.event], axis=1).to_csv("other/survival.csv")
for view, values in other.views.items():
    values.to_csv(f"other/{view}.csv")
PYTHON

mdjl() { echo "mdjl $*"; env/bin/mdjl "$@" >/dev/null; }
mdjl --help
mdjl check
mdjl train -m model=mdjl_compact,ridge_cox epochs=2 splits.n=2 output_dir=sweep
mdjl report runs=sweep
mdjl reproduce paper=mdjl 'datasets=[simulated]' 'only=[table2]'
mdjl validate model=ridge_cox 'cohorts=[other]'
mdjl fit model=ridge_cox output_dir=bundle
mdjl predict bundle=bundle dataset.path=other
mdjl explain bundle=bundle
