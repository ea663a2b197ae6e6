# `quick`, sized for a GPU. A longer run memorises more, so it shifts and mixes more.
extends: quick
width: 128
batch_size: 512
warmup_epochs: 10
epochs: 120
shift: 0.125
split_every: 4
mixup: 1
late_mixup: 0.5
