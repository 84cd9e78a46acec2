# A channel for tens of transcribed hours or more, on a GPU. Not run at full size.
model:
  channel: {width: 256, layers: 4, reach: 2, gaussians: 2, silence_gaussians: 8}
pretrain:
  channel: {epochs: 2, min_steps: 2000, batch_seconds: 200, learning_rate: 2.0e-3}
