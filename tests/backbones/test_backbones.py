import numpy as np
import pytest
import tiny_models
import torch
import transformers
from systems import CPU, noise

from jsa_asr.backbones.attention import attend
from jsa_asr.backbones.families import FAMILIES, build_backbone
from jsa_asr.backbones.frontend import encodings
from jsa_asr.backbones.log_mel import LogMel
from jsa_asr.backbones.whisper import Whisper

WAVEFORMS = list(map(noise, (16000, 800, 1, 6401)))


@pytest.fixture(autouse=True)
def _without_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(scope="module", params=["log_mel", "whisper", "whisper-128", "wav2vec2", "hubert", "wavlm", "mms"])
def source(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    if request.param == "log_mel":
        return "log_mel", ""
    if request.param.startswith("whisper"):
        return "whisper", tiny_models.whisper(
            folder, mel_bins=128 if "128" in request.param else 80, dtype=torch.float16
        )
    return "wav2vec2", tiny_models.wav2vec2(folder, request.param, torch.float16)


def frames_of(backbone, waveforms):
    return [encoding.layers.flatten(1) for encoding in backbone(waveforms, [1, 2])]


def test_fifty_frames_a_second_whatever_the_batch(source):
    backbone, width = build_backbone(*source, None, None), 160 if source[0] == "log_mel" else 32
    together = frames_of(backbone, WAVEFORMS)
    assert [tuple(x.shape) for x in together] == [(50, width), (3, width), (1, width), (21, width)]
    for waveform, frames in zip(WAVEFORMS, together, strict=True):
        assert frames.dtype == torch.float32
        torch.testing.assert_close(frames_of(backbone, [waveform])[0], frames, atol=1e-3, rtol=0)


def test_a_saved_backbone_gives_the_same_frames(source, tmp_path):
    backbone = build_backbone(*source, None, None)
    backbone.save(tmp_path)
    again = build_backbone(source[0], str(tmp_path), backbone.registers, None)
    torch.testing.assert_close(frames_of(again, WAVEFORMS), frames_of(backbone, WAVEFORMS))


def test_audio_over_thirty_seconds_keeps_every_frame(source):
    parts = encodings(build_backbone(*source, None, None), [np.tile(WAVEFORMS[0], 31)], [1], CPU)
    assert [(index, len(encoding.layers)) for index, encoding in parts] == [(0, 775), (0, 775)]


@pytest.mark.parametrize("bins", [80, 128])
def test_the_spectrogram_is_whispers(bins):
    extractor = transformers.WhisperFeatureExtractor(bins)
    theirs = extractor(WAVEFORMS[0], sampling_rate=16000, return_tensors="pt").input_features
    torch.testing.assert_close(LogMel(bins).spectrogram(WAVEFORMS[:1], 1500), theirs, atol=1e-4, rtol=0)


def test_registers_are_found_and_bring_the_short_pass_close_to_full_padding(tmp_path):
    model = transformers.WhisperForConditionalGeneration.from_pretrained(tiny_models.whisper(tmp_path))
    planted = [700, 1445, 1446]
    model.model.encoder.embed_positions.weight.data[:] = torch.randn(1, 16) / 10
    model.model.encoder.embed_positions.weight.data[planted] = 300 * torch.randn(3, 16)
    model.save_pretrained(tmp_path)

    def error(registers):
        whisper = Whisper(str(tmp_path), registers, "cs")
        return (
            whisper(WAVEFORMS[:1], [1])[0].output[:50, :-1] - whisper.with_full_padding(WAVEFORMS[:1])[0, :50]
        ).norm()

    assert set(planted) <= set(Whisper(str(tmp_path), None, None).registers)
    assert error(None) < error([]) / 10


@pytest.mark.parametrize("seconds", [0.1, 14, 29.5, 29.9, 30])
def test_an_outputs_rows_stand_for_thirty_seconds(tmp_path, seconds):
    whisper = Whisper(tiny_models.whisper(tmp_path), [100, 705, 1490, 1499], "cs")
    ((_, encoding),) = encodings(whisper, [noise(int(seconds * 16000))], [1], CPU)
    assert float(encoding.output[:, -1].exp().sum()) == pytest.approx(1500)


@pytest.mark.parametrize(
    ("given", "found"),
    [("cs", "cs"), ("cs-CZ", "cs"), ("ces", "cs"), ("Czech", "cs"), ("qu", None), ("de", None), ("?", None)],
)
def test_a_language_is_whispers_or_one_that_it_lacks(tmp_path, given, found):
    assert Whisper.find_language(tiny_models.whisper(tmp_path), given, []) == found


def test_an_english_whisper_knows_english_alone(tmp_path):
    model = tiny_models.whisper(tmp_path, multilingual=False)
    assert [Whisper.find_language(model, given, []) for given in (None, "en", "cs")] == ["en", "en", None]


@pytest.mark.parametrize(("lead", "found"), [(0, None), (30, "cs"), (-30, "en")])
def test_a_language_that_is_not_given_is_detected_only_when_whisper_is_sure(tmp_path, lead, found):
    model = transformers.WhisperForConditionalGeneration.from_pretrained(tiny_models.whisper(tmp_path))
    decoder = model.model.decoder
    decoder.layer_norm.weight.data[:], decoder.layer_norm.bias.data[:] = 0, 1 / 16
    for code, logit in {"cs": lead, "en": 0}.items():
        decoder.embed_tokens.weight.data[tiny_models.VOCABULARY[f"<|{code}|>"]] = logit
    model.save_pretrained(tmp_path)
    assert Whisper.find_language(str(tmp_path), None, WAVEFORMS) == found


def test_mms_takes_the_languages_adapter(tmp_path):
    model = tiny_models.wav2vec2(tmp_path, "mms", letters={"eng": "ab|", "ces": "acč|"})
    assert [FAMILIES["wav2vec2"].find_language(model, code, []) for code in ("cs", "eng", "qu", None)] == [
        *("ces", "eng", None, None)
    ]
    english, czech = (build_backbone("wav2vec2", model, None, code)(WAVEFORMS[:1], [2])[0] for code in ("eng", "ces"))
    assert (english.output.shape, czech.output.shape) == ((50, 5), (50, 6))
    assert not torch.allclose(english.layers, czech.layers, atol=1e-3)


def test_a_checkpoint_without_a_head_transcribes_nothing(tmp_path):
    assert FAMILIES["wav2vec2"].find_language(tiny_models.wav2vec2(tmp_path), "cs", []) is None


def test_attention_in_bfloat16_is_attention():
    queries, keys, values = torch.randn(3, 2, 4, 600, 8, generator=torch.Generator().manual_seed(0))
    bias = torch.rand(2, 1, 1, 600).log()
    rough = attend(queries, keys.bfloat16(), values.bfloat16(), bias)
    torch.testing.assert_close(rough.float(), attend(queries, keys, values, bias), atol=0.03, rtol=0)
