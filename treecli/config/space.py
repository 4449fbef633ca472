"""What `tune` searches: the values that a family declares, or the user's."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
from msgspec import inspect as shape

from treecli.config.parameters import Parameters, Range
from treecli.config.resolve import canonical_keys, check_parameter_name, read_alpha
from treecli.config.schema import Config
from treecli.config.settings import Setting, convert, settings_of
from treecli.runtime.errors import UserError
from treecli.runtime.naming import option

DIGITS = 3

Values = dict[str, Any]  # parameters by name, as JSON would hold them


class Dimension(NamedTuple):
    """One parameter to search: among `choices`, or else within `bounds`."""

    name: str
    choices: tuple[Any, ...] = ()
    bounds: Range | None = None
    is_whole: bool = False

    def tidied(self, number: float) -> float:
        """A number within the bounds, with no more digits than matter."""
        assert self.bounds
        low, high = self.bounds.low, self.bounds.high
        if self.is_whole:
            return round(number)
        digits = DIGITS + max(0, int(math.log10(abs(number) / (high - low) or 1)))
        return min(max(float(f"{number:.{digits}g}"), low), high)

    def points(self, count: int) -> list[Any]:
        """The choices, or up to `count` values spread evenly from one bound to the other."""
        if self.bounds is None:
            return list(self.choices)
        low, high, shares = self.bounds.low, self.bounds.high, [step / (count - 1) for step in range(count)]
        spread = [low * (high / low) ** share if self.bounds.log else low + (high - low) * share for share in shares]
        return list(dict.fromkeys(map(self.tidied, spread)))


def as_plain(value: Any) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value))


def with_values(parameters: Parameters, values: Values) -> Parameters:
    known = settings_of(type(parameters))
    changes = {name: convert(known[name], value) for name, value in values.items()}
    return type(parameters)(**msgspec.structs.asdict(parameters) | changes)


def objection(parameters: Parameters, values: Values) -> UserError | None:
    """Why the family refuses these values together, if it does."""
    try:
        with_values(parameters, values)
    except UserError as error:
        return error
    return None


def _bounded(setting: Setting, written: Mapping[str, Any]) -> Dimension:
    if not setting.takes(shape.IntType, shape.FloatType):
        raise UserError(f"{setting.name} is no number, so give a list of values.")
    if not {"low", "high"} <= written.keys() <= {"low", "high", "log"} or None in written.values():
        raise UserError(f"a range for {setting.name} is written {{low: 1, high: 10}}, with `log: true` if wanted.")
    low, high = (convert(setting, written[end]) for end in ("low", "high"))
    log = convert(Setting("log", bool, (shape.BoolType(),), False, "", None), written.get("log"))
    if not (isinstance(low, int | float) and isinstance(high, int | float) and low < high):
        raise UserError(f"the range for {setting.name} needs a `low` that is less than its `high`.")
    if log and low <= 0:
        raise UserError(f"a log range for {setting.name} needs a `low` above 0.")
    return Dimension(setting.name, bounds=Range(low, high, log), is_whole=not setting.takes(shape.FloatType))


def _dimension(setting: Setting, written: Any) -> Dimension:
    if isinstance(written, Range):
        written = msgspec.to_builtins(written)
    if isinstance(written, Mapping):
        return _bounded(setting, written)
    if not isinstance(written, list | tuple) or not written:
        raise UserError(f"{setting.name} needs a list such as [3, 4, 6], or a range such as {{low: 1, high: 10}}.")
    values = [as_plain(convert(setting, value)) for value in written]
    return Dimension(setting.name, tuple(value for at, value in enumerate(values) if value not in values[:at]))


def _declared_space(config: Config) -> list[Dimension]:
    """Without the parameters that the user has set, and the values that those rule out."""
    model, space = config.model, []
    for setting in settings_of(type(model)).values():
        if setting.tune and setting.name not in config.tune.fixed and getattr(model, setting.name) == setting.default:
            dimension = _dimension(setting, setting.tune)
            allowed = tuple(value for value in dimension.points(2) if not objection(model, {setting.name: value}))
            if len(allowed) > 1:
                space.append(dimension if dimension.bounds else dimension._replace(choices=allowed))
    if not space:
        raise UserError(f"Nothing is left to tune in {model.family}. Set fewer parameters, or give {option('space')}.")
    return space


def search_space(config: Config) -> list[Dimension]:
    known = settings_of(type(config.model))
    for name in config.tune.fixed:
        check_parameter_name(config.model.family, name)
    if not config.tune.space:
        return _declared_space(config)
    try:
        written = read_alpha(canonical_keys(config.tune.space, "it"), getattr(config.model, "loss", None))
        for name in written:
            check_parameter_name(config.model.family, name)
        return [_dimension(known[name], each) for name, each in written.items()]
    except UserError as error:
        raise UserError(f"In the tuning space: {error}") from None


def fixing(config: Config, settings: Mapping[str, Any]) -> Config:
    """Keep the parameters among `settings` out of the search, even those set to their defaults."""
    settings = {**settings, **(settings.get("parameters") or {})}
    named = canonical_keys({key: value for key, value in settings.items() if value is not None}, "The call")
    given = [name for name in settings_of(type(config.model)) if name in read_alpha(named, None)]
    if both := sorted(set(given) & set(read_alpha(canonical_keys(config.tune.space, "The tuning space"), None))):
        raise UserError(f"{both[0]} is both set and in the tuning space. Keep one.")
    tune = msgspec.structs.replace(config.tune, fixed=tuple(dict.fromkeys([*config.tune.fixed, *given])))
    return msgspec.structs.replace(config, tune=tune)
