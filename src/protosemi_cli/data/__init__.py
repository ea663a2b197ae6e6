"""CIFAR-N, folders, manifests and embeddings, all read into one type."""
