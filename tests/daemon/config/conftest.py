import pytest

from roostd.config.files import unwatched
from roostd.config.loader import Config


@pytest.fixture
def load(world):
    """Reads the world's config as a new session would, without a daemon."""

    def load(explicit=None, cwd=None, **variables):
        explicit = explicit and str(explicit)
        return Config.load(str(cwd or world.project), world.env | variables, explicit, unwatched)

    return load


@pytest.fixture
def configured(world, load):
    """What becomes of one entry, in a trusted project."""
    world.trust()

    def configured(entry, **variables):
        world.configure(s=entry)
        return load(**variables).servers["s"]

    return configured
