"""The method, as pure functions of tensors. N rows, K classes, D dimensions, C candidate classes."""
