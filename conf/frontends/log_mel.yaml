# No pretrained model and no download. A recogniser on these needs many hours of transcripts.
model:
  frontend: {kind: log_mel, width: 80}
