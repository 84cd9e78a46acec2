"""Joint Stochastic Approximation for any model with a discrete latent variable. It knows nothing of speech."""

from jsa_asr.jsa.delayed import Delayed
from jsa_asr.jsa.fitting import BatchPosterior, FitOptions, LatentModel, fit
from jsa_asr.jsa.kernels import HardEm, HeadState, HeadTail, Kernel, Mis, Top
from jsa_asr.jsa.objectives import elbo_loss, jsa_loss
from jsa_asr.jsa.posterior import Chain, Posterior, State
from jsa_asr.jsa.sampling import Visit, visit
from jsa_asr.jsa.span import Span
from jsa_asr.jsa.steps import IterateAverage, robbins_monro
from jsa_asr.jsa.tally import Tally

__all__ = [
    "BatchPosterior",
    "Chain",
    "Delayed",
    "FitOptions",
    "HardEm",
    "HeadState",
    "HeadTail",
    "IterateAverage",
    "Kernel",
    "LatentModel",
    "Mis",
    "Posterior",
    "Span",
    "State",
    "Tally",
    "Top",
    "Visit",
    "elbo_loss",
    "fit",
    "jsa_loss",
    "robbins_monro",
    "visit",
]
