"""The base of every typed config, and the unit in which its seconds are counted."""

from pydantic import BaseModel, ConfigDict

FRAMES_PER_SECOND = 50


class Settings(BaseModel):
    """Immutable, and an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
