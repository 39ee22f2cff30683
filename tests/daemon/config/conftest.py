import pytest

from roostd.config.files import unwatched
from roostd.config.loader import Config


@pytest.fixture
def load(world):
    """Reads the world's config as a new session would, without a daemon."""

    def load(explicit=None, cwd=None, is_agent=False, **variables):
        explicit = explicit and str(explicit)
        cwd, env = str(cwd or world.project), world.env | variables
        return Config.load(cwd, env, explicit, unwatched, is_agent=is_agent)

    return load


@pytest.fixture
def configured(world, load):
    """What becomes of one entry, in a trusted project."""
    world.trust()

    def configured(entry, **variables):
        world.configure(s=entry)
        return load(**variables).servers["s"]

    return configured
