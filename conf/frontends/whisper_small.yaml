# whisper-small as the backbone, which is the default.
model:
  frontend: {kind: whisper, model: openai/whisper-small, width: 256}
