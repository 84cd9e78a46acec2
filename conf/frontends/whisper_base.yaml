# Frozen whisper-base features, as in `fillets`: a quarter of whisper-small's work.
model:
  frontend: {kind: whisper, model: openai/whisper-base, layers: [-3, -2, -1], width: 128}
