"""What the chart makes, as a control plane with no nodes sees it."""

import re

import pytest
from release import CHART

from support import ROOT, eventually


def fleet_yaml(release):
    return release.cluster.get("configmap", "fleet-config")["data"]["fleet.yaml"]


def test_it_has_the_version_of_the_project(cluster):
    (version,) = re.findall('appVersion: "(.*)"', (CHART / "Chart.yaml").read_text())
    assert f"project(rowfleet VERSION {version} " in (ROOT / "CMakeLists.txt").read_text()
    cluster.run("helm", "lint", "--strict", "--set=image.repository=rowfleet", CHART)


@pytest.mark.parametrize("partitions, copies", [(1, 1), (1, 2), (3, 1), (2, 3), (16, 3)])
def test_each_server_gets_a_pod_with_the_label_of_its_partition(release, partitions, copies):
    release.apply(partitions=partitions, copies=copies)
    eventually(lambda: len(release.pods()) == partitions * copies, 1)
    pods = release.pods()
    for server, host in enumerate(re.findall("^  - (.*)", fleet_yaml(release), re.M)):
        line, copy = divmod(server, copies)
        labels = pods.pop(host.removesuffix(f".fleet.{release.namespace}.svc"))["metadata"][
            "labels"
        ]
        assert labels["rowfleet/partition"] == str((line - copy) % partitions)
    assert not pods
    budgets = release.cluster.get("poddisruptionbudgets")["items"]
    assert [one["spec"]["maxUnavailable"] for one in budgets] == [min(copies - 1, 1)] * partitions


def test_every_option_at_once(release):
    release.cluster.kubectl("create", "--filename=-", input=POD_MONITORS)
    release.kubectl("wait", "--for=condition=Established", "--all", "customresourcedefinitions")
    table = {"name": "it's: {{ text }}", "shape": [10_000_000, 8]}
    release.apply(
        image={"tag": "cuda", "pullSecrets": ["registry"]},
        fleet={"tables": [table], "max_memory": 20_000_000_000},
        token={"secretName": "own"},
        tls={"secretName": "certificate", "mutual": True},
        checkpoints={"enabled": True, "storageClass": "shared"},
        metrics={"podMonitor": {"enabled": True, "labels": {"release": "prometheus"}}},
        etcd={"endpoints": ["etcd0", "etcd1:2380"], "tlsSecretName": "etcd"},
        server={
            "gpu": True,
            "resources": {"limits": {"memory": "32Gi"}},
            "env": [{"name": "ROWFLEET_LOG", "value": "warning"}],
            "volumes": [{"name": "graph", "emptyDir": {}}],
            "volumeMounts": [{"name": "graph", "mountPath": "/graph"}],
            "annotations": {"prometheus.io/scrape": "false"},
            "nodeSelector": {"pool": "gpu"},
            "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}],
            "separateCopiesBy": "topology.kubernetes.io/zone",
        },
    )
    eventually(lambda: len(release.pods()) == 4, 1)
    pod = release.pods()["fleet-p1-1"]
    assert pod["metadata"]["annotations"]["prometheus.io/scrape"] == "false"
    limits = pod["spec"]["containers"][0]["resources"]["limits"]
    assert limits == {"memory": "32Gi", "nvidia.com/gpu": "1"}
    for text in "name: 'it''s: {{ text }}'", "- 10000000\n", ": 20000000000\n", "device: cuda:0":
        assert text in fleet_yaml(release)
    assert '"etcd://etcd0,etcd1:2380/' in fleet_yaml(release)
    assert len(release.cluster.get("statefulsets")["items"]) == 2
    assert release.cluster.get("podmonitor", "fleet")["metadata"]["labels"]["release"]


POD_MONITORS = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: podmonitors.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: {kind: PodMonitor, plural: podmonitors}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
"""


@pytest.mark.parametrize(
    "setting, words",
    [
        ("partition=3", "partition"),
        ("copies=0", "copies"),
        ("handoverTimeout=null", "handoverTimeout"),
        ("checkpoints.size=1.2.3Gi", "size"),
        ("image.repository=host:5000/rowfleet:1", "give its tag in image.tag"),
        ("etcd.tlsSecretName=mine", "needs etcd.endpoints"),
        ("minCopies=3", "minCopies is 3, but copies is only 2"),
        ("image.repository=", "set image.repository"),
        ("tls.mutual=true", "needs a tls.secretName"),
        ("fleet.copies=3", "fleet.copies cannot be given"),
        ("checkpoints.existingClaim=mine", "set checkpoints.enabled"),
    ],
)
def test_a_mistake_is_named(release, setting, words):
    result = release.try_to_apply(f"--set={setting}")
    assert result.returncode == 1 and words in result.stderr


def test_an_upgrade_keeps_the_token_and_the_size(release):
    release.apply()
    token = release.cluster.get("secret", "fleet-token")["data"]
    release.apply(fleet={"max_clients": 100})
    for change in {"partitions": 1}, {"copies": 3}, {"tls": {"secretName": "certificate"}}:
        assert f"cannot change {next(iter(change))}" in release.try_to_apply(**change).stderr
    release.uninstall()
    release.apply(partitions=1)
    assert release.cluster.get("secret", "fleet-token")["data"] == token


def test_checkpoints_are_not_lost_by_forgotten_values_or_a_failed_save(release):
    release.apply(checkpoints={"enabled": True})
    assert "--reuse-values" in release.try_to_apply().stderr
    assert release.cluster.attempt("helm", "uninstall", "fleet", "--timeout=2s").returncode == 1
    assert len(release.cluster.get("statefulsets")["items"]) == 3
    release.cluster.run("helm", "rollback", "fleet", "1")
    release.apply(checkpoints={"enabled": True, "every": 5})
    assert "checkpoint_every: 5\n" in fleet_yaml(release)


def test_a_release_may_have_a_name_that_yaml_takes_for_false(release):
    release.cluster.run("helm", "install", "no", CHART, "--set=image.repository=rowfleet")
    assert release.cluster.get("statefulset", "no-p0")["spec"]["serviceName"] == "no"
