# Every weight of Whisper: for a GPU and tens of hours of speech. Not run at full size.
# For whisper-large, halve the learning rates and set jsa.accumulate=4.
include: whisper_lora.yaml
model:
  proposal: {train: full}
pretrain:
  proposal: {learning_rate: 2.0e-5}
jsa: {learning_rate: 5.0e-6}
