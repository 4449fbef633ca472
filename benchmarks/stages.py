"""treecli through its Python interface, stage by stage; called and read as peers.py is."""

import json
import sys
import time
from pathlib import Path


def timed(action):
    started = time.perf_counter()
    return action(), time.perf_counter() - started


def main(family, train_path, test_path, settings, output):
    started = time.perf_counter()
    import pandas as pd

    import treecli
    from treecli.api.training import training_rows
    from treecli.config.resolve import resolve_config

    seconds = {"start": time.perf_counter() - started}
    settings = json.loads(settings)
    threads, also_alone = settings.pop("threads"), settings.pop("also_alone")
    config = resolve_config(None, {"target": "y", "model": family, **settings})
    frame = pd.read_csv(train_path, engine="pyarrow")
    treecli.fit(frame[:300], config=config)  # load the kernels
    _, seconds["read"] = timed(lambda: len(training_rows(train_path, config)))
    _, seconds["encode"] = timed(lambda: len(training_rows(frame, config)))
    model, seconds["fit"] = timed(lambda: treecli.fit(frame, config=config, threads=threads))
    if also_alone:
        _, seconds["fit_alone"] = timed(lambda: treecli.fit(frame, config=config, threads=1))
    _, seconds["save"] = timed(lambda: model.save(f"{output}.model"))
    predicted, seconds["predict"] = timed(lambda: model.predict(test_path, threads=threads))
    (predicted.iloc[:, 1:] if model.schema.class_count else predicted).to_numpy().tofile(output)
    print(json.dumps(seconds | {"bytes": Path(f"{output}.model").stat().st_size}))


if __name__ == "__main__":
    main(*sys.argv[1:])
