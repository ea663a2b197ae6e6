# `pretrained`, with a backbone four times the size. With register tokens, it sees small images far better.
extends: pretrained
backbone: vit_base_patch14_reg4_dinov2.lvd142m
architecture: vit_base_patch14_reg4_dinov2.lvd142m
