import hypothesis
import pytest

pytest.register_assert_rewrite("tests.harness")

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture
def world():
    from tests.harness import World

    with World() as world:
        yield world
