"""BART's parameters."""

from typing import Annotated, Any, NamedTuple

from msgspec import Meta

from treecli.config.families.xval import QUICK_FOLDS, QuickXval, check_xval
from treecli.config.losses import TaskName
from treecli.config.parameters import Count, CountOrZero, Effort, Parameters, Probability, Range, TreeCount, about

ChainCount = Annotated[int, Meta(ge=1, le=1024)]
LeafCount = Annotated[int, Meta(ge=2, le=128)]  # a node's number fits a byte
ByteBins = Annotated[int, Meta(ge=2, le=255)]
Moderate = Annotated[float, Meta(ge=1e-3, le=1e6)]
Exponent = Annotated[float, Meta(ge=0, le=100)]

DEFAULT_DRAWS = 250
LEAST_BURN = 1000
LEAST_THIN, MOST_THIN = 8, 24
ROW_SWEEPS_PER_DRAW = 75_000
DEFAULT_SIGMA_DF = 3.0
DEFAULT_SIGMA_QUANTILE = 0.9


class Schedule(NamedTuple):
    """The sweeps of one chain."""

    burn: int
    draws: int
    thin: int

    @property
    def sweeps(self) -> int:
        return self.burn + self.draws * self.thin


SHORT_CHAIN = Schedule(burn=300, draws=100, thin=3)


class Bart(Parameters, frozen=True):
    """Bayesian additive regression trees, for numbers and for two classes."""

    family = "bart"
    logs_draws = True
    takes_many_classes = False

    trees: Annotated[TreeCount, about("Trees in the sum.", tune=[50, 100, 200])] = 200
    chains: Annotated[ChainCount, about("Independent Markov chains, which run in parallel.")] = 4
    burn: Annotated[
        CountOrZero | None,
        about(
            f"Sweeps discarded at the start of each chain. If unset: half as many as follow, and at least {LEAST_BURN}."
        ),
    ] = None
    draws: Annotated[Count | None, about(f"Draws kept from each chain; {DEFAULT_DRAWS} if unset.")] = None
    thin: Annotated[
        Count | None,
        about(
            "Sweeps for each kept draw. If unset: 1 when `draws` is given, "
            f"else from {MOST_THIN} on small tables to {LEAST_THIN} on large ones."
        ),
    ] = None
    k: Annotated[
        Moderate,
        about(
            "Prior standard deviations of the fit in half the target's range; more shrinks harder.",
            tune=Range(0.5, 6, log=True),
        ),
    ] = 2.0
    split_probability: Annotated[Probability, about("Prior probability that a root splits.", tune=Range(0.5, 0.99))] = (
        0.95
    )
    depth_penalty: Annotated[
        Exponent,
        about("A node splits with prior probability split_probability / (1 + depth) ^ this.", tune=Range(0.5, 3)),
    ] = 2.0
    sigma_df: Annotated[
        Moderate | None,
        about(f"Degrees of freedom of the noise's prior; {DEFAULT_SIGMA_DF:g} if unset. Regression only."),
    ] = None
    sigma_quantile: Annotated[
        Probability | None,
        about(
            "Prior probability that the noise is less than a linear fit's; "
            f"{DEFAULT_SIGMA_QUANTILE:g} if unset. Regression only."
        ),
    ] = None
    min_leaf: Annotated[Count, about("Least rows in a leaf.")] = 1
    max_leaves: Annotated[LeafCount, about("Most leaves in a tree.")] = 128
    max_bins: Annotated[ByteBins, about("Most bins for a numeric column; splits fall between bins.")] = 255
    effort: Annotated[Effort, about("`low` runs one short chain, and `high` twice as many chains.")] = "normal"
    xval: QuickXval = QUICK_FOLDS

    def __post_init__(self) -> None:
        check_xval(self.xval)

    def one_task_settings(self) -> dict[str, TaskName]:
        return {name: "regression" for name in ("sigma_df", "sigma_quantile") if getattr(self, name)}

    def effort_settings(self, effort: Effort, rows: int) -> dict[str, Any]:
        if effort == "high":
            return {"chains": 2 * self.chains}
        burn, draws, thin = map(min, self.schedule(rows), SHORT_CHAIN)
        return {"chains": 1, "burn": burn, "draws": draws, "thin": thin}

    def schedule(self, rows: int) -> Schedule:
        """Sweeps of a small table cost little, so by default it gets more of them."""
        default_thin = 1 if self.draws else min(max(ROW_SWEEPS_PER_DRAW // rows, LEAST_THIN), MOST_THIN)
        draws, thin = self.draws or DEFAULT_DRAWS, self.thin or default_thin
        return Schedule(max(draws * thin // 2, LEAST_BURN) if self.burn is None else self.burn, draws, thin)
