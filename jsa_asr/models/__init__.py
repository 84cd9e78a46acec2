"""Frontends, proposals, priors and the channel."""
