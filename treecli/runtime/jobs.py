"""Independent jobs: folds, trials, batches of trees, bags, chains."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from treecli.runtime.cluster import current_cluster
from treecli.runtime.parallel import run_parallel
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
        if len(items) > 1 and (cluster := current_cluster()):  # a lone job stays here, and may share out its own
            results = {}
            for index, result in cluster.run(function, shared, items):
                results[index] = result
                advance(1)
            return [results[index] for index in range(len(items))]

        def run(item: Item) -> Result:
            result = function(shared, item)
            advance(1)
            return result

        return run_parallel(run, items)
