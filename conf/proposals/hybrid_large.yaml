# The default proposal, sized for tens to hundreds of transcribed hours on a GPU. Not run at full size.
model:
  proposal:
    width: 768
    layers: 8
    kernel: 5
    decoder_width: 384
    decoder_layers: 4
    ctc_share: 0.5
    dropout: 0.1
    augmentation: {noise: 0.4, echo: 0.2}
pretrain:
  proposal: {epochs: 20, min_steps: 3000, batch_seconds: 400, learning_rate: 1.0e-3}
jsa: {batch_seconds: 600, labelled_seconds: 150, learning_rate: 7.0e-4}
decode: {batch_seconds: 600}
