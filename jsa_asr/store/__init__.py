"""Immutable shard files and their manifests: the latent store and the feature cache."""
