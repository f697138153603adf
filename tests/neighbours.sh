#!/usr/bin/env bash
# neighbours.sh UV FLAG...: resolves this package with every extra but the one that brings torch, and then with the
# extras that the flags name beside each line of neighbours.txt. Nothing is installed.
set -euo pipefail
uv=$1
shift
resolve() { "$uv" pip compile --quiet --python "$(dirname "$uv")/python" pyproject.toml "$@" > /dev/null; }
resolve "$@" --extra=langchain --extra=openai-agents --extra=pydantic-ai
grep -v '^#' tests/neighbours.txt | while read -r neighbour left_out; do
  flags=()
  for flag in "$@"; do
    [[ " $left_out " == *" ${flag#--extra=} "* ]] || flags+=("$flag")
  done
  echo "$neighbour" | resolve "${flags[@]}" -
  echo "Resolves beside $neighbour${left_out:+, without the extras: $left_out}"
done
