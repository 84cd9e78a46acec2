# Frozen whisper-small features: four times the work of whisper-base's, done once.
model:
  frontend: {kind: whisper, model: openai/whisper-small, layers: [-3, -2, -1], width: 256}
