import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.store.sorted_numbers import SortedNumbers


@given(st.lists(st.lists(st.integers(-20, 20), min_size=1, max_size=40), max_size=12))
def test_every_number_is_kept_in_order_with_its_value(batches):
    numbers, added = SortedNumbers(), []
    for batch in batches:
        numbers.add([np.array(batch), np.arange(len(added), len(added) + len(batch))])
        added += batch
    assert all(list(part[0]) == sorted(part[0]) for part in numbers.parts)
    assert sorted(pair for keys, rows in numbers.parts for pair in zip(rows, keys, strict=True)) == list(
        enumerate(added)
    )
    assert len(numbers.parts) <= 5
