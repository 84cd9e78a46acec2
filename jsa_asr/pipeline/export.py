"""`jsa-asr export`: one system as a folder that needs neither its experiment nor the network."""

import shutil
from pathlib import Path

from jsa_asr import files
from jsa_asr.errors import UserError
from jsa_asr.formats import write_record
from jsa_asr.pipeline import saved_model
from jsa_asr.pipeline.saved_model import DESCRIPTION, SavedModel


def export(saved: SavedModel, out: Path) -> None:
    """`out` may be new, empty, or an earlier export with nothing added, which is replaced."""
    if out.exists() and not (out.is_dir() and _holds_only_an_export(out)):
        raise UserError(f"{out}: holds files that no export wrote; choose a new or empty folder")
    recogniser = saved.load("cpu")
    from jsa_asr.models.hub_prior import HubPrior
    from jsa_asr.models.weights import snapshot

    with files.replacing_folder(out) as folder:
        models = recogniser.models
        # A pretrained proposal goes back into the form that it came in, with all that it has learned.
        ours = models.parts("prior", "channel") if models.proposal.export_pretrained(folder) else models
        models.save(folder / saved_model.PARAMETERS, snapshot(ours))
        if isinstance(models.prior, HubPrior):
            models.prior.save(folder / saved_model.PRIOR)
        recogniser.extractor.frontend.save(folder / saved_model.FRONTEND)
        shutil.copyfile(saved.tokenizer, folder / saved_model.TOKENIZER)
        shutil.copyfile(saved.ngram, folder / saved_model.NGRAM)
        shutil.copyfile(saved.whitening, folder / saved_model.WHITENING)
        record = saved.description.exported_to(Path()).model_dump(mode="json")
        record["model"]["ngram"]["arpa"] = None  # a path of the user's, and already part of the n-gram
        record["checksums"] = {name: files.checksum(folder / name) for name in _names(folder)}
        write_record(folder / DESCRIPTION, record)
        # `save_pretrained` leaves weights readable by their owner alone, and a model is often served by another user.
        for weights in folder.rglob("*.safetensors"):
            shutil.copymode(folder / DESCRIPTION, weights)


def _names(folder: Path) -> list[str]:
    return sorted(
        path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_symlink() or path.is_file()
    )


def _holds_only_an_export(folder: Path) -> bool:
    if not (folder / DESCRIPTION).is_file():
        return not any(folder.iterdir())
    return set(_names(folder)) <= {DESCRIPTION, *saved_model.read_description(folder).checksums}
