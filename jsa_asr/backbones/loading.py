"""Loading models from the Hugging Face hub or a folder."""

from pathlib import Path
from typing import Any

import torch
lazy import transformers

from jsa_asr.errors import UserError


def load_pretrained(loader: Any, name: str, **options: Any) -> Any:
    """`loader.from_pretrained`, quietly and with a clear error. A copy already on disk needs no network."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    options["trust_remote_code"] = False
    try:
        return loader.from_pretrained(name, local_files_only=True, **options)
    except OSError, ValueError:
        pass
    try:
        return loader.from_pretrained(name, **options)
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise UserError(f"{name}: cannot load this model ({cause}); give a hub name or a model folder") from error


def load_model(loader: Any, name: str, optional: tuple[str, ...] = (), **options: Any) -> Any:
    """A model in float32 whatever its stored type, with every weight but the `optional` ones present."""
    if Path(name).is_dir():
        options["use_safetensors"] = True  # nothing in a model folder is ever unpickled
    model, report = load_pretrained(loader, name, dtype=torch.float32, output_loading_info=True, **options)
    if missing := sorted(key for key in report["missing_keys"] if not any(part in key for part in optional)):
        raise UserError(f"{name}: lacks {len(missing)} weights, such as {missing[0]}; is it the right kind of model?")
    return model.eval()
