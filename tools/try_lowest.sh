#!/usr/bin/env bash
# Installs the lowest versions that pyproject.toml allows, and runs the given tests on them.
set -euo pipefail
cd "$(dirname "$0")/.."
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

sed -nE 's/^    "([a-z0-9_]+)>=([0-9.]+).*/\1==\2/p' pyproject.toml | grep -v ^torch >"$folder/lowest.txt"
# An older torch would be a download of gigabytes, so it stays at the tested version.
grep ^torch== constraints.txt >>"$folder/lowest.txt"
"${PYTHON:-python3}" -m venv "$folder/env"
"$folder/env/bin/python" -m pip install --quiet --no-compile --requirement "$folder/lowest.txt" \
  --editable . hypothesis nbval pytest pytest-xdist
HF_HUB_OFFLINE=1 "$folder/env/bin/python" -m pytest -q -n 2 --dist loadfile "$@"
