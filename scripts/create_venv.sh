#!/bin/sh
# Create .venv with the Python version in .python-version, whatever `python3` is.
# Uses $PYTHON or an interpreter on PATH if it has that version; otherwise uv provides one.
set -eu
cd "$(dirname "$0")/.."
version=$(cat .python-version)

has_required_version() {
  "$1" -c "import sys; sys.exit('%d.%d' % sys.version_info[:2] != '$version')" 2>/dev/null
}

if has_required_version .venv/bin/python && [ -x .venv/bin/pip ]; then
  exit 0
fi
for interpreter in "${PYTHON:-python$version}" "python$version" python3 python; do
  if has_required_version "$interpreter" && "$interpreter" -m venv --clear .venv; then
    exit 0
  fi
done

echo "Python $version is not on PATH; getting it with uv." >&2
uv=uv
if ! command -v uv >/dev/null; then
  bootstrap_directory=$(mktemp -d)
  trap 'rm -rf "$bootstrap_directory"' EXIT
  uv=$bootstrap_directory/bin/uv
  if ! { python3 -m venv "$bootstrap_directory" && "$bootstrap_directory/bin/pip" install --quiet uv; }; then
    echo "uv could not be installed. Install Python $version or uv, then run make again." >&2
    exit 1
  fi
fi
"$uv" venv --quiet --clear --no-project --python "$version" .venv
.venv/bin/python -m ensurepip --default-pip >/dev/null
