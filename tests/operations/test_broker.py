import subprocess

import pytest
import redis
from kombu import Connection
from kombu.exceptions import OperationalError

from evalfarm.doctor.broker import ping
from evalfarm.doctor.local_checks import _broker
from evalfarm_core.errors import BadInput
from evalfarm_core.protocol.broker import transport_options
from evalfarm_core.settings.schema import FarmSettings
from tests.support.servers import LOOPBACK, RedisServer, free_port, require


class TlsRedis(RedisServer):
    """Its self-signed certificate is for the address 127.0.0.1, and not for the name localhost."""

    def __init__(self):
        super().__init__()
        self.tls_port, self.certificate = free_port(), self.folder / "cert.pem"
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem"
        names = ["-subj", "/CN=test", "-addext", f"subjectAltName=IP:{LOOPBACK}"]
        subprocess.run([require("openssl"), *request.split(), *names], cwd=self.folder, capture_output=True)

    def _arguments(self):
        tls = "--tls-cert-file cert.pem --tls-key-file key.pem --tls-auth-clients no"
        return [*super()._arguments(), "--tls-port", self.tls_port, *tls.split()]


class ClusterRedis(RedisServer):
    def _arguments(self):
        return [*super()._arguments(), "--cluster-enabled", "yes", "--cluster-port", free_port()]


def connects_as_a_service(address):
    broker = FarmSettings(broker=address).broker
    try:
        with Connection(
            broker, transport_options=transport_options(broker) | {"max_retries": 0}
        ) as connection:
            return connection.ensure_connection(max_retries=0).default_channel.client.ping()
    except OperationalError:
        return False


def test_rediss_is_verified_unless_the_address_names_an_authority_or_opts_out(workspace, monkeypatch):
    with TlsRedis() as server:
        address, trusted = f"rediss://{LOOPBACK}:{server.tls_port}/0", f"?ssl_ca_certs={server.certificate}"
        other_name = address.replace(LOOPBACK, "localhost") + trusted
        for refused in (address, other_name):
            assert not connects_as_a_service(refused)
            with pytest.raises(BadInput, match="ssl_ca_certs="):
                ping(refused)
        for accepted in (address + trusted, f"{address}?ssl_cert_reqs=none"):
            assert connects_as_a_service(accepted)
        with pytest.raises(BadInput, match="names no file"):
            ping(f"{address}?ssl_ca_certs=/no/such.pem")
        with pytest.raises(BadInput, match="required or none"):
            ping(f"{address}?ssl_cert_reqs=no")
        monkeypatch.setenv("EVALFARM_BROKER", address)
        assert "not trusted" in workspace.json("worker", exit=2)["error"]["message"]


def test_doctor_fails_a_cluster():
    with ClusterRedis() as server:
        (finding,) = _broker(server.url)
    assert (finding.status, "cluster mode" in finding.message) == ("failed", True)


def test_doctor_fails_a_user_with_no_channels(redis_server):
    with redis.Redis.from_url(redis_server.url) as client:
        client.execute_command("ACL", "SETUSER", "farm", "on", ">secret", "~*", "+@all", "resetchannels")
    (finding,) = _broker(redis_server.url.replace("//", "//farm:secret@"))
    assert (finding.status, "allchannels" in finding.message) == ("failed", True)
    assert [finding.status for finding in _broker(redis_server.url)] == ["ok"]
