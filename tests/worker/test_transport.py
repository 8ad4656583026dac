"""TLS and proxies, against real servers on loopback."""

import asyncio
import socket
import ssl
import subprocess

import certifi
import pytest

from evalfarm_worker.outcomes import NoResult
from evalfarm_worker.providers import transport
from evalfarm_worker.providers.http import Http
from tests.support.scripted import ScriptedServer
from tests.support.servers import require


def post(url):
    async def exchange():
        transport._trust.cache_clear()
        http = Http()
        try:
            return await http.request("POST", url, {}, b"{}", 10)
        finally:
            transport._trust.cache_clear()
            await http.close()

    return asyncio.run(exchange())


def test_a_certificate_must_be_trusted_and_a_refused_one_counts_as_nothing_sent(tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=test"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([require("openssl"), *options.split(), *files], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = ScriptedServer()
    server.socket = context.wrap_socket(server.socket, server_side=True)
    url = server.url.replace("http:", "https:")

    with server:
        with pytest.raises(NoResult) as refusal:
            post(url)
        assert (refusal.value.outcome, "certificate" in refusal.value.detail) == ("unreachable", True)
        assert server.seen == []
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert post(url).status == 200


def test_a_proxy_is_used_and_its_password_is_in_no_error(monkeypatch):
    with ScriptedServer() as server, ScriptedServer() as proxy:
        address = proxy.url.replace("//", "//user:proxy-secret@")
        monkeypatch.setattr(transport, "proxy_for", lambda url: address)

        assert post(server.url).status == 200
        assert (len(proxy.seen), server.seen) == (1, [])
        with pytest.raises(NoResult) as refusal:
            post(server.url.replace("http:", "https:"))
        assert (refusal.value.outcome, refusal.value.detail) == (
            "unreachable",
            "The proxy answered with HTTP 501.",
        )


def test_the_systems_certificates_are_trusted_unless_the_environment_names_others(monkeypatch):
    loaded = []
    monkeypatch.setattr(ssl.SSLContext, "load_default_certs", lambda context: loaded.append(context))
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    context = transport._trust.__wrapped__(True)
    monkeypatch.setenv("SSL_CERT_FILE", certifi.where())
    transport._trust.__wrapped__(True)
    assert (loaded, context.verify_mode) == ([context], ssl.CERT_REQUIRED)


def test_a_connection_has_tcp_keepalive(monkeypatch):
    made, make = [], transport._keepalive_socket
    monkeypatch.setattr(transport, "_keepalive_socket", lambda address: made.append(make(address)) or made[0])
    with ScriptedServer(
        lambda _: {"on": made[0].getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)}
    ) as server:
        assert post(server.url).body["on"]
