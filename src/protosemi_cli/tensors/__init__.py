"""The values that the paper's method and the label model share.

In shapes, N is the number of rows, K of classes, D of dimensions, C of candidate classes and V of votes.
"""
