"""The recognisers that can serve as the proposal q(h|x)."""
