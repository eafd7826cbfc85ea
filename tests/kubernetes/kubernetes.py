"""A Kubernetes cluster on one machine, from the real programs.

Each node is a sandbox with its own kubelet and containerd. All share one network, in which the pods
are on one bridge. No cgroup is made, so the pods' requests and limits are not enforced.
"""

import json
import secrets
import shutil

from containers.docker import CONTAINERD_SOCKET, ENGINE_PATH, start_containerd
from containers.sandbox import UNPACKED, Sandbox

from support import ROOT, eventually

PROGRAMS = ROOT / "build/kubernetes/bin"  # See scripts/install-deps.
ENVIRONMENT = {"PATH": f"{PROGRAMS}:{ENGINE_PATH}"}
GATEWAY = "10.88.0.1"

NETWORK = f"""
ip link add pods type bridge
ip link set pods address 02:00:00:00:00:01 up
ip address add {GATEWAY}/16 dev pods
ip route add default dev pods
"""

COREFILE = f"""
cluster.local {{
  bind {GATEWAY}
  kubernetes cluster.local {{
    kubeconfig KUBECONFIG admin
  }}
}}
. {{
  bind {GATEWAY}
  template ANY ANY {{
    rcode NXDOMAIN
  }}
}}
"""

CRI_SETTINGS = f"""
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "pause"
disable_apparmor = true
disable_cgroup = true
restrict_oom_score_adj = true
cni = {{ bin_dir = "{UNPACKED}/lib/cni", conf_dir = "/run/networks" }}
"""

# The kubelet wants these settings of the kernel. It is shown files that have them.
KERNEL_SETTINGS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/keys/root_maxbytes": 25_000_000,
}


class Node(Sandbox):
    def __init__(self, cluster, number, flags):
        self.name = f"node{number}"
        super().__init__(cluster.folder / self.name, cluster, ENVIRONMENT)
        for folder in "/var/lib", "/var/log":
            own = self.folder / folder.rpartition("/")[2]
            own.mkdir()
            self.run("mount", "--bind", own, folder)
        self.run("mount", "-t", "tmpfs", "none", "/usr/libexec")
        for name, value in KERNEL_SETTINGS.items():
            self._write("/run/" + name.replace("/", "."), f"{value}\n")
            self.run("mount", "--bind", "/run/" + name.replace("/", "."), f"/proc/sys/{name}")
        self._write("/run/networks/pods.conf", json.dumps(self._network(number)))
        start_containerd(self, "/var/lib/containerd", CRI_SETTINGS)
        self._write("/run/kubelet.json", json.dumps(self._settings(number)))
        self._flags = [f"--kubeconfig={cluster.kubeconfig}", *flags]

    def close(self):
        super().close()
        shutil.rmtree(self.folder / "lib")  # Its images take gigabytes.

    def load(self, archive):
        self.run("ctr", "--namespace=k8s.io", "images", "import", archive)

    def join(self):
        flags = "--config=/run/kubelet.json", f"--hostname-override={self.name}"
        self.start("kubelet", "kubelet", *flags, f"--node-ip={GATEWAY}", *self._flags)

    def _write(self, path, text):
        self.run("install", "-D", "--mode=644", "/dev/stdin", path, input=text)

    @staticmethod
    def _network(number):
        addresses = {"rangeStart": f"10.88.{number}.1", "rangeEnd": f"10.88.{number}.254"}
        ipam = {"type": "host-local", "ranges": [[{"subnet": "10.88.0.0/16", **addresses}]]}
        plugin = {"type": "bridge", "bridge": "pods", "ipam": ipam}
        return {"cniVersion": "1.0.0", "name": "pods", **plugin}

    @staticmethod
    def _settings(number):
        return {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": f"unix://{CONTAINERD_SOCKET}",
            "port": 10300 + number,
            "healthzPort": 0,
            "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"},
            "clusterDomain": "cluster.local",
            "clusterDNS": [GATEWAY],
            "resolvConf": "",
            "cgroupsPerQOS": False,
            "enforceNodeAllocatable": [],
            "protectKernelDefaults": True,
            "makeIPTablesUtilChains": False,
            "oomScoreAdj": 0,
            "failSwapOn": False,
            "evictionHard": {"memory.available": "1Mi"},
            "imageGCHighThresholdPercent": 100,
        }


