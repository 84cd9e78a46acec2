# One language of Common Voice on a GPU, adapting whisper-small with LoRA. Not run: no figure is claimed for it.
#   ./run.sh --recipe commonvoice --config conf/commonvoice_gpu.yaml --corpus-dir cv-corpus/cy --language cy
include: [frontends/whisper_small.yaml, proposals/whisper_lora.yaml, channels/large.yaml]
pretrain:
  proposal: {batch_seconds: 120}
  prior: {steps: 3000, batch_tokens: 8192}
jsa: {batch_seconds: 240, labelled_seconds: 60, accumulate: 2}
decode: {batch_seconds: 120}
