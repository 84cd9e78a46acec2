import pytest
import torch

from jsa_asr.jsa import FitOptions, HardEm, HeadTail, Mis, fit


class Mixture(torch.nn.Module):
    """A coin of unknown bias seen through 25% noise. With 60% heads seen, the likeliest bias is 0.7."""

    def __init__(self):
        super().__init__()
        self.seen = torch.tensor([1] * 30 + [0] * 20)
        self.log_channel = torch.tensor([[0.75, 0.25], [0.25, 0.75]]).log()
        self.prior = torch.nn.Parameter(torch.zeros(2))
        self.proposal = torch.nn.Parameter(torch.zeros(2, 2))

    def __len__(self):
        return len(self.seen)

    def log_target(self, examples, states):
        hidden = torch.tensor(states)[:, 0]
        return self.prior.log_softmax(0)[hidden] + self.log_channel[hidden, self.seen[examples]]

    def log_proposal(self, examples, states):
        return self.proposal.log_softmax(1)[self.seen[examples], torch.tensor(states)[:, 0]]

    def draw(self, examples, count, rngs):
        shares = self.proposal.softmax(1)[self.seen[examples]].tolist()
        return [rng.choices([(0,), (1,)], q, k=count) for q, rng in zip(shares, rngs, strict=True)]

    def head(self, examples):
        return [[(seen,)] for seen in self.seen[examples].tolist()]


def fitted(**options):
    model = Mixture()
    fit(model, FitOptions(**{"epochs": 500, "batch_size": 50, "learning_rate": 0.1, "averaged_share": 0.8} | options))
    return model.prior.softmax(0)[1].item(), model.proposal.softmax(1)[:, 1].tolist()


@pytest.mark.parametrize(
    "options",
    [{}, {"kernels": [Mis()]}, {"method": "variational"}, {"optimiser": "robbins_monro", "learning_rate": 2.0}],
    ids=str,
)
def test_fit_finds_the_maximum_likelihood_and_its_posterior(options):
    bias, proposal = fitted(**options)
    assert bias == pytest.approx(0.7, abs=0.03)
    assert proposal == pytest.approx([0.4375, 0.875], abs=0.04)


def test_saem_leaves_the_proposal_alone():
    bias, proposal = fitted(method="saem")
    assert (bias, proposal) == (pytest.approx(0.7, abs=0.03), [0.5, 0.5])


def test_a_head_of_one_without_a_tail_only_copies_the_search():
    assert fitted(kernels=[HardEm()])[0] == pytest.approx(0.6, abs=0.01)


@pytest.mark.parametrize(("keep", "visits", "revisits"), [(True, 3, [0, 50, 50]), (False, 1, [0, 0, 0])])
def test_chains_are_kept_or_restarted(keep, visits, revisits):
    tallies = []
    options = FitOptions(kernels=[HeadTail()], keep_chains=keep, epochs=3, batch_size=16)
    chains = fit(Mixture(), options, lambda epoch, tally: tallies.append(tally))
    assert {chain.visits for chain in chains} == {visits}
    assert [tally.revisits for tally in tallies] == revisits


def test_an_unknown_method_is_refused():
    with pytest.raises(ValueError, match="jsa, saem or variational"):
        FitOptions(method="em")
