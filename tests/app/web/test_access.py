"""Who is let in, and how the token is kept."""

import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import uvicorn

from reelmill import InputError
from reelmill.web.access_token import choose_token

PATHS = ["", "main.js", "api/status", "api/search?q=a", "api/videos/x/original"]


@pytest.fixture
def client():
    with httpx.Client(timeout=60, trust_env=False, follow_redirects=True) as client:
        yield client


@pytest.fixture
def token_file(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    return tmp_path / "reelmill" / "token"


def made_token():
    return choose_token(None, no_token=False)


def in_http_1_0(url, more=""):
    """The answer to a request as nginx passes it on by default."""
    address = httpx.URL(url)
    with socket.create_connection((address.host, address.port), timeout=60) as connection:
        connection.sendall(f"GET /api/status HTTP/1.0\r\nHost: {address.netloc.decode()}\r\n{more}\r\n".encode())
        return connection.makefile().read()


def test_a_request_from_this_machine_needs_the_token_too(site, client):
    assert {client.get(site.url + path).status_code for path in PATHS} == {401}
    assert client.get(f"{site.url}?token=wrong").status_code == 401
    assert not client.cookies
    assert client.get(f"{site.url}api/status?token={site.token}").json()["catalog"] == str(site.folder)


def test_a_plain_nginx_is_a_guest(site):
    answer = in_http_1_0(site.url, f"Authorization: Bearer {site.token}\r\n")
    assert (answer.split()[1], str(site.root) in answer) == ("200", False)


def test_the_printed_link_lets_a_browser_in_beside_another_server(site, client, token_file):
    with site.announced(site.folder, "--hide-paths") as address:
        url, _, token = address["url"].partition("?token=")
        assert token == address["token"] == token_file.read_text().strip() == made_token()
        assert client.get(f"{url}api/status").status_code == 401
        assert client.get(address["url"]).url == url
        client.get(f"{site.url}?token={site.token}")
        assert [client.get(f"{each}api/status").json()["catalog"] for each in (url, site.url)] == [
            None,
            str(site.folder),
        ]


def test_without_a_token_only_local_users_are_let_in(site, client, token_file):
    with site.announced(site.folder, "--no-token") as address:
        url = f"{address['url']}api/status"
        assert client.get(url).status_code == 200
        for headers in ({"host": "rebound.example"}, {"x-forwarded-for": "127.0.0.1"}, {"via": "1.1 proxy"}):
            assert client.get(url, headers=headers | {"authorization": "Bearer"}).status_code == 403
        assert in_http_1_0(url).split()[1] == "403"
    assert not token_file.exists()


@pytest.mark.parametrize("options", [{"host": "0.0.0.0"}, {"host": ""}, {"host": "::"}, {"token": "secret"}])
def test_no_token_goes_with_no_other_address_and_no_token(site, options, monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it listened"))
    with pytest.raises(InputError, match="--no-token"):
        site.catalog.serve(port=0, no_token=True, **options)


def test_a_given_token_is_not_printed(site, capsys, monkeypatch):
    monkeypatch.setattr(uvicorn.Server, "run", lambda *_: None)
    site.catalog.serve(port=0, token="secret")
    assert "secret" not in capsys.readouterr().out


def test_servers_that_start_together_share_one_private_token(token_file):
    with ThreadPoolExecutor(4) as pool:
        (token,) = set(pool.map(lambda _: made_token(), range(4)))
    assert (len(token), token_file.stat().st_mode & 0o777) == (32, 0o600)


@pytest.mark.parametrize("spoil", [lambda file: file.chmod(0o644), lambda file: file.write_bytes(b"")])
def test_a_token_that_others_could_read_or_that_is_damaged_is_replaced(token_file, spoil):
    first = made_token()
    spoil(token_file)
    assert first != made_token() == token_file.read_text().strip()
    assert token_file.stat().st_mode & 0o777 == 0o600


def test_a_home_that_cannot_be_written_gives_a_token_for_one_start(token_file, caplog):
    token_file.parent.touch()
    assert made_token() != made_token()
    assert "REELMILL_TOKEN" in caplog.text
