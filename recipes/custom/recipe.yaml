corpus:
  name: custom
