"""What all kernels share: immutability, equality, pickling, and the columns they look at."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, ClassVar, TypeAlias, TypeVar

from credal_fast._arrays import scalars
from credal_fast._arrays.convert import Array
from credal_fast._arrays.inputs import Sample
from credal_fast._backends.progress import Progress
from credal_fast._backends.protocol import Job, Metric, Terms
from credal_fast._call import Call
from credal_fast._chunked.lazy import pooled
from credal_fast._chunked.storage import Storage
from credal_fast._kernels.bandwidth import pooled_median
from credal_fast._kernels.views import ColumnsArgument, ScaleArgument, check_columns, check_scale
from credal_fast._kernels.views import View as View
from credal_fast._results import check_format, plain
from credal_fast._tables.codes import Codes
from credal_fast._tables.features import Kept
from credal_fast._tables.names import Names, are_names, name_key
from credal_fast._tables.samples import Columns
from credal_fast._tables.scaling import Scaling

K = TypeVar("K", bound="Kernel")

# Format 2 may hold the scale as a dict by name, and codes.
_PICKLE_FORMAT = 2
# Within these, a length and its reciprocal are normal float64 numbers with room for every digit of a difference.
_SHORTEST_LENGTH, _LONGEST_LENGTH = 1e-280, 1e280

Median: TypeAlias = Callable[[Metric, View], float]


class Kernel:
    """The base class of all kernels, for `isinstance` and annotations. It is not meant to be subclassed.

    Parameters
    ----------
    columns : sequence, optional
        The positions or names of the columns to look at. By default all.
    scale : array, Series or dict, optional
        A divisor for each of those columns. A Series or dict is matched to a table's columns by name.

    Attributes
    ----------
    columns : tuple of int or str, or None
        The columns that the kernel looks at: positions, or names in a DataFrame. None is all.
    scale : tuple of float, or None
        One divisor for each of those columns, in their order or in that of `scale_names`.
    scale_names : tuple or None
        The names that the divisors go by: those of a Series or dict, or of the table that the kernel was fitted on.
    """

    __module__ = "credal_fast"
    _parameters: ClassVar[tuple[str, ...]] = ()
    _depth = 0
    """How many mixtures are nested in this kernel."""
    _size = 1
    """How many formulas it adds up."""
    _codes: tuple[tuple[str, Codes], ...] = ()
    """The codes in the columns that its scale was fitted on, as in `Kept`. That scale is right only with them."""

    columns: tuple[int | str, ...] | None
    scale: tuple[float, ...] | None
    scale_names: Names | None

    def __init__(self, *, columns: ColumnsArgument = None, scale: ScaleArgument = None) -> None:
        if type(self) is Kernel:
            raise TypeError("Kernel is a base class; use Gaussian, Laplacian or another kernel")
        chosen = check_columns(columns)
        divisors, names = check_scale(scale, chosen)
        self.__dict__.update(columns=chosen, scale=divisors, scale_names=names)

    @property
    def resolved(self) -> bool:
        """Whether no bandwidth is left to be chosen from data."""
        return True

    @property
    def bounded(self) -> bool:
        """Whether all values lie in [0, 1], as confidence bounds require."""
        return False

    def fit(
        self: K,
        X: Sample,
        Y: Sample | None = None,
        *,
        backend: str = "auto",
        threads: int | None = None,
        precision: str | None = None,
        progress: Progress = None,
    ) -> K:
        """This kernel with each automatic bandwidth set to the median distance among the rows of X and Y.

        For a table, it also gets the `scale` that standardizes the columns, unless it has a bandwidth or a scale.

        Parameters
        ----------
        X : sample
            A row for each observation.
        Y : sample, optional
            More rows, which are pooled with X.
        backend, threads, precision, progress
            See `credal_fast`.

        Examples
        --------
        >>> import credal_fast as cf
        >>> cf.Gaussian().fit([0, 1, 3])
        Gaussian(sigma=2.0)
        """
        samples = {"X": X} if Y is None else {"X": X, "Y": Y}
        with Call(
            samples, backend, threads, precision, progress, storage=Storage.CLUSTER, keep=self._asks(None)
        ) as call:
            kernel = self
            if call.columns.is_table and self._scaling(None):
                kernel = self._scaled(call.columns.spreads(pooled(*call.samples), "auto"), call.columns)
            return fit_kernel(kernel, call.samples, call.columns, call.job)

    def _parts(self) -> list[Kernel]:
        """This kernel and every one that is nested in it."""
        return [self]

    @property
    def _has_bandwidth(self) -> bool:
        return False

    @cached_property
    def _kept(self) -> Kept:
        """The columns of a table that this kernel asks for, and the codes in them."""
        parts = self._parts()
        picks = [column for part in parts for column in part.columns or ()]
        lengths = [len(part.scale) for part in parts if part.scale and not (part.columns or part.scale_names)]
        by_position = any(isinstance(column, int) for column in picks) and not self.scale_names
        codes = {name: found for part in parts for name, found in part._codes}
        for part in parts if codes else ():  # an array's columns go by position
            keys = enumerate(map(name_key, part.scale_names or ()) if are_names(part.scale_names) else ())
            codes |= {str(position): codes[key] for position, key in keys if key in codes}
        names = {column for column in picks if isinstance(column, str)}
        return Kept(names, by_position, max(lengths, default=None), tuple(codes.items()))

    def _asks(self, standardize: object = False) -> Kept:
        """For `Call`. `standardize` is the user's argument."""
        scaling = self._scaling(standardize)
        return self._kept._replace(scaling=scaling) if scaling else self._kept

    def _scaling(self, standardize: object) -> Scaling:
        """By default a table is scaled, unless a bandwidth or a scale shows that the user has chosen the units."""
        if standardize is not None:
            return scalars.flag(standardize, "standardize")
        return not any(part._has_bandwidth or part.scale for part in self._parts()) and "auto"

    def _scaled(self: K, spreads: Array, columns: Columns) -> K:
        """This kernel on columns divided by their spreads. Its own `scale`, if any, then applies to those."""
        seen, indices, scale = self._narrow(View(columns))
        divisors = ((spreads if indices is None else spreads[list(indices)]) * (scale or 1.0)).tolist()
        is_named = seen.names is not None and len(set(seen.names)) == seen.width and self.columns is None
        scaled = self._replace(scale=dict(zip(seen.names or (), divisors, strict=True)) if is_named else divisors)
        fields, label = enumerate(columns.fields or ()), columns.name if is_named or self._kept.names else int
        return scaled._with_codes((name_key(label(i)), field.codes) for i, field in fields if field.codes)

    def _with_codes(self: K, codes: Iterable[Any]) -> K:
        """Completes a kernel that has just been made."""
        self.__dict__["_codes"] = tuple(sorted((name, Codes.from_stored(found)) for name, found in codes))
        return self

    def _terms(self, view: View) -> Terms:
        """The backend's description, given the view that this kernel's own columns and scale lead to."""
        raise NotImplementedError

    def _fit(self: K, view: View, median: Median) -> K:
        return self

    def _narrow(self, outer: View) -> View:
        """Apply this kernel's columns and scale to what an enclosing mixture, or the call, lets it see."""
        view = outer if self.columns is None else outer.picked(self.columns)
        return view if self.scale is None else view.divided(self.scale, self.scale_names)

    def to_dict(self) -> dict[str, Any]:
        """The name of its class, and the arguments that make it again, as values that JSON can hold."""
        given = {name: value for name, value in self._arguments().items() if value is not None}
        if self.scale_names:
            given |= {"scale": self.scale, "scale_names": self.scale_names}
        if self._codes:
            given["codes"] = self._codes
        return {"name": type(self).__name__, **plain(given)}

    def _arguments(self) -> dict[str, Any]:
        """Constructor arguments that give this kernel again."""
        scale = dict(zip(self.scale_names, self.scale or (), strict=True)) if self.scale_names else self.scale
        return {**{name: getattr(self, name) for name in self._parameters}, "columns": self.columns, "scale": scale}

    def _replace(self: K, **changes: Any) -> K:
        return type(self)(**{**self._arguments(), **changes})._with_codes(self._codes)

    def _key(self) -> tuple[Any, ...]:
        scale = frozenset(zip(self.scale_names, self.scale or (), strict=True)) if self.scale_names else self.scale
        return (type(self), self.columns, scale, self._codes, *(getattr(self, name) for name in self._parameters))

    def __eq__(self, other: object) -> bool:
        return self._key() == other._key() if isinstance(other, Kernel) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        given = (f"{name}={value!r}" for name, value in self._arguments().items() if value is not None)
        return f"{type(self).__name__}({', '.join(given)})"

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"kernels are immutable; make a new {type(self).__name__} instead of setting {name}")

    def __delattr__(self, name: str) -> None:
        raise AttributeError("kernels are immutable")

    def __getstate__(self) -> dict[str, Any]:
        return {"format": _PICKLE_FORMAT, "arguments": self._arguments(), "codes": plain(self._codes)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state["format"], _PICKLE_FORMAT, "this kernel")
        type(self).__init__(self, **state["arguments"])
        self._with_codes(state.get("codes", ()))


