"""A release of the Helm chart, in a namespace of its own, and a trainer that counts on it."""

import json
import secrets
from pathlib import Path

from support import ROOT, eventually

CHART = ROOT / "deploy/helm/rowfleet"
EXAMPLE_JOB = ROOT / "deploy/helm/training-job.yaml"
SERVERS = "--selector=app.kubernetes.io/component=server"
# The tests' nodes claim only this machine's cores.
BASE_VALUES = "--set=image.repository=rowfleet,server.resources.requests.cpu=10m"


def is_ready(pod):
    conditions = {one["type"]: one["status"] for one in pod["status"].get("conditions", [])}
    return conditions.get("Ready") == "True" and "deletionTimestamp" not in pod["metadata"]


class Release:
    """It is named "fleet". Its namespace admits only pods of the restricted security standard."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.kubectl = cluster.kubectl
        self.namespace = f"test-{secrets.token_hex(3)}"
        self.kubectl("create", "namespace", self.namespace)
        self.kubectl("config", "set-context", "--current", f"--namespace={self.namespace}")
        restricted = "pod-security.kubernetes.io/enforce=restricted"
        self.kubectl("label", "namespace", self.namespace, restricted)

    def try_to_apply(self, *flags, **values):
        command = "helm", "upgrade", "--install", "fleet", CHART, BASE_VALUES, "--values=-", *flags
        return self.cluster.attempt(*command, input=json.dumps(values))

    def apply(self, *flags, **values):
        result = self.try_to_apply(*flags, **values)
        assert result.returncode == 0, result.stderr

    def uninstall(self):
        self.cluster.run("helm", "uninstall", "fleet")
        eventually(lambda: not self.pods("--selector=app.kubernetes.io/instance=fleet"), 1)

    def pods(self, selector=SERVERS):
        return {pod["metadata"]["name"]: pod for pod in self.cluster.get("pods", selector)["items"]}

    def nodes(self):
        return {name: pod["spec"].get("nodeName") for name, pod in self.pods().items()}

    def await_whole(self):
        """Waits until every pod is of the latest revision, and ready."""
        for one in self.cluster.get("statefulsets")["items"]:
            if one["spec"]["updateStrategy"]["type"] == "RollingUpdate":
                name = f"statefulset/{one['metadata']['name']}"
                self.kubectl("rollout", "status", name, "--timeout=5m")
        eventually(lambda: self.pods() and all(map(is_ready, self.pods().values())), 1)
        self.rowfleet("status", "--wait=60")

    def await_replacement(self, pod):
        def is_replaced():
            now = self.pods("--selector=app.kubernetes.io/instance=fleet")
            new = now.get(pod["metadata"]["name"], pod)
            return new["metadata"]["uid"] != pod["metadata"]["uid"] and is_ready(new)

        eventually(is_replaced, 1)

    def rowfleet(self, *arguments):
        command = "rowfleet", *arguments, "--config=/etc/rowfleet/fleet.yaml"
        return self.kubectl("exec", "fleet-p0-0", "--", *command)

    def evict(self, name):
        """Returns whether its disruption budget allows that."""
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        url = f"/api/v1/namespaces/{self.namespace}/pods/{name}/eviction"
        command = "kubectl", "create", f"--raw={url}", "--filename=-"
        result = self.cluster.attempt(*command, input=json.dumps(eviction))
        assert result.returncode == 0 or "disruption budget" in result.stderr, result.stderr
        return result.returncode == 0


def example_job(cluster):
    """The job, placed on the node that has its image, and its service."""
    lines = cluster.kubectl(
        "create", f"--filename={EXAMPLE_JOB}", "--dry-run=client", '--output=jsonpath={@}{"\\n"}'
    )
    job, service = map(json.loads, lines.splitlines())
    place = {"tolerations": [{"key": "trainers"}], "nodeSelector": {"trainers": "true"}}
    job["spec"]["template"]["spec"].update(place)
    return job, service


class Counter:
    """counter.py in a pod. It fails at its first wrong sum, or any error."""

    def __init__(self, release, tls_secret=None):
        self._release, self._name = release, f"counter-{secrets.token_hex(3)}"
        pod = example_job(release.cluster)[0]["spec"]["template"]["spec"]
        (container,) = pod["containers"]
        container["command"] = ["python", "-c", Path(__file__).with_name("counter.py").read_text()]
        del container["env"][2:]
        if tls_secret:
            pod["volumes"].append({"name": "tls", "secret": {"secretName": tls_secret}})
            container["volumeMounts"].append({"name": "tls", "mountPath": "/tls"})
            tls = {"CA": "/tls/ca.crt", "CERT": "/tls/tls.crt", "KEY": "/tls/tls.key"}
            for name, value in (tls | {"NAME": "fleet"}).items():
                container["env"].append({"name": f"ROWFLEET_TLS_{name}", "value": value})
        release.cluster.create("Pod", self._name, spec=pod)
        eventually(lambda: self._phase() != "Pending", 1)
        self.await_progress()

    def _phase(self):
        return self._release.cluster.get("pod", self._name)["status"]["phase"]

    def _last_line(self):
        assert self._phase() != "Failed", self._release.kubectl("logs", self._name, "--tail=20")
        return self._release.kubectl("logs", self._name, "--tail=1")

    def await_progress(self):
        before = self._last_line()
        eventually(lambda: self._last_line() != before, 0.2)

    def finish(self):
        """Returns the count."""
        self.await_progress()
        self._release.cluster.attempt("kubectl", "exec", self._name, "--", "touch", "/tmp/stop")
        eventually(lambda: self._phase() != "Running", 1)
        count, longest = self._last_line().split()
        print(f"It counted to {count}, and its longest step took {longest} s.")
        return int(count)
