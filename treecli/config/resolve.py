"""From a YAML file and the flags that override it to a checked Config, and back."""

from collections.abc import Container, Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from treecli.config.documents import read_yaml
from treecli.config.families import DEFAULT_FAMILY, FAMILIES, parameters_of
from treecli.config.losses import LOSSES
from treecli.config.parameters import ALIASES, Parameters
from treecli.config.schema import Config, CvConfig, DataConfig, Reading, TuneConfig
from treecli.config.settings import convert, settings_of, split_commas
from treecli.runtime.errors import UserError, listing, suggestion
from treecli.runtime.naming import option
from treecli.runtime.progress import warn

SECTIONS: dict[str, type[msgspec.Struct]] = {"data": DataConfig, "cv": CvConfig, "tune": TuneConfig}
SECTION_OF = {name: section for section, struct in SECTIONS.items() for name in settings_of(struct)}
PATH_KEYS = ("path", "valid")

Document = dict[str, Any]
ConfigSource = str | Path | Mapping[str, Any] | Config


def canonical_keys(mapping: Any, where: str) -> Document:
    """Keys as the schema spells them: `Max-Depth` and `maxdepth` are both `max_depth`.

    `alpha` stays for `read_alpha`, as the loss that decides its meaning may be set elsewhere."""
    if mapping is None:
        return {}
    if not isinstance(mapping, Mapping):
        raise UserError(f"{where} must hold `key: value` lines, with a space after each colon.")
    canonical, named = {}, set()
    for key, value in mapping.items():
        spelled = str(key).strip().casefold().replace("-", "_").replace(" ", "_")
        name = ALIASES.get(spelled, spelled)
        if name in named:
            raise UserError(f"{where} gives {name!r} twice, once as {key!r}. Keep one.")
        named.add(name)
        canonical[spelled if spelled == "alpha" else name] = value
    return canonical


def read_alpha(values: Document, loss: Any) -> Document:
    """`alpha` is XGBoost's name for `l1`, but LightGBM's and scikit-learn's for the shape of two losses."""
    if "alpha" in values and (name := str(loss).casefold()) in ("quantile", "huber"):
        shape = LOSSES[name].shape_parameter
        raise UserError(f"alpha is ambiguous with loss={name}. Set {shape} for the loss, or l1 for the penalty.")
    return {ALIASES.get(key, key): value for key, value in values.items()}


def _first_unknown(keys: Iterable[str], known: Container[str]) -> str | None:
    return next((key for key in keys if key not in known), None)


def _misplaced(key: str) -> str | None:
    if key in SECTION_OF:
        return f"{key!r} belongs under `{SECTION_OF[key]}:` in a config, or give it as {option(key)}."
    return f"'seed' belongs at the top of a config, or give it as {option(key)}." if key == "seed" else None


def check_parameter_name(family: str, key: str) -> None:
    known, key = settings_of(parameters_of(family)), ALIASES.get(key, key)
    if key in known:
        return
    if advice := _misplaced(key):
        raise UserError(advice)
    owners = [other for other in FAMILIES if key in settings_of(parameters_of(other))]
    problem = f"has no effect in {family} (only in {listing(owners)})" if owners else f"is no parameter of {family}"
    raise UserError(f"{key!r} {problem}. {suggestion(key, known)}")


def make_parameters(family: str, values: Document) -> Parameters:
    """A family's parameters from `canonical_keys` and users' values, checked."""
    declared = parameters_of(family)
    for key in values:
        check_parameter_name(family, key)
    values = read_alpha(values, values.get("loss"))
    return declared(**{key: convert(settings_of(declared)[key], value) for key, value in values.items()})


def _make_section(name: str, values: Document) -> Any:
    known = settings_of(SECTIONS[name])
    if (key := _first_unknown(values, known)) is not None:
        raise UserError(_misplaced(key) or f"There is no key {key!r} under `{name}:`. {suggestion(key, known)}")
    return SECTIONS[name](**{key: convert(known[key], value) for key, value in values.items()})


def _sections(document: Any, where: str) -> Document:
    top = canonical_keys(document, where)
    known = [*SECTIONS, "model", "seed"]
    if (key := _first_unknown(top, known)) is not None:
        raise UserError(_misplaced(key) or f"There is no section {key!r}. {suggestion(key, known)}")
    if isinstance(top.get("model"), str) and ":" not in top["model"]:
        top["model"] = {"family": top["model"]}
    return top | {name: canonical_keys(top.get(name), f"`{name}:`") for name in (*SECTIONS, "model")}


def _read_document(source: ConfigSource | None) -> Document:
    if not isinstance(source, str | Path):
        return _sections(as_document(source) if isinstance(source, Config) else source, "A config")
    path = Path(source)
    written = read_yaml(path)
    try:
        document = _sections(written, "A config")
        for name in SECTIONS:
            _make_section(name, document[name])
        if document["model"].get("family"):
            _models(document["model"], None, {})
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    for key in PATH_KEYS:
        if document["data"].get(key) not in (None, "-"):
            document["data"][key] = str(path.parent / Path(document["data"][key]).expanduser())
    return document


