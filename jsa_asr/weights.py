"""The one type of weights. A search, a decoding mode and the chains' target each sum experts' scores under one."""

from collections.abc import Mapping

type Weights = Mapping[str, float]  # by the expert's name; one that is absent is not asked
