# XLS-R as the backbone. --model takes any wav2vec2, HuBERT, WavLM or MMS, and one that has a CTC head gains it as an
# expert. Not run with this model.
model:
  frontend: {kind: wav2vec2, model: facebook/wav2vec2-xls-r-300m}
