"""Semi-supervised speech recognition by Joint Stochastic Approximation."""
