# Shared by the scripts here. Their arguments go to `protosemi run`. Giving a script again resumes it.
set -euo pipefail
OUT=${OUT:-runs/$(basename "$0" .sh)}

compare() {
  protosemi report "$OUT"/* --out "$OUT/comparison"
}
