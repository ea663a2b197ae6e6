# `quick`, shrunk for scikit-learn's digits, which are tiny and change when mirrored.
extends: quick
width: 16
image_size: 16
flip: false
test_flip: false
batch_size: 64
warmup_epochs: 4
epochs: 12
