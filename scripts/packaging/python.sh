#!/usr/bin/env bash
# Fetch conda-forge's Python, which runs from any folder and on any C library from glibc 2.17.
# Usage: python.sh FOLDER [PLATFORM]     MICROMAMBA names the program, if it is not on PATH.
set -euo pipefail
folder=$1 micromamba=${MICROMAMBA:-micromamba}

if ! command -v "$micromamba" >/dev/null; then
	cat >&2 <<MISSING
$micromamba was not found. It fetches the Python that goes into the packages, and Debian does not have it.
It is one file that needs no setting up: https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html
Put it on PATH, or add MICROMAMBA=/path/to/micromamba. \`make\` and \`make wheel\` work without it.
MISSING
	exit 1
fi

echo "Fetching a relocatable Python into $folder" >&2
rm -rf -- "$folder"
# The version is the one that the tests run on. The prefix gets written into the libraries, and OpenSSL loads
# whatever a file under it names, so it must be a place that only root can create on the server.
"$micromamba" create --yes --quiet --no-pyc --prefix "$(realpath -m -- "$folder")" --relocate-prefix /usr/lib/ckpttrace \
	${2:+--platform "$2"} --override-channels --channel conda-forge python=3.11 pip libstdcxx >&2
