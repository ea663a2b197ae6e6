# `pretrained`, with the backbone trained too. It wants a GPU.
extends: pretrained
network: finetune
shift: 0.125
flip: true
rate: 0.002
backbone_rate: auto
weight_decay: 0.05
batch_size: 64
min_epoch_steps: 10
mixup: 0.2
late_mixup: 0.2
