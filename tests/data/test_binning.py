import numpy as np
import pytest

from treecli.data.binning import bin_columns

RANDOM = np.random.default_rng(0)
COLUMNS = {
    "continuous": RANDOM.lognormal(size=5000),
    "mostly zero": RANDOM.normal(size=5000) * (RANDOM.random(5000) < 0.1),
    "extreme": RANDOM.choice([-np.inf, -1e308, 0, 5e-324, 1, np.nextafter(1, 2), 1e308, np.inf, np.nan], 5000),
    "empty": np.full(5000, np.nan),
}


@pytest.mark.parametrize("max_bins", [2, 50, 1000])
@pytest.mark.parametrize("name", COLUMNS)
def test_codes_equal_a_search_of_the_cuts_and_no_bin_is_wasted(name, max_bins):
    values = COLUMNS[name]
    bins = bin_columns(values[None], np.zeros(1, dtype=np.int64), max_bins)
    cuts = bins.cuts[0, 1 : bins.counts[0]]
    np.testing.assert_array_equal(bins.codes[0], np.where(np.isnan(values), 0, np.searchsorted(cuts, values, "right")))
    used = len(set(bins.codes[0]) - {0})
    assert used == bins.counts[0] - 1 == min(max_bins, len(np.unique(values[~np.isnan(values)])))


def test_a_common_value_leaves_the_others_equal_bins():
    sizes = np.sort(
        np.bincount(bin_columns(COLUMNS["mostly zero"][None], np.zeros(1, dtype=np.int64), 21).codes[0])[1:]
    )
    assert sizes[-1] == np.count_nonzero(COLUMNS["mostly zero"] == 0)
    assert sizes[-2] <= 1.2 * sizes[:-1].mean()


@pytest.mark.parametrize("max_bins", [32, 255])
@pytest.mark.parametrize("far", [[50], [-999], [-30, 20, 1e6], [np.inf]])
def test_no_bin_spans_a_wide_gap(far, max_bins):
    random = np.random.default_rng(1)
    clusters = [random.normal(size=20_000), *(centre + random.normal(size=8) for centre in far)]
    bins = bin_columns(np.concatenate(clusters)[None], np.zeros(1, dtype=np.int64), max_bins)
    cluster = np.repeat(np.arange(len(clusters)), list(map(len, clusters)))
    assert len(set(zip(bins.codes[0], cluster, strict=True))) == len(set(bins.codes[0])) == bins.counts[0] - 1
    assert max_bins - len(far) <= bins.counts[0] - 1 <= max_bins


def test_of_many_gaps_the_widest_get_an_edge():
    values = np.concatenate([np.linspace(0, 1, 20_000), np.repeat([10, 20, 1000, 1010, 5000], 6)])
    bins = bin_columns(values[None], np.zeros(1, dtype=np.int64), 16)
    assert list(bins.lowest[0, -2:]) == [1000, 5000]