def describe(kernel: Kernel, columns: Columns) -> Terms:
    """The backend's description of a resolved kernel on samples with these columns."""
    terms = kernel._terms(kernel._narrow(View(columns)))
    for term in terms:
        scale = term.scale or (1.0,)
        if term.sigma * min(scale) < _SHORTEST_LENGTH or term.sigma * max(scale) > _LONGEST_LENGTH:
            limits = f"between {_SHORTEST_LENGTH} and {_LONGEST_LENGTH}"
            raise ValueError(f"sigma times scale must lie {limits}; rescale the data")
    if columns.fields is None:
        return terms
    places = (columns.encoded(term.columns, term.scale) for term in terms)
    return tuple(term._replace(columns=axes, scale=scale) for term, (axes, scale) in zip(terms, places, strict=True))


def fit_kernel(kernel: K, samples: list[Array], columns: Columns, job: Job, *, exchangeable: bool = False) -> K:
    """Resolve a kernel on the pooled rows of validated samples. See `pooled_median` for `exchangeable`."""
    medians: dict[tuple[Metric, View], float] = {}

    def median(metric: Metric, view: View) -> float:
        if (metric, view) not in medians:
            indices, scale = columns.encoded(view.indices, view.scale)
            medians[metric, view] = pooled_median(
                samples, metric, job, indices=indices, scale=scale, exchangeable=exchangeable, columns=columns
            )
        return medians[metric, view]

    return kernel._fit(kernel._narrow(View(columns)), median)
