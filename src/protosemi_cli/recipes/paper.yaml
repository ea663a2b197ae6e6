# Proto-semi as published. Every other recipe states only where it differs.
network: resnet34
width: 64
dropout: 0
backbone: vit_small_patch14_dinov2.lvd142m
architecture: vit_small_patch14_dinov2.lvd142m
image_size: 32
precision: auto

optimiser: sgd
rate: 0.02
backbone_rate: 1
momentum: 0.9
weight_decay: 0.0005
schedule: cosine
batch_size: 128
min_epoch_steps: 1
warmup_epochs: 20
epochs: 600
averaging: 0
shift: 0.125
flip: true

split_views: 2
judges: [network]
small_data_judges: [ridge, neighbours, prototypes]
noise_model: false
balance: false
boldness: 1
split_rounds: 1

alpha: 0.95
beta: 0.90

repartition_epochs: 1
split_every: 1
targets: mixmatch
views: 2
mixup: 4
late_mixup: 0.75
distortion: 0
cutout: 0
temperature: 0.5
unlabelled_weight: auto
ramp_epochs: 16
class_weight_cap: 3
test_flip: false
