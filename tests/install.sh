#!/usr/bin/env bash
# install.sh UV: runs the demo as a new user would, from the wheel and from a git URL, with no extras.
set -euo pipefail
uv=$1 checkout=$PWD scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"$uv" build --quiet --out-dir "$scratch/dist"
cd "$scratch"
for source in "$scratch"/dist/*.whl "git+file://$checkout"; do
  "$uv" venv --quiet --clear --python "$(dirname "$uv")/python" venv
  "$uv" pip install --quiet --python venv "$source"
  rm -f reasoning.db*
  env -u NVIDIA_API_KEY -u NVCF_API_KEY -u NVIDIA_BASE_URL -u OPENAI_API_KEY -u OPENAI_BASE_URL -u REASONING_MEMORY_URL \
    venv/bin/reasoning-agent demo > shown
  grep 'The reworded task recalled .*: What is' shown
  grep 'get_math_answer failed with.*\*\* 10' shown
  grep 'The VAT is \$25' shown
done
