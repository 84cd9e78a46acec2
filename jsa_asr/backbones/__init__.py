"""The frozen pretrained encoders, and the features that are taken from them."""
