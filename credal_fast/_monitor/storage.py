"""A monitor as a file: a zip archive of one JSON header and plain .npy arrays. Nothing in it is pickled."""

from __future__ import annotations

import io
import json
import zipfile
from collections.abc import Hashable
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from credal_fast._arrays import scalars
from credal_fast._arrays.convert import FLOAT32, FLOAT64, Array
from credal_fast._call import PRECISIONS
from credal_fast._fits.norm import FittedNorm
from credal_fast._kernels.base import describe
from credal_fast._kernels.registry import kernel_from_dict
from credal_fast._monitor import betting
from credal_fast._monitor.dependence import Dependence
from credal_fast._monitor.ledger import Source
from credal_fast._monitor.setup import Settings, Setup
from credal_fast._monitor.state import State, kept_rows, rows_used, trace_step
from credal_fast._monitor.wander import Wander
from credal_fast._monitor.window import Window
from credal_fast._results import NewerFormatError, check_format, hashable
from credal_fast._tables.samples import Columns

FORMAT = 3

_KIND, _HEADER = "credal_fast.Monitor", "monitor.json"
_SETUP_VALUES = ("reference_mean", "allowance", "precision", "source_risk", "warnings", "norm_refuted", "noise")
_SINCE_FORMAT_3 = {"reserve": 0.0, "remote": 0.0}


class Stored(NamedTuple):
    setup: Setup
    state: State
    sources: tuple[Source, ...]
    notes: dict[str, Any]


def write(stream: BinaryIO, stored: Stored) -> None:
    setup, state, sources, notes = stored
    header = {
        "kind": _KIND,
        "format": FORMAT,
        "settings": setup.settings._asdict(),
        "norm_is_fitted": isinstance(setup.settings.rkhs_norm, FittedNorm),
        "kernel": setup.kernel.to_dict(),
        "column_names": _name_data(setup.columns.names),
        "fields": setup.columns.to_stored()[2],
        "ignored_names": _name_data(tuple(setup.columns.ignored)),
        **{name: getattr(setup, name) for name in (*_SETUP_VALUES, *_SINCE_FORMAT_3)},
        "seed": str(setup.seed),
        **{name: getattr(state, name) for name in ("rows", "rise", "onset_row", "alarm_row", "autocorrelated")},
        "wander_rows": state.wander.used,
        "sources": [source._asdict() for source in sources],
        "notes": notes,
    }
    arrays = {
        **{name: getattr(setup, name) for name in ("reference", "left_out")},
        **{name: getattr(state, name) for name in ("recent", "log_wealth", "latest", "trace")},
        **state.window._asdict(),
        **state.dependence._asdict(),
    }
    if setup.scans:
        arrays |= {"nearness": state.nearness, "excess": state.wander.excess}
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header, indent=1, allow_nan=False))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, np.ascontiguousarray(array), allow_pickle=False)


def read(stream: BinaryIO, label: str) -> Stored:
    try:
        with zipfile.ZipFile(stream) as archive:
            header = json.loads(archive.read(_HEADER))
            if header["kind"] != _KIND:
                raise ValueError(f"it holds a {header['kind']}")
            check_format(scalars.integer(header["format"], "its format", 1), FORMAT, label)
            header = _from_format_1(header) if header["format"] == 1 else header
            setup = _read_setup(header, archive)
            sources = (Source(int(item["rows"]), item["digest"], tuple(item["head"])) for item in header["sources"])
            return Stored(setup, _read_state(header, archive, setup), tuple(sources), dict(header.get("notes", {})))
    except (NewerFormatError, MemoryError):
        raise
    except Exception as error:  # zipfile, json and NumPy have a dozen kinds between them
        raise ValueError(f"{label} is not a saved monitor, or is damaged or cut short: {error}") from error


