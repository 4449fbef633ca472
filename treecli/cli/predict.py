import treecli
from treecli.cli import options


def predict(
    model: options.ModelPath,
    data: options.Data,
    keep: options.Keep = None,
    cutoff: options.Cutoff = None,
    *,
    reading: options.ReadingFlags,
    format: options.OutputFormat = None,
) -> None:
    """Score rows: one line each, in order.

    \b
    Example:
      cat new.csv | treecli predict runs/ames - --keep id | head
    """
    from treecli.output.tables import print_frames

    batches = treecli.load(model).predict_batches(data, keep=options.names_in(keep), cutoff=cutoff, **reading)
    print_frames(batches, format)
