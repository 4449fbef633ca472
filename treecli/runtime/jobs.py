"""Independent jobs: folds, trials, batches of trees, bags, chains."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from treecli.runtime.executor import run_parallel
from treecli.runtime.progress import task

Item = TypeVar("Item")
Shared = TypeVar("Shared")
Result = TypeVar("Result")


def run_jobs(
    function: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item], label: str
) -> list[Result]:
    """`function(shared, item)` for each item, in order, under a progress bar.

    Jobs may run on other machines, so `function` is a module's own, changes nothing that it is given, and
    returns all that it has to say.
    """
    with task(label, len(items)) as advance:

        def run(item: Item) -> Result:
            result = function(shared, item)
            advance(1)
            return result

        return run_parallel(run, items)
