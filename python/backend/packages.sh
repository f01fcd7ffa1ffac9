#!/usr/bin/env bash
# Unpacks the packages that the build lacks under build/deps, and prints the environment that finds
# them. Even as root it installs none, which nobody expects of pip.
set -euo pipefail
# shellcheck source=scripts/setup
source "$(dirname "$0")/../../scripts/setup"

missing=()
for package in "${build_packages[@]}"; do
    # pip brings these.
    [[ $package == @(make|cmake|python3-pip|ca-certificates) ]] || is_installed "$package" ||
        missing+=("$package")
done
if ! command -v dpkg-query >/dev/null; then
    install_packages "${missing[@]}" >&2
elif ((${#missing[@]})); then
    echo "Unpacking under build/deps, in place of: apt-get install ${missing[*]}" >&2
    unpack_packages "${missing[@]}" >&2
fi
use_unpacked_packages
# PYTHONPATH is pip's, for its isolation.
env -0 -u PYTHONPATH
