import pytest

from tilepass import BadInput
from tilepass.speech.corpus import read_corpus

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
        ("a.csv", b'id,text\n1,"Open\n2,Lost\n3,"Whole."\n', "line 2: a quote is never closed"),
        ("a.csv", b'id,text\n1,"Open\n2,Lost\n3,Shut."\n4,On\n', "line 2: .* 3 lines that each"),
        ("a.csv", b'id,text\n1,Fine\n2,"Open', "line 3: a quote is never closed"),
        ("a.csv", b"id,text,note\n1,,\n", "line 2 has neither"),
        ("a.csv", b"text,phonems\na,b\n", "'phonems', which is not read. Spell it 'phonemes'"),
        ("a.csv", b"txet,phonemes\na,b\n", "Spell it 'text'"),
        ("a.csv", b"id,txet\n1,b\n", "starts with 'id,txet'"),
        ("a.jsonl", b'{"text": "a"}\n{"text": "a", "phoneme": "b"}', "line 2 has 'phoneme'"),
        ("a.jsonl", b'{"text": "a", "text": "b"}', "two columns"),
        ("a.jsonl", b'{"text": "a", "Sentence": "b"}', "two columns"),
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


def texts(path, content):
    path.write_text(content, "utf-8")
    return [phrase.text for phrase in read_corpus(path)]


def test_a_quotation_over_several_rows_of_a_tsv_leaves_them_apart(tmp_path):
    said = ['"I never saw it.', "The sky is blue.", 'That was all," he said.', '"So," I said.']
    rows = "".join(f"{n}\t{text}\t\n" for n, text in enumerate(said))
    assert texts(tmp_path / "a.tsv", f"sentence_id\tsentence\tsentence_domain\n{rows}") == said


@pytest.mark.parametrize("mark", [",", "\t"])
def test_a_spreadsheets_cell_may_hold_a_line_break(tmp_path, mark, caplog):
    content = 'id,text\n1,"One\ntwo"\n2,Three\n'.replace(",", mark)
    assert texts(tmp_path / "a.csv", content) == ["One two", "Three"] and not caplog.text


def test_a_phrase_that_is_a_columns_name_is_kept(tmp_path):
    assert texts(tmp_path / "a.csv", "id,text\n1,Sentence\n2,Text\n") == ["Sentence", "Text"]


@pytest.mark.parametrize(
    ("content", "warning"),
    [('text\n"One.\nTwo."\n', "read as one"), ("1,Hello\n2,Text\n3,Bye\n", "above it is left out")],
)
def test_what_may_have_been_rows_is_warned_about(tmp_path, caplog, content, warning):
    assert len(texts(tmp_path / "a.csv", content)) == 1 and warning in caplog.text
