import random

from orchestrator.grid import table
from orchestrator.grid.rows import TrialRow, to_table


def row(number, score):
    status, stage = ("pending", "generate") if score is None else ("scored", None)
    return TrialRow("sums", f"t{number}", "a", 0, status, score, stage, "", [], [], 0, 0, 0, 0, 0, 1, 0, 1, None, "key")


def test_pages_that_share_equal_columns_still_give_each_trials_latest_row(monkeypatch):
    monkeypatch.setattr(table, "_PAGE", 4)
    rows, latest, draw = table.TrialTable(18), [row(number, None) for number in range(18)], random.Random(0)
    for number, each in enumerate(latest):
        rows.put(number, each)
    for number in draw.sample(range(18), 18):
        latest[number] = row(number, 0.0 if number == 9 else 1.0)
        rows.put(number, latest[number])
        assert rows.table().equals(to_table(latest))
    scores = rows.table()["score"].chunks
    assert scores[0].buffers()[1].address != scores[2].buffers()[1].address
    assert len({chunk.buffers()[1].address for chunk in rows.table()["seconds"].chunks[:4]}) < 4
