import pytest

from tests.project.faults import FAULTS
from tests.project.sabotage import ROOT


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_still_has_one_place(fault):
    file, piece, *_ = FAULTS[fault]
    assert (ROOT / file).read_text("utf-8").count(piece) == 1
