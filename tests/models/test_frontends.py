import numpy as np
import pytest
import tiny_models
import torch

from jsa_asr.errors import UserError
from jsa_asr.experts.config import FrontendConfig
from jsa_asr.device import Device
from jsa_asr.backbones.frontend import frontend_frames
from jsa_asr.backbones.whisper import LogMel, build_frontend

WAVEFORMS = [np.random.default_rng(n).uniform(-0.3, 0.3, n).astype(np.float32) for n in (16000, 800, 1, 6401)]


@pytest.fixture(scope="module", params=["log_mel", "whisper", "whisper-128", "wav2vec2", "hubert", "wavlm", "mms"])
def config(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    if request.param == "log_mel":
        return FrontendConfig(kind="log_mel")
    if request.param.startswith("whisper"):
        model = tiny_models.whisper(folder, mel_bins=128 if "128" in request.param else 80, dtype=torch.float16)
        return FrontendConfig(kind="whisper", model=model, layers=[1, -1])
    model = tiny_models.wav2vec2(folder, request.param, torch.float16)
    return FrontendConfig(kind="wav2vec2", model=model, layers=[1, -1])


@torch.no_grad()
def test_fifty_frames_a_second_whatever_the_batch(config):
    frontend = build_frontend(config)
    together = frontend(WAVEFORMS)
    width = 160 if config.kind == "log_mel" else 32
    assert [tuple(x.shape) for x in together] == [(50, width), (3, width), (1, width), (21, width)]
    for waveform, frames in zip(WAVEFORMS, together, strict=True):
        assert frames.dtype == torch.float32
        torch.testing.assert_close(frontend([waveform])[0], frames, atol=1e-3, rtol=0)


@torch.no_grad()
def test_a_saved_frontend_gives_the_same_frames(config, tmp_path):
    frontend = build_frontend(config)
    frontend.save(tmp_path)
    again = build_frontend(config.model_copy(update={"model": str(tmp_path)}))
    torch.testing.assert_close(again(WAVEFORMS), frontend(WAVEFORMS))


def test_audio_over_thirty_seconds_keeps_every_frame(config):
    parts = frontend_frames(build_frontend(config), [np.tile(WAVEFORMS[0], 31)], Device.choose(False, False))
    assert [(index, len(frames)) for index, frames in parts] == [(0, 775), (0, 775)]


@pytest.mark.parametrize("bins", [80, 128])
def test_the_spectrogram_is_whispers(bins):
    from transformers import WhisperFeatureExtractor

    theirs = WhisperFeatureExtractor(bins)(WAVEFORMS[0], sampling_rate=16000, return_tensors="pt").input_features
    torch.testing.assert_close(LogMel(bins).spectrogram(WAVEFORMS[:1], 1500), theirs, atol=1e-4, rtol=0)


def test_a_layer_that_the_model_lacks_is_refused(tmp_path):
    with pytest.raises(UserError, match="has 2 layers"):
        build_frontend(FrontendConfig(kind="wav2vec2", model=tiny_models.wav2vec2(tmp_path), layers=[3]))
