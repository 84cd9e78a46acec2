import pytest
import torch
from safetensors.torch import load, save

from jsa_asr.jsa import IterateAverage, robbins_monro


def feed(average, parameter, values):
    for value in values:
        parameter.data.fill_(value)
        average.update()
    with average.applied():
        return parameter.item()


@pytest.fixture
def parameter():
    return torch.nn.Parameter(torch.tensor([1000.0]))


def test_robbins_monro_steps():
    assert [robbins_monro(step, delay=10, power=1) for step in (0, 10, 30)] == [1, 0.5, 0.25]
    with pytest.raises(ValueError, match="power"):
        robbins_monro(1, power=0.5)


def test_the_running_mean_leaves_out_the_start(parameter):
    assert feed(IterateAverage([parameter]), parameter, [1, 2, 6]) == pytest.approx(3)
    assert parameter.item() == 6


def test_the_exponential_average_warms_up_and_then_decays(parameter):
    assert feed(IterateAverage([parameter], 0.999), parameter, [1000] + [0] * 20) < 0.001
    assert feed(IterateAverage([parameter], 0.9), parameter, [0] * 100 + [1, 1]) == pytest.approx(0.19)


def test_applying_copies_nothing_and_is_undone_after_an_error(parameter):
    average = IterateAverage([parameter])
    feed(average, parameter, [1, 3])
    raw, averaged = parameter.data_ptr(), average.state_dict()["0"].data_ptr()
    with pytest.raises(KeyError), average.applied():
        assert parameter.data_ptr() == averaged
        raise KeyError
    assert (parameter.data_ptr(), parameter.item()) == (raw, 3)


def test_before_any_update_the_parameters_stand(parameter):
    average = IterateAverage([parameter])
    parameter.data.fill_(7)
    assert feed(average, parameter, []) == 7


@pytest.mark.parametrize("decay", [None, 0.9])
def test_a_restored_average_continues_as_the_original(parameter, decay):
    original, restored = IterateAverage([parameter], decay), IterateAverage([parameter], decay)
    feed(original, parameter, [1, 5, 2])
    restored.load_state_dict(load(save(original.state_dict())))
    assert feed(restored, parameter, [8]) == feed(original, parameter, [8])
