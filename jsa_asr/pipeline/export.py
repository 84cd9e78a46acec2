"""`jsa-asr export`: one system as a folder that needs neither its experiment nor the network."""

import shutil
from pathlib import Path

from jsa_asr import files
from jsa_asr.errors import UserError
from jsa_asr.formats import write_record
from jsa_asr.pipeline import saved_model
from jsa_asr.pipeline.saved_model import DESCRIPTION, SavedModel
lazy from jsa_asr.experts.parameters import snapshot


def export(saved: SavedModel, out: Path) -> None:
    """`out` may be new, empty, or an earlier export with nothing added, which is replaced."""
    if out.exists() and not (out.is_dir() and _holds_only_an_export(out)):
        raise UserError(f"{out}: holds files that no export wrote; choose a new or empty folder")
    system, about = saved.load("cpu").system, saved.description
    with files.replacing_folder(out) as folder:
        system.save(folder / saved_model.PARAMETERS, snapshot(system.parts))
        system.prior.save(folder / saved_model.PRIOR)
        recogniser = about.model.recogniser
        if recogniser.enabled:
            system.recogniser.save(folder / about.recogniser_place)
        if recogniser.model or not recogniser.enabled:
            system.backbone.save(folder / about.frontend_place)
        shutil.copyfile(saved.tokenizer, folder / saved_model.TOKENIZER)
        shutil.copyfile(saved.ngram, folder / saved_model.NGRAM)
        shutil.copyfile(saved.whitening, folder / saved_model.WHITENING)
        record = about.exported_to(Path()).model_dump(mode="json")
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
