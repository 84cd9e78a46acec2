# LoRA on every linear layer of Whisper's encoder and decoder. For a GPU. Not run at full size.
include: whisper_common.yaml
model:
  proposal: {kind: whisper, model: openai/whisper-small, train: lora, gradient_checkpointing: true}
pretrain:
  proposal: {epochs: 5, min_steps: 100, learning_rate: 5.0e-4, validations: 4}
jsa: {epochs: 3, learning_rate: 1.0e-4}
decode: {batch_seconds: 60, beam: 16, nbest: 12}
