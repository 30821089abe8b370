import pandas as pd
import pytest

from orchestrator import BadInput, read_rows

COLUMNS = ["id", "question", "answer"]
CLEAN = [{"id": "007", "question": "a, b; c", "answer": "1.10"}, {"id": "2", "question": "Ω\nnext", "answer": "NA"}]


def read(tmp_path, name, content):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [row.cells for row in read_rows(path, COLUMNS)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("plain.csv", 'id,question,answer\n007,"a, b; c",1.10\n2,"Ω\nnext",NA\n'),
        ("excel.CSV", '\ufeffID;Question;Answer;;\r\n007;"a, b; c";1.10;;\r\n;;;;\r\n2;"Ω\nnext";NA;;\r\n'),
        ("titled.csv", 'Our quiz, 2026\n\nid, question, answer\n007, "a, b; c", 1.10\n\n2,"Ω\nnext",NA'),
        ("tabs.tsv", 'answer\tid\tquestion\n1.10\t007\ta, b; c\nNA\t2\t"Ω\nnext"\n'),
        (
            "typed.jsonl",
            '\n{"ID": "007", "question": "a, b; c", "answer": 1.10}\r\n\n'
            '{"id": 2, "question": "Ω\\nnext", "answer": "NA", "note": null}',
        ),
    ],
)
def test_a_file_as_users_save_it_reads_like_a_clean_one(tmp_path, name, text):
    assert read(tmp_path, name, text) == CLEAN


def test_parquet_from_pandas(tmp_path):
    assert read(tmp_path, "q.parquet", pd.DataFrame(CLEAN, index=[5, 9]).to_parquet()) == CLEAN


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("q.csv", "id,question,answer\n1,a,b,c\n", "line 2: a value has no column"),
        ("q.csv", 'id,question,answer\n1,"a,b\n2,c,d\n', "line 2: a quoted value is not closed"),
        ("q.csv", "id,prompt,answer\n1,a,b\n", "no header names the columns id, question, answer"),
        ("q.csv", "id,ID,question,answer\n1,2,a,b\n", 'two columns named "id"'),
        ("q.csv", "id,question,answer\n1,é,b\n".encode("cp1252"), "not UTF-8"),
        ("q.jsonl", '{"id": 1, "question": "a"}', 'line 1: no "answer"'),
        ("q.jsonl", '\n{"id": 1, "question": "a", "ans', "line 2: not JSON"),
        ("q.jsonl", '{"id": 1, "question": "a", "answer": [1]}', '"answer" must be text or a number'),
        ("q.parquet", "text", "not a readable Parquet file"),
        ("q.xlsx", "", r"expected a \.jsonl"),
    ],
)
def test_an_ambiguous_file_gets_a_message_with_the_cause(tmp_path, name, content, message):
    with pytest.raises(BadInput, match=message):
        read(tmp_path, name, content)


@pytest.mark.parametrize("name", ["huge.jsonl", "huge.csv"])
@pytest.mark.parametrize(("size", "message"), [(10**9, "line 1: longer than the limit"), (10**10, "larger than the")])
def test_a_row_or_a_file_past_the_limit_is_refused_unread(tmp_path, name, size, message):
    with open(tmp_path / name, "wb") as sparse:
        sparse.truncate(size)
    with pytest.raises(BadInput, match=message):
        list(read_rows(tmp_path / name, ["id"]))
