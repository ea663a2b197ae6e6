# From scratch, sized for a CPU.
extends: paper
network: convnet
width: 32
optimiser: muon
rate: 0.07
momentum: 0.7
weight_decay: 0.0001
schedule: linear
batch_size: 256
min_epoch_steps: 20
warmup_epochs: 3
epochs: 10
averaging: 0.2
shift: 0.0625

split_views: 1
noise_model: true
balance: true
boldness: 2.2

alpha: auto
beta: auto

targets: posterior
views: 1
mixup: 0
late_mixup: 0
test_flip: true
