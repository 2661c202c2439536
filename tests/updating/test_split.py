import numpy as np
import pytest

import pseudopost_py as pp

GROUP = np.repeat([3, 1, 5, 2], [6, 1, 3, 2])  # Group 4 has no rows.
DATA = {
    "N": 12,
    "J": 5,
    "row": np.arange(12),
    "wide": np.arange(24).reshape(2, 12),
    "group": GROUP,
    "label": [10, 20, 30, 40, 50],
    "scale": 2.5,
}


def test_rows_are_dealt_once_each_and_evenly():
    shards = pp.split_data(DATA, 5, rows={"row": 0, "wide": 1}, size="N")
    assert sorted(shard["N"] for shard in shards) == [2, 2, 2, 3, 3]
    assert sorted(np.concatenate([shard["row"] for shard in shards])) == list(range(12))
    for shard in shards:
        np.testing.assert_array_equal(shard["wide"][1], shard["row"] + 12)
        assert shard["scale"] == 2.5


def test_groups_stay_whole_and_keep_their_own_data():
    options = {"rows": "row", "size": "N", "by": "group", "groups": "label", "group_size": "J"}
    shards = pp.split_data(DATA, 2, **options)
    assert [shard["N"] for shard in shards] == [6, 6]
    assert sum(shard["J"] for shard in shards) == 5
    for shard in shards:
        np.testing.assert_array_equal(shard["label"][shard["group"] - 1], 10 * GROUP[shard["row"]])


def test_labels_that_are_not_data_keep_rows_together():
    shards = pp.split_data(DATA, 3, rows="row", by=list("abc") * 4)
    assert sorted(tuple(set(shard["row"] % 3)) for shard in shards) == [(0,), (1,), (2,)]


@pytest.mark.parametrize(
    ("shards", "options", "message"),
    [
        (13, {"rows": "row"}, "would be empty"),
        (5, {"rows": "row", "by": "group", "group_size": "J"}, "would be empty"),
        ([5, 5], {"rows": "row"}, "add up to 12"),
        (2, {"rows": ["row", "wide"]}, "numbers of rows differ"),
        (2, {"rows": "scale"}, "no rows"),
        (2, {"rows": "absent"}, "no absent"),
        (2, {"size": "N"}, "List the `rows`"),
        (2, {"rows": "group", "by": "row", "group_size": "J"}, "from 1 to 5"),
        (2, {}, "Name the variables"),
    ],
)
def test_bad_splits(shards, options, message):
    with pytest.raises(pp.InputError, match=message):
        pp.split_data(DATA, shards, **options)
