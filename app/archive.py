"""A model as one portable file: a zip of `model.json` and the stored fit."""

import io
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO, Any, Literal

import structlog
from pydantic import BaseModel

from app import VERSION
from app.kinds.base import Fit, Kind
from app.kinds.registry import KINDS
from app.kinds.spec import Spec
from app.problems import Problem
from app.store.schema import FORMAT_VERSION

log = structlog.get_logger()

_MANIFEST, _FIT = "model.json", "fit.bin"
_DAMAGED = "This file is damaged or is not an exported model. Export the model again."


class _Refused(Problem):
    """A fault whose cause is known."""


class _Manifest(BaseModel):
    format: Literal["riata-model"]
    format_version: int
    written_by: str
    kind: str
    spec: dict[str, Any]
    warnings: list[str]


@dataclass(frozen=True)
class Archive:
    spec: Spec
    fit: Fit
    warnings: Sequence[str]

    def to_bytes(self) -> bytes:
        manifest = _Manifest(
            format="riata-model",
            format_version=FORMAT_VERSION,
            written_by=f"Riata {VERSION}",
            kind=self.spec.kind,
            spec=self.spec.model_dump(mode="json"),
            warnings=list(self.warnings),
        )
        members = {_MANIFEST: manifest.model_dump_json().encode(), _FIT: self.fit.to_bytes()}
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            for name, content in members.items():
                # A `ZipInfo` has a fixed date, so one model always gives one file.
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 1)
        return file.getvalue()

    @classmethod
    def read(cls, file: IO[bytes], most_json_bytes: int, most_fit_bytes: int) -> "Archive":
        """Read a file that anyone may have written. Every fault is a 422."""
        try:
            with zipfile.ZipFile(file) as archive:
                manifest = _Manifest.model_validate_json(_read(archive, _MANIFEST, most_json_bytes))
                if manifest.format_version > FORMAT_VERSION:
                    raise _Refused("A newer Riata wrote this file. Upgrade to import it.")
                kind = KINDS[manifest.kind]
                fit = kind.fit.from_bytes(_read(archive, _FIT, most_fit_bytes))
            spec = kind.spec.model_validate(manifest.spec)
            _exercise(fit, kind)
        except _Refused:
            raise
        except Exception as error:  # Made-up contents can fail in any way.
            log.info("import refused", reason=repr(error)[:500])
            raise Problem(_DAMAGED) from error
        return cls(spec, fit, manifest.warnings)


def _exercise(fit: Fit, kind: Kind) -> None:
    """Fail now, and not in a later request, if the parts of a fit do not agree."""
    fit.summary()
    fit.findings()
    for name in fit.plot_names():
        fit.plot(name, kind.plot_options())


def _read(archive: zipfile.ZipFile, name: str, limit: int) -> bytes:
    member = archive.getinfo(name)
    if member.file_size > limit:
        raise _Refused(f"The file's {name} unpacks to over the limit of {limit:,} bytes.")
    # zipfile bounds its output only for deflate, and only when it is asked for a size.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise _Refused(_DAMAGED)
    with archive.open(member) as content:
        return content.read(member.file_size + 1)
