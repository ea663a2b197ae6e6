#!/usr/bin/env bash
# The paper's grid, one setting at a time, ranked on a noisy hold-out. SWEEP lists other KEY=VALUE to try.
source "$(dirname "$0")/common.sh"
grid="alpha=0.99 alpha=0.97 beta=0.94 beta=0.92 repartition_epochs=2 repartition_epochs=3 warmup_epochs=10 warmup_epochs=30"

for subset in ${SUBSETS:-worst}; do
  for seed in ${SEEDS:-0}; do
    base="$OUT/$subset-$seed"
    protosemi run --subset "$subset" --seed "$seed" --val-fraction 0.1 --run "$base" "$@"
    for setting in ${SWEEP:-$grid}; do
      if protosemi status --run "$base" --set "$setting" --json | grep -q '"warmup": "done"'; then
        protosemi run --from "$base" --run "$base-$setting" --set "$setting"
      else # The setting changes warm-up itself.
        protosemi run --config "$base/config.yaml" --run "$base-$setting" --set "$setting"
      fi
    done
  done
done
compare
