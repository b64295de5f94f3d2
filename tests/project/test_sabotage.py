import pytest

from tests.project.faults import FAULTS
from tests.project.sabotage import places_of


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_still_has_one_place(fault):
    assert len(places_of(FAULTS[fault][0])) == 1
