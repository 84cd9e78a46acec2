# As `custom`, and then Whisper itself is fine-tuned.
corpus:
  name: custom
finetune: {enabled: true}
