# What the three whisper_* files share. Whisper's decoder is a language model already, so the n-gram weighs little
# unless the channel guides the search too. A search takes a pass of the decoder for each token, so beams are small.
target: {anchor: 1}
pretrain:
  proposal: {epochs: 3, min_steps: 60, batch_seconds: 30, warm_up: 0.1, validations: 2, regularisation: 1, beam: 8, nbest: 8, searches: 2}
  channel: {beam: 8, nbest: 8, searches: 2}
  bootstrap_minutes: 20
jsa:
  head_by: anchor  # a decoder that searches for its own labels learns the n-gram's favourite words, and collapses
  epochs: 1
  min_steps: 0
  batch_seconds: 60
  labelled_seconds: 10
  finishing_steps: 20
  warm_up: 0.15
  beam: 16
  nbest: 12
  searches: 2
  lm_scale: 1
  sharpness: 2
  max_degenerate: 0.15
baselines:
  pseudo_label: {lm_scale: 0.5, beam: 8}
decode:
  beam: 8
  nbest: 8
  searches: 4
  weights: {lm: 0.35, token: 0.42, word: 0, unigram: 0}
  guided: {lm: 0.55, token: 0.5, channel: 0.24}
