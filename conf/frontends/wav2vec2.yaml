# Frozen XLS-R features. --model takes any wav2vec2, HuBERT, WavLM or MMS; choose layers about two thirds of the way up,
# since the top ones serve the pretraining task. Not run with this model.
model:
  frontend: {kind: wav2vec2, model: facebook/wav2vec2-xls-r-300m, layers: [14, 16, 18], width: 256}
