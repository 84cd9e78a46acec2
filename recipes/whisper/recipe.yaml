# Your own speech, with Whisper as the proposal. It wants a GPU: on a CPU, add
# --config conf/proposals/whisper_decoder.yaml --model openai/whisper-base.
include: [frontends/whisper_small.yaml, proposals/whisper_lora.yaml]
corpus:
  name: custom
