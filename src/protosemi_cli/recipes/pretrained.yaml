# A small head on frozen embeddings. A head memorises small data, so leave-one-out judges split it.
extends: paper
network: head
width: 512
dropout: 0.1
image_size: auto
shift: 0
flip: false

optimiser: adamw
rate: 0.002
weight_decay: 0.5
schedule: linear
batch_size: 256
min_epoch_steps: 40
warmup_epochs: 1
epochs: 7

split_views: 0
judges: auto
noise_model: true
balance: true
boldness: 2.2
split_rounds: 6

alpha: auto
beta: auto

targets: posterior
views: 1
mixup: 1
late_mixup: 1
class_weight_cap: 30