def _from_format_1(header: dict[str, Any]) -> dict[str, Any]:
    """That format had plain numbers only and no onset, and recorded a refuted norm in the text of a warning."""
    refuted = any("refute" in warning for warning in header["warnings"])
    used = -(-header["rows"] // header["settings"]["thin"])
    added = {"seed": 0, "noise": 0.0, "rise": (0.0, used), "onset_row": None}
    return {**header, "fields": None, "ignored_names": [], "norm_refuted": refuted, **added}


def _read_setup(header: dict[str, Any], archive: zipfile.ZipFile) -> Setup:
    settings = Settings(**header["settings"]).checked()
    if header["norm_is_fitted"]:
        settings = settings._replace(rkhs_norm=FittedNorm(header["settings"]["rkhs_norm"]))
    reference = _array(archive, "reference", None, (FLOAT32, FLOAT64))
    names = hashable(header["column_names"])
    fields, ignored = header["fields"], hashable(header["ignored_names"])
    columns = Columns.from_stored((len(fields) if fields else reference.shape[-1], names, fields, ignored))
    kernel = kernel_from_dict(header["kernel"])
    if reference.shape[1:] != columns.owners.shape or not reference.size or (names and len(names) != columns.width):
        raise ValueError(f"the reference has the shape {reference.shape}")
    if settings.window is None or not (kernel.resolved and kernel.bounded):
        raise ValueError("its settings are incomplete")
    risk, precision = header["source_risk"], header["precision"]
    return Setup(
        settings,
        kernel,
        columns,
        describe(kernel, columns),
        reference,
        _array(archive, "left_out", None, (np.dtype(np.int64),)),
        scalars.positive(header["reference_mean"], "reference_mean"),
        scalars.positive(header["allowance"], "allowance"),
        precision and scalars.choice(precision, "precision", PRECISIONS),
        risk and (scalars.real(risk[0], "source_risk"), scalars.real(risk[1], "source_risk")),
        tuple(map(str, header["warnings"])),
        scalars.flag(header["norm_refuted"], "norm_refuted"),
        scalars.seed(int(header["seed"])),
        *(scalars.non_negative((_SINCE_FORMAT_3 | header)[name], name) for name in ("noise", *_SINCE_FORMAT_3)),
    )


def _read_state(header: dict[str, Any], archive: zipfile.ZipFile, setup: Setup) -> State:
    rows = scalars.integer(header["rows"], "rows", 0)
    used = rows_used(rows, setup)
    held, nearness, wander = min(used, kept_rows(setup)), np.empty(0), Wander()
    if setup.scans:
        nearness, excess = _array(archive, "nearness", (held,)), _array(archive, "excess", wander.excess.shape)
        wander = Wander(excess, scalars.integer(header["wander_rows"], "wander_rows", 0))
    return State(
        _array(archive, "recent", (held, setup.reference.shape[1]), (FLOAT32, FLOAT64)),
        _array(archive, "log_wealth", betting.STAKES.shape) if rows and setup.bets else betting.initial_wealth(setup),
        rows,
        None if header["alarm_row"] is None else scalars.integer(header["alarm_row"], "alarm_row", 0),
        None if header["onset_row"] is None else scalars.integer(header["onset_row"], "onset_row", 0),
        scalars.flag(header["autocorrelated"], "autocorrelated"),
        Window(*(_array(archive, name, (min(used, setup.window),)) for name in Window._fields)),
        Dependence(*(_array(archive, name, empty.shape) for name, empty in Dependence()._asdict().items())),
        _array(archive, "latest", (2,)),
        _array(archive, "trace", (used // trace_step(used), 2)),
        nearness,
        wander,
        (scalars.real(header["rise"][0], "rise"), scalars.integer(header["rise"][1], "rise", 0)),
    )


def _array(
    archive: zipfile.ZipFile, name: str, shape: tuple[int, ...] | None, dtypes: tuple[np.dtype, ...] = (FLOAT64,)
) -> Array:
    """The member is read whole, so that its checksum is tested before any of it is believed."""
    array: Array = np.load(io.BytesIO(archive.read(f"{name}.npy")), allow_pickle=False)
    native = array.dtype.newbyteorder("=")
    if native not in dtypes or shape not in (None, array.shape) or not np.isfinite(array).all():
        raise ValueError(f"{name} does not fit the rest")
    return array.astype(native.type, copy=False)


def _name_data(name: Hashable) -> Any:
    if isinstance(name, tuple):
        return [*map(_name_data, name)]
    if isinstance(name, (np.number, np.bool_)):
        return name.item()
    if name is None or isinstance(name, (str, int, float)):
        return name
    raise TypeError(f"the reference's column name {name!r} cannot be saved; name the columns by text or numbers")
