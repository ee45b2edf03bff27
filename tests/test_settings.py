import pytest

from rigatino import Settings, SetupError


def get_keys(settings):
    return [key.get_secret_value() for key in settings.api_keys]


def test_single_api_key_protects_the_server(monkeypatch):
    monkeypatch.setenv("RIGATINO_API_KEY", "secret\n")
    assert get_keys(Settings.load_for_server()) == ["secret"]
    monkeypatch.setenv("RIGATINO_API_KEYS", "first, second")
    assert get_keys(Settings.load_for_server()) == ["first", "second", "secret"]


@pytest.mark.parametrize(
    ("variable", "value"), [("RIGATINO_API_KEY", ""), ("RIGATINO_API_KEY", " "), ("RIGATINO_API_KEYS", " , ")]
)
def test_empty_key_stops_the_server_but_not_in_process_use(monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    assert get_keys(Settings.load()) == []
    with pytest.raises(SetupError, match=f"{variable} is set but contains no key"):
        Settings.load_for_server()


@pytest.mark.parametrize(
    ("variable", "nearest"), [("RIGATINO_APIKEYS", "RIGATINO_API_KEYS"), ("RIGATINO_MAX_PIXEL", "RIGATINO_MAX_PIXELS")]
)
def test_unknown_variable_names_the_nearest_setting(monkeypatch, caplog, variable, nearest):
    monkeypatch.setenv(variable, "secret")
    Settings.load()
    assert f"the nearest is {nearest}." in caplog.text
    with pytest.raises(SetupError, match=f"{variable} is not a setting; the nearest is {nearest}."):
        Settings.load_for_server()
    assert "secret" not in caplog.text


def test_kubernetes_service_links_are_ignored(monkeypatch):
    for service in ("RIGATINO", "RIGATINO_TRITON"):
        for suffix in ("SERVICE_HOST", "SERVICE_PORT", "SERVICE_PORT_GRPC", "PORT", "PORT_80_TCP", "PORT_80_TCP_ADDR"):
            monkeypatch.setenv(f"{service}_{suffix}", "tcp://127.0.0.1:80")
    assert Settings.load_for_server().triton_url is None


def test_invalid_value_is_named(monkeypatch):
    monkeypatch.setenv("RIGATINO_QUEUE", "-1")
    with pytest.raises(SetupError, match="queue '-1'"):
        Settings.load()


def test_named_keys_and_rate_limits_are_parsed(monkeypatch):
    monkeypatch.setenv("RIGATINO_NAMED_API_KEYS", "alice=YQ==, bob=second")
    monkeypatch.setenv("RIGATINO_RATE_LIMITS", "60/minute,alice=600/minute;10000/day")
    settings = Settings.load_for_server()
    assert {name: key.get_secret_value() for name, key in settings.named_api_keys.items()} == {
        "alice": "YQ==",
        "bob": "second",
    }
    assert settings.rate_limits == {"*": "60/minute", "alice": "600/minute;10000/day"}


@pytest.mark.parametrize("keys", ["secret", "secret==", "a=secret,b=secret", "a=secret,a=other", "a b=secret"])
def test_invalid_named_key_is_rejected_without_printing_it(monkeypatch, keys):
    monkeypatch.setenv("RIGATINO_NAMED_API_KEYS", keys)
    with pytest.raises(SetupError, match="NAME=KEY") as raised:
        Settings.load()
    assert "secret" not in str(raised.value)
