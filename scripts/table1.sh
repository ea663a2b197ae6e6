#!/usr/bin/env bash
# The paper's Table 1: every noisy subset, over seeds.
source "$(dirname "$0")/common.sh"

for subset in ${SUBSETS:-aggre rand1 rand2 rand3 worst noisy100}; do
  for seed in ${SEEDS:-0 1 2}; do
    protosemi run --subset "$subset" --seed "$seed" --run "$OUT/$subset-$seed" "$@"
  done
done
compare
