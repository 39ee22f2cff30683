import pytest

from measure.soak.run import Plan, Soak


@pytest.mark.timeout(300)
def test_a_short_soak(world):
    soak = Soak(world, Plan(clients=20, servers=10, calls=20_000, disturbances=20, seconds=200))
    figures = soak.run()
    assert not soak.faults[:20], figures
    assert sum(figures["outcomes"].values()) == 20_000
