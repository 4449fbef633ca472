import treecli
from treecli.cli import options


def predict(
    model: options.ModelPath,
    data: options.Data,
    keep: options.Keep = None,
    cutoff: options.Cutoff = None,
    interval: options.Interval = None,
    *,
    reading: options.ReadingFlags,
    format: options.OutputFormat = None,
) -> None:
    """Score rows: one line each, in order.

    \b
    Example:
      cat new.csv | treecli predict runs/ames - --keep id | head
      treecli predict runs/ames new.csv --interval 0.9
    """
    from treecli.output.terminal.tables import print_frames

    fitted, kept = treecli.load(model), options.names_in(keep)
    print_frames(fitted.predict_batches(data, keep=kept, cutoff=cutoff, interval=interval, **reading), format)
