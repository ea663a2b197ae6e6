#!/usr/bin/env bash
# The paper's Figure 3, and the cross-entropy baseline. The variants of a seed share one warm-up.
source "$(dirname "$0")/common.sh"

for subset in ${SUBSETS:-worst}; do
  for seed in ${SEEDS:-0 1 2}; do
    base="$OUT/$subset-$seed"
    protosemi run --subset "$subset" --seed "$seed" --run "$base" "$@"
    for ablation in no-repartition no-small no-ring no-semi cross-entropy; do
      protosemi run --from "$base" --run "$base-$ablation" --ablation "$ablation"
    done
  done
done
compare