class Cluster(Sandbox):
    """The control plane and the DNS server. It begins with no node."""

    def __init__(self, folder):
        self.kubeconfig = folder / "kubeconfig"
        homes = {"KUBECONFIG": str(self.kubeconfig), "HOME": str(folder)}
        super().__init__(folder, environment=ENVIRONMENT | homes)
        self.nodes = []
        self.run("sh", "-ec", NETWORK)
        self._start_api_server()
        common = f"--kubeconfig={self.kubeconfig}", "--leader-elect=false", "--secure-port=0"
        key = f"--service-account-private-key-file={folder}/accounts.key"
        plugins = f"--flex-volume-plugin-dir={folder}/plugins"
        self.start("controllers", "kube-controller-manager", *common, key, plugins)
        self.start("scheduler", "kube-scheduler", *common)
        (folder / "Corefile").write_text(COREFILE.replace("KUBECONFIG", str(self.kubeconfig)))
        self.start("coredns", "coredns", "-conf", folder / "Corefile")

    def close(self):
        for node in self.nodes:
            node.close()
        super().close()

    def _start_api_server(self):
        folder, token = self.folder, secrets.token_hex()
        self.start("etcd", "etcd", f"--data-dir={folder}/etcd")
        self.run("openssl", "genrsa", "-out", folder / "accounts.key")
        (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        self.start(
            "api",
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            f"--advertise-address={GATEWAY}",
            f"--cert-dir={folder}",
            f"--token-auth-file={folder}/tokens.csv",
            "--service-account-issuer=cluster",
            f"--service-account-key-file={folder}/accounts.key",
            f"--service-account-signing-key-file={folder}/accounts.key",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--kubelet-preferred-address-types=InternalIP",
        )
        server = f"--server=https://{GATEWAY}:6443", "--insecure-skip-tls-verify"
        self.kubectl("config", "set-cluster", "admin", *server)
        self.kubectl("config", "set-credentials", "admin", f"--token={token}")
        self.kubectl("config", "set-context", "admin", "--cluster=admin", "--user=admin")
        self.kubectl("config", "use-context", "admin")
        eventually(lambda: self.attempt("kubectl", "get", "--raw=/readyz").returncode == 0, 1)

    def add_node(self, archives, *flags):
        """`archives` are its images, as `docker save` writes them, and `flags` its kubelet's."""
        node = Node(self, len(self.nodes) + 1, flags)
        self.nodes.append(node)
        for archive in archives:
            node.load(archive)
        node.join()
        ready = "kubectl", "wait", f"node/{node.name}", "--for=condition=Ready"
        eventually(lambda: self.attempt(*ready).returncode == 0, 1)
        return node

    def kill_node(self, name):
        (node,) = (one for one in self.nodes if one.name == name)
        self.nodes.remove(node)
        node.close()

    def kubectl(self, *arguments, **options):
        return self.run("kubectl", *arguments, **options)

    def get(self, *arguments):
        return json.loads(self.kubectl("get", "--output=json", *arguments))

    def create(self, kind, name, api_version="v1", **fields):
        thing = {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}
        self.kubectl("create", "--filename=-", input=json.dumps(thing))

    def add_volume(self, mode):
        """A folder that every node sees, for one claim with that access mode."""
        name = f"volume-{secrets.token_hex(4)}"
        (self.folder / name).mkdir()
        (self.folder / name).chmod(0o777)
        path = {"path": str(self.folder / name)}
        spec = {"accessModes": [mode], "capacity": {"storage": "1Ti"}, "hostPath": path}
        self.create("PersistentVolume", name, spec=spec)
