import pytest

from tilepass.reports.layouts import LAYOUTS, document_class


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_takes_the_document_of_its_format(name):
    assert name == document_class(name).FORMAT
