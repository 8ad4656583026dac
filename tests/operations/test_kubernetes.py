import os
import re
import socket
import subprocess

import kubernetes_validate
import pytest
import yaml

from evalfarm_core.settings.file import SettingsFile
from tests.operations.containers import Container, image_entrypoint, local_ports
from tests.operations.helpers import KEY, ROOT, status_of, use_a_key
from tests.support.servers import LOOPBACK, require, wait_until

OWN_SECRET = {
    "admin-token": "theAdminTokenOfThisFarm",
    "redis-password": "theRedisPassword",
    "flower-auth": "ana:theFlowerPassword",
}


@pytest.fixture(scope="module")
def objects():
    command = [require("kubectl"), "kustomize", ROOT / "k8s"]
    done = subprocess.run(command, env={"KUBECONFIG": os.devnull}, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return list(yaml.safe_load_all(done.stdout))


def of_kind(objects, kind):
    return {each["metadata"]["name"]: each for each in objects if each["kind"] == kind}


@pytest.fixture
def pods(objects):
    return {name: each["spec"]["template"]["spec"] for name, each in of_kind(objects, "Deployment").items()}


def test_every_object_fits_the_kubernetes_schemas(objects):
    for each in objects:
        kubernetes_validate.validate(each, "1.34", strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate({**objects[0], "spce": {}}, "1.34", strict=True)


def test_every_pod_is_restricted_bounded_and_probed(pods):
    assert pods.keys() == {"gate", "scheduler", "worker", "flower", "redis"}
    for pod in pods.values():
        (container,) = pod["containers"]
        assert (pod["enableServiceLinks"], pod["automountServiceAccountToken"]) == (False, False)
        assert pod["securityContext"]["runAsNonRoot"]
        assert pod["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
        assert container["securityContext"] == {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        }
        assert {"name": "tmp", "mountPath": "/tmp"} in container["volumeMounts"]
        assert container["resources"]["limits"]["memory"]
        assert {"livenessProbe", "readinessProbe"} <= container.keys()


def test_keys_reach_only_workers_and_only_workers_scale(objects, pods):
    assert [name for name, pod in pods.items() if "evalfarm-providers" in str(pod)] == ["worker"]
    assert of_kind(objects, "Secret") == {}
    deployments = {name: each["spec"] for name, each in of_kind(objects, "Deployment").items()}
    for name in ("gate", "scheduler"):
        assert (deployments[name]["replicas"], deployments[name]["strategy"]) == (1, {"type": "Recreate"})
    assert "replicas" not in deployments["worker"]
    (autoscaler,) = of_kind(objects, "HorizontalPodAutoscaler").values()
    assert autoscaler["spec"]["scaleTargetRef"]["name"] == "worker"
    longest_call = SettingsFile(ROOT / "k8s/evalfarm.toml")().actor.timeout
    assert pods["worker"]["terminationGracePeriodSeconds"] > longest_call


def test_each_service_leads_to_a_port_of_one_deployment(objects):
    templates = [each["spec"]["template"] for each in of_kind(objects, "Deployment").values()]
    for service in of_kind(objects, "Service").values():
        wanted, (port,) = service["spec"]["selector"].items(), service["spec"]["ports"]
        (template,) = [each for each in templates if wanted <= each["metadata"]["labels"].items()]
        served = {"name": port["targetPort"], "containerPort": port["port"]}
        assert served in template["spec"]["containers"][0]["ports"]


def environment_of(container, secrets):
    """As the kubelet builds it: a value may refer only to the variables before it."""
    found = {}
    for source in container.get("envFrom", ()):
        if not source["secretRef"].get("optional"):
            found |= secrets[source["secretRef"]["name"]]
    for variable in container.get("env", ()):
        if secret := variable.get("valueFrom", {}).get("secretKeyRef"):
            found[variable["name"]] = secrets[secret["name"]][secret["key"]]
        else:
            found[variable["name"]] = re.sub(r"\$\((\w+)\)", lambda name: found[name[1]], variable["value"])
    return found


def passes(running, container, kind):
    probe = container[kind]
    if "exec" in probe:
        return running.passes(probe["exec"]["command"])
    target = probe.get("httpGet") or probe["tcpSocket"]
    (port,) = [port["containerPort"] for port in container["ports"] if port["name"] == target["port"]]
    if "httpGet" in probe:
        return status_of(running.url(port) + target["path"]) == 200
    with socket.socket() as prober:
        return prober.connect_ex((LOOPBACK, running.ports[port])) == 0


@pytest.mark.timeout(400)
def test_a_candidate_is_promoted_through_the_commands_of_the_manifests(
    workspace, objects, pods, s3_server, monkeypatch
):
    use_a_key(workspace)
    store = {"EVALFARM_STORE": s3_server.new_location(), **s3_server.env}
    secrets = {"evalfarm": OWN_SECRET, "evalfarm-store": store, "evalfarm-providers": {"TUTOR_KEY": KEY}}
    ((settings, content),) = of_kind(objects, "ConfigMap").items()
    assert list(content["data"]) == ["evalfarm.toml"]
    containers = {name: pod["containers"][0] for name, pod in pods.items()}
    ports = local_ports(*(port["containerPort"] for each in containers.values() for port in each["ports"]))
    running = {}
    for name, container in containers.items():
        volumes = {v["name"] for v in pods[name]["volumes"] if v.get("configMap") == {"name": settings}}
        mounts = {m["mountPath"]: workspace.folder for m in container["volumeMounts"] if m["name"] in volumes}
        running[name] = Container(
            workspace, name, hosts=of_kind(objects, "Service"), ports=ports, mounts=mounts
        )
        command = container.get("command", [image_entrypoint()]) + container["args"]
        # The kubelet probes a pod at its own address, so loopback will not do.
        assert "0.0.0.0" in " ".join(command)
        running[name].start(command, environment_of(container, secrets), verbatim=store)

    def all_pass(kind):
        probed = [name for name in running if running[name].require_running() and kind in containers[name]]
        return all(passes(running[name], containers[name], kind) for name in probed)

    for kind in ("startupProbe", "readinessProbe", "livenessProbe"):
        wait_until(lambda kind=kind: all_pass(kind), kind, 120)
    monkeypatch.setenv("EVALFARM_URL", running["gate"].url(8700))
    monkeypatch.setenv("EVALFARM_TOKEN", OWN_SECRET["admin-token"])
    workspace.init()
    assert workspace.experiment("promote")["activated"]
    assert status_of(running["flower"].url(5555), auth=tuple(OWN_SECRET["flower-auth"].split(":"))) == 200

    running.pop("redis").stop()
    assert all_pass("livenessProbe")
    assert not passes(running["worker"], containers["worker"], "readinessProbe")
    for each in running.values():
        each.stop()


def test_only_the_pods_that_use_the_store_have_its_service_account(objects, pods):
    (account,) = of_kind(objects, "ServiceAccount")
    holders = {name for name, pod in pods.items() if pod.get("serviceAccountName") == account}
    assert holders == {"gate", "scheduler", "worker"}
