# whisper-base as the backbone: a quarter of whisper-small's work, and more errors.
model:
  frontend: {kind: whisper, model: openai/whisper-base, width: 128}