def _without_family(model: Document) -> Document:
    return {key: value for key, value in model.items() if key != "family"}


def _family_names(value: Any) -> list[str]:
    names = [str(name).casefold() for name in (value if isinstance(value, list | tuple) else split_commas(str(value)))]
    return list(FAMILIES) if names == ["all"] else list(dict.fromkeys(names or [DEFAULT_FAMILY]))


def _share_out(values: Document, families: list[str]) -> dict[str, Document]:
    """Each family takes the values that it knows, and those under its name. One that none knows is an error."""
    known = {family: settings_of(parameters_of(family)) for family in families}
    for key in values:
        if key not in known and not any(ALIASES.get(key, key) in names for names in known.values()):
            check_parameter_name(families[0], key)
    return {
        family: {key: values[key] for key in values if ALIASES.get(key, key) in names}
        | canonical_keys(values.get(family), family)
        for family, names in known.items()
    }


def _models(written: Document, asked: Any, overrides: Document) -> list[Parameters]:
    """A config's parameters are for the family that it names, so another family does not inherit them."""
    values = _without_family(written)
    named = _family_names(written.get("family") or asked or DEFAULT_FAMILY)
    families = _family_names(asked) if asked else named
    if values and not set(named) & set(families):
        warn(f"The config's parameters are for {listing(named)}, so {listing(families)} does not use them.")
    own, given = _share_out(values, named), _share_out(overrides, families)
    return [make_parameters(family, own.get(family, {}) | given[family]) for family in families]


def _taking_offsets(models: list[Parameters]) -> list[Parameters]:
    """A comparison goes on without the families that cannot use an offset, as long as one can."""
    able = [model for model in models if model.takes_offset]
    if able and len(able) < len(models):
        warn(f"Skipped {listing(model.family for model in models if model not in able)}, which cannot use an offset.")
    return able or models


def resolve_configs(source: ConfigSource | None, settings: Mapping[str, Any]) -> list[Config]:
    """A config for each family asked for.

    `settings` override the source and are named as flags are: `model`, `seed`, any key of a section, or a
    model parameter; `parameters` holds more of the last. None leaves a setting as it is.
    """
    document = _read_document(source)
    given = {key: value for key, value in settings.items() if value is not None}
    asked, parameters = given.pop("model", None), canonical_keys(given.pop("parameters", None), "The call")
    seed = convert(settings_of(Config)["seed"], given.pop("seed", document.get("seed")))
    for key, rival in (("valid", "holdout"), ("holdout", "valid"), ("folds", "fold_column")):
        if key in given:
            document[SECTION_OF[rival]].pop(rival, None)
    for key, value in canonical_keys(given, "The call").items():
        (document[SECTION_OF[key]] if key in SECTION_OF else parameters)[key] = value
    sections = {name: _make_section(name, document[name]) for name in SECTIONS}
    models = _models(document["model"], asked, parameters)
    models = models if sections["data"].offset is None else _taking_offsets(models)
    return [Config(model, seed=seed, **sections) for model in models]


def resolve_config(source: ConfigSource | None, settings: Mapping[str, Any]) -> Config:
    config, *others = resolve_configs(source, settings)
    if others:
        raise UserError("Name one model family here; `cv` compares several.")
    return config


def as_document(config: Config, *rivals: Config) -> Document:
    """Every setting as plain values, such that resolving them gives the configs again.

    Configs that are compared differ only in their models, whose parameters then go under their families.
    """
    plain = msgspec.json.decode(msgspec.json.encode(config))
    model = {"family": config.model.family, **plain["model"]}
    if rivals:
        own = {each.model.family: _without_family(as_document(each)["model"]) for each in (config, *rivals)}
        model = {"family": list(own), **own}
    return {
        "data": plain["data"],
        "model": model,
        "cv": plain["cv"],
        "tune": plain["tune"],
        "seed": config.seed,
    }


def standalone_document(config: Config, *rivals: Config) -> Document:
    """`as_document` with absolute paths, so that it means the same in any folder."""
    document = as_document(config, *rivals)
    for key in PATH_KEYS:
        if document["data"][key] not in (None, "-"):
            document["data"][key] = str(Path(document["data"][key]).resolve())
    return document


def with_data(config: Config, **changes: Any) -> Config:
    return msgspec.structs.replace(config, data=msgspec.structs.replace(config.data, **changes))


def resolve_reading(options: Mapping[str, Any]) -> Reading:
    """How a file to be scored is spelled, from flags or keywords."""
    known = settings_of(Reading)
    if (key := _first_unknown(options, known)) is not None:
        raise UserError(f"There is no option {key!r} here. {suggestion(key, known)}")
    return Reading(**{key: convert(known[key], value) for key, value in options.items()})
