"""Hugging Face folders with tiny random models, built without a network."""

import json

import safetensors.torch
import torch
import transformers
from tokenizers.pre_tokenizers import ByteLevel

from jsa_asr.data.tokenizer import Tokenizer, TokenizerConfig
from jsa_asr.search.config import NgramConfig
from jsa_asr.search.kneser_ney import estimate

END = "<|endoftext|>"
SPECIAL = [f"<|{word}|>" for word in "startoftranscript en cs translate transcribe startofprev notimestamps".split()]  # noqa: SIM905
MERGES = [("Ġ", "a"), ("Ġ", "k"), ("a", "n"), ("Ġ", "A")]
VOCABULARY = {
    token: number for number, token in enumerate([*sorted(ByteLevel.alphabet()), *map("".join, MERGES), END, *SPECIAL])
}


def letters_and_ngram(sentences):
    tokenizer = Tokenizer.train(sentences, TokenizerConfig())
    text = tokenizer.stream(sentences)
    return tokenizer, estimate(text, tokenizer.size, NgramConfig(order=3), tokenizer.separator).with_frequencies(text)


def whisper(
    folder, allowed=None, multilingual=True, mel_bins=80, positions=448, dtype=torch.float32, layers=(2, 2), ending=0.0
):
    """`allowed` are the only text tokens that it does not suppress. `ending` is added to the end's logit."""
    torch.manual_seed(0)
    end, start = VOCABULARY[END], VOCABULARY[SPECIAL[0]]
    ids = {"bos_token_id": end, "eos_token_id": end, "pad_token_id": end, "decoder_start_token_id": start}
    sizes = {
        f"{part}_{name}": size
        for part, depth in zip(("encoder", "decoder"), layers, strict=True)
        for name, size in {"layers": depth, "attention_heads": 1 + (part == "decoder"), "ffn_dim": 32}.items()
    }
    config = transformers.WhisperConfig(
        vocab_size=len(VOCABULARY), d_model=16, num_mel_bins=mel_bins, max_target_positions=positions, **sizes, **ids
    )
    config.init_std = 0.3  # so that what it says depends on what it hears
    model = transformers.WhisperForConditionalGeneration(config)
    for parameter in model.parameters():
        if parameter.ndim == 1:
            parameter.data += 0.1 * torch.randn_like(parameter)
    norm = model.model.decoder.layer_norm
    norm.weight.data[0], norm.bias.data[0] = 0, 1
    model.model.decoder.embed_tokens.weight.data[end, 0] += ending
    languages = {
        "lang_to_id": {token: VOCABULARY[token] for token in ("<|en|>", "<|cs|>")},
        "task_to_id": {task: VOCABULARY[f"<|{task}|>"] for task in ("translate", "transcribe")},
    }
    suppressed = [
        n for token, n in VOCABULARY.items() if n < end and (token not in allowed if allowed else token == "#")
    ]
    model.generation_config = transformers.GenerationConfig(
        max_length=positions,
        suppress_tokens=suppressed,
        begin_suppress_tokens=[VOCABULARY["Ġ"], end],
        is_multilingual=multilingual,
        no_timestamps_token_id=VOCABULARY["<|notimestamps|>"],
        **ids,
        **(languages if multilingual else {}),
    )
    model.to(dtype).save_pretrained(folder)
    tokenizer = transformers.WhisperTokenizer(vocab=dict(VOCABULARY), merges=MERGES, pad_token=END)
    tokenizer.add_special_tokens({"additional_special_tokens": SPECIAL})
    transformers.WhisperProcessor(transformers.WhisperFeatureExtractor(mel_bins), tokenizer).save_pretrained(folder)
    return str(folder)


def wav2vec2(folder, kind="wav2vec2", dtype=torch.float32, letters=None):
    """`mms` is a wav2vec2 with layer norms and adapters; the others have a group norm.

    With `letters` it has a CTC head, and for `mms` they are a mapping from each language to its own.
    """
    torch.manual_seed(0)
    mms = {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "adapter_attn_dim": 4} if kind == "mms" else {}
    config = transformers.AutoConfig.for_model(
        "wav2vec2" if mms else kind,
        hidden_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=32,
        conv_dim=[8] * 7,
        num_conv_pos_embeddings=8,
        num_conv_pos_embedding_groups=2,
        initializer_range=0.3,
        **mms,
    )
    if letters:
        _with_heads(folder, config, dtype, letters)
    else:
        transformers.AutoModel.from_config(config).to(dtype).save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor(return_attention_mask=bool(mms)).save_pretrained(folder)
    return str(folder)


def _with_heads(folder, config, dtype, letters):
    languages = letters if isinstance(letters, dict) else {None: letters}
    vocabularies = {
        code: {name: n for n, name in enumerate(["<pad>", "<unk>", *own])} for code, own in languages.items()
    }
    for code in reversed(languages):
        config.vocab_size = len(vocabularies[code])
        model = transformers.AutoModelForCTC.from_config(config).to(dtype)
        model.save_pretrained(folder)
        if code:
            safetensors.torch.save_file(model._get_adapters(), folder / f"adapter.{code}.safetensors")
    (folder / "vocab.json").write_text(json.dumps(vocabularies if code else vocabularies[code]))
    options = {"bos_token": None, "eos_token": None, "target_lang": code}
    transformers.Wav2Vec2CTCTokenizer(str(folder / "vocab.json"), **options).save_pretrained(folder)


def language_model(folder):
    torch.manual_seed(0)
    end = VOCABULARY[END]
    config = transformers.GPT2Config(
        vocab_size=len(VOCABULARY), n_positions=32, n_embd=16, n_layer=1, n_head=2, bos_token_id=end, eos_token_id=end
    )
    config.initializer_range = 0.3
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    transformers.GPT2Tokenizer(vocab=dict(VOCABULARY), merges=MERGES).save_pretrained(folder)
    return str(folder)
