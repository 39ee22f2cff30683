import os
import pwd

import pytest

from roost_protocol import paths


def test_a_chosen_socket_beats_the_runtime_folder():
    env = {"XDG_RUNTIME_DIR": "/somewhere"}
    assert paths.socket_path(env | {"ROOST_SOCKET": ""}) == "/somewhere/roost/roost.sock"
    assert paths.socket_path(env | {"ROOST_SOCKET": "my.sock"}) == f"{os.getcwd()}/my.sock"


@pytest.mark.parametrize("env", [{}, {"XDG_RUNTIME_DIR": "relative", "TMPDIR": "/elsewhere"}])
@pytest.mark.parametrize(
    ("has_login", "folder"), [(True, "/run/user/1234/roost"), (False, "/tmp/roost-1234")]
)
def test_clients_with_stripped_environments_agree(monkeypatch, env, has_login, folder):
    monkeypatch.setattr(os, "getuid", lambda: 1234)
    monkeypatch.setattr(os.path, "isdir", lambda path: has_login and path == "/run/user/1234")
    assert paths.socket_path(env) == f"{folder}/roost.sock"


def test_xdg_folders_count_only_if_absolute():
    env = {"HOME": "/h", "XDG_CONFIG_HOME": "/c", "XDG_STATE_HOME": "relative"}
    assert paths.config_home(env) == "/c"
    assert paths.log_file(env) == "/h/.local/state/roost/log/roostd.log"
    assert paths.cache_folder(env) == "/h/.cache/roost"


def test_without_home_the_account_decides():
    assert paths.home({"HOME": ""}) == pwd.getpwuid(os.getuid()).pw_dir
