import pytest

from tilepass import BadInput
from tilepass.kokoro.corpus import read_corpus

PHRASES = ["Well, café.", 'Say "no"; go.']
CSV = 'id,text\n1,"Well, café."\n2,"Say ""no""; go."\n'
SAVED_AS = {
    "lines.txt": 'Well, café.\n\n  Say "no"; go.',
    "plain.csv": CSV,
    "titled.csv": "My phrases,\n,\n" + CSV.replace("id,text", "ID , Text") + ",\n",
    "excel.csv": 'sep=;\nid;TEXT\n1;Well, café.\n2;"Say ""no""; go."\n',
    "column.csv": 'text\nWell, café.\n"Say ""no""; go."\n',
    "joined.csv": CSV.replace("\n2", "\nid,text\n2"),
    "tabs.tsv": 'text\tid\nWell, café.\t1\nSay "no"; go.\t2\n',
    "unicode-text.txt": 'text\tid\nWell, café.\t1\n"Say ""no""; go."\t2\n',
    "lines.jsonl": '{"Text": "Well, cafe\\u0301."}\n\n{"text": "Say \\"no\\"; go.", "frames": 3}\n',
    "array.json": '[{"text": "Well, café."},\n "Say \\"no\\"; go."]',
}


@pytest.mark.parametrize("name", SAVED_AS)
@pytest.mark.parametrize(
    ("encoding", "newline"),
    [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-16-be", "\r")],
)
def test_however_it_was_saved(tmp_path, name, encoding, newline):
    (tmp_path / name).write_bytes(SAVED_AS[name].replace("\n", newline).encode(encoding))
    assert [phrase.text for phrase in read_corpus(tmp_path / name)] == PHRASES


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "café au lait".encode("cp1252"), "Save it as UTF-8"),
        ("a.txt", b"\n \n", "holds no phrase"),
        ("a.csv", b"PK\x03\x04", "workbook"),
        ("a.csv", b"1,Hello\n", "no header row"),
        ("a.csv", b"id,text\n1,Well, hello\n", "line 2 has more cells"),
        ("a.csv", b"id,text\n1,\n", "line 2 has neither"),
        ("a.csv", b'id,text\n1,"Open\n2,Lost\n', "never closed"),
        ("a.csv", b"text,phrase\na,b\n", "two columns"),
        ("a.jsonl", b'{"text": "a"}\n{"text": \n', "line 2 is not valid JSON"),
        ("a.jsonl", b'{"text": 5}\n', "must be strings"),
        ("a.jsonl", b'{"words": "a"}\n', "line 1 has neither"),
    ],
)
def test_the_cause_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(BadInput, match=message):
        read_corpus(tmp_path / name)


def test_prose_is_never_taken_for_a_header(tmp_path):
    lines = ["A word, phrase, or line", "Text", "Go"]
    (tmp_path / "a.txt").write_text("\n".join(lines))
    assert [phrase.text for phrase in read_corpus(tmp_path / "a.txt")] == lines
