"""Faults in a corpus, gathered so that one pass finds them all."""

from collections import defaultdict
from pathlib import Path

from jsa_asr.errors import UserError

SHOWN = 3  # cases named in a refusal


class Problems:
    """Readers add what they find and go on. `validate` then lists everything; other commands refuse."""

    def __init__(self) -> None:
        self._cases: dict[tuple[Path, str, str], list[str]] = defaultdict(list)

    def add(self, file: Path, case: str, cause: str, remedy: str) -> None:
        """`case` names the line or id. Cases that share the file and the cause are reported together."""
        self._cases[file, cause, remedy].append(case if len(case) <= 200 else case[:200] + "…")

    def __len__(self) -> int:
        return sum(map(len, self._cases.values()))

    def lines(self) -> list[str]:
        return [
            f"{file}: {case}: {cause}; {remedy}"
            for (file, cause, remedy), cases in self._cases.items()
            for case in cases
        ]

    def refuse_if_any(self) -> None:
        for (file, cause, remedy), cases in self._cases.items():
            first = ", ".join(cases[:SHOWN]) + (", …" if len(cases) > SHOWN else "")
            more = f" (`jsa-asr validate` lists all {len(self):,} problems)" if len(self) > len(cases[:SHOWN]) else ""
            raise UserError(f"{file}: {cause} ({len(cases):,} in all: {first}); {remedy}{more}")
