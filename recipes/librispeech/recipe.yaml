corpus:
  name: librispeech
  language: en
