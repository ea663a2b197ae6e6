# `quick`, sized for a GPU. A longer run memorises more, so it learns from strong views instead of mixed ones.
extends: quick
network: residual
width: 128
rate: 0.06
batch_size: 1024
warmup_epochs: 6
epochs: 120
averaging: 1
shift: 0.125
split_every: 8
mixup: 0
late_mixup: 0
distortion: 0.2
cutout: 0.5
