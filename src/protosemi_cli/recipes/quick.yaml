# From scratch, sized for a CPU. A short run is underfitted, so it mixes little.
extends: paper
network: convnet
width: 32
optimiser: muon
rate: 0.08
momentum: 0.7
weight_decay: 0.0001
schedule: linear
batch_size: 256
min_epoch_steps: 20
warmup_epochs: 5
epochs: 23
averaging: 0.2
shift: 0.0625

split_views: 1
judges: auto
noise_model: true
balance: true
boldness: 2.2
split_rounds: 6

alpha: auto
beta: auto

split_every: 3
targets: sure
views: 1
mixup: 0.3
late_mixup: 0.3
test_flip: true
