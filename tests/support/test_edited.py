import json
import sys

import json5
import pytest

from tilepass.support.edited import parse_edited
from tilepass.support.errors import BadInput

HEAD = '"format": "f", "version": 1'
WITHOUT_JSON5 = [
    f'{{{HEAD}, "a": [1.5e-3, "x"]}}',
    f'// It\'s "mine"\n{{{HEAD}, /* a,\n] */ "a": [1, 2, // two\r\n],\n}}',
    f'{{{HEAD}, "a//b": "/* c */ \\" // ,]", "d": "\\\\",}}',
]


@pytest.mark.parametrize("text", WITHOUT_JSON5)
def test_json_with_comments_and_trailing_commas_needs_no_slow_parser(text, monkeypatch):
    expected = json5.loads(text)
    monkeypatch.setitem(sys.modules, "json5", None)
    assert parse_edited(text.encode("utf-8-sig"), "plan") == expected


def test_the_rest_of_json5_is_read_too():
    assert parse_edited(f"{{{HEAD}, a: 'b//c', n: +1}}".encode(), "plan")["a"] == "b//c"


@pytest.mark.parametrize("rest", ['"a": 2', '"a": 2, // mine\n', "a: 2"])
def test_a_key_given_twice_is_refused_by_every_parser(rest):
    with pytest.raises(BadInput, match='Duplicate key "a"'):
        parse_edited(f'{{{HEAD}, "in": {{"a": 1, {rest}}}}}'.encode(), "plan")


def test_a_slip_is_refused_with_its_line():
    text = json.dumps({"format": "f", "version": 1, "a": 1}, indent=1).replace("1,", "1")
    with pytest.raises(BadInput, match="line 4"):
        parse_edited(text.encode(), "plan")
