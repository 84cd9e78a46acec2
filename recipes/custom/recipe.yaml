include: frontends/whisper_small.yaml
corpus:
  name: custom
