# shellcheck shell=bash
# What the scripts share: installing system packages, Python tools, and building. Source it; `root` is set.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck source=scripts/lib/packages.sh
source "$root/scripts/lib/packages.sh"

say() { printf 'crashbisect: %s\n' "$*" >&2; }

as_root() {
  if [ "$(id -u)" -eq 0 ]; then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    say "this needs root, and there is no sudo: $*"
    exit 125
  fi
}

# Installs those of the named packages that are missing, and never removes one to do so.
need_packages() {
  if ! command -v dpkg-query >/dev/null; then
    say "this is not Debian or Ubuntu, so have the equivalents of these installed: $*"
    return
  fi
  local package missing=() installed
  installed=$(dpkg-query --show --showformat='${db:Status-Status} ${Package}\n' "$@" 2>/dev/null || true)
  for package in "$@"; do
    grep -qxF "installed $package" <<<"$installed" || missing+=("$package")
  done
  [ "${#missing[@]}" -gt 0 ] || return 0
  say "installing ${missing[*]}"
  as_root apt-get update -qq >&2 </dev/null
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --yes --no-remove --no-install-recommends "${missing[@]}" >&2 </dev/null
}

# Puts the Python tools of scripts/lib/requirements.txt on PATH.
need_python_tools() {
  local tools=$root/build/python-tools wanted=$root/scripts/lib/requirements.txt
  if ! cmp -s "$wanted" "$tools/requirements.txt"; then
    say "installing the Python tools"
    python3 -m venv --clear "$tools"
    "$tools/bin/python" -m pip install --quiet --requirement "$wanted" >&2
    cp "$wanted" "$tools/requirements.txt"
  fi
  PATH=$tools/bin:$PATH
}

# configure FOLDER [CMAKE OPTION]...
configure() {
  local folder=$1
  shift
  cmake -S "$root" -B "$folder" -G Ninja --log-level=WARNING "$@" >/dev/null
}

# build FOLDER TARGET...
build() {
  local folder=$1
  shift
  flock "$folder" cmake --build "$folder" --parallel "$(nproc)" --target "$@" >&2
}
