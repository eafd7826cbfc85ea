"""The chart's pods run as containers on three nodes, while a trainer on a fourth counts."""

import json

import pytest
from release import Counter, example_job, is_ready

from support import eventually

NODES = "node1", "node2", "node3"


@pytest.fixture(scope="module", autouse=True)
def nodes(cluster, archives):
    for _ in NODES:
        cluster.add_node(archives[:1])
    only_trainers = "--node-labels=trainers=true", "--register-with-taints=trainers=:NoSchedule"
    cluster.add_node(archives, *only_trainers)


@pytest.fixture(autouse=True)
def volumes_and_open_nodes(cluster):
    cluster.add_volume("ReadWriteOnce")
    cluster.add_volume("ReadWriteMany")
    cluster.kubectl("uncordon", *NODES)


def assert_copies_are_apart_and_equal(release, partitions):
    places = {(pod.rpartition("-")[0], node) for pod, node in release.nodes().items()}
    assert len(places) == 2 * partitions
    assert release.rowfleet("verify").count("are equal") == partitions


def counts_of(release):
    file = "/var/lib/rowfleet/checkpoints/counts.csv"
    release.rowfleet("export", "--table=counts", f"--out={file}")
    lines = release.kubectl("exec", "fleet-p0-0", "--", "cat", file).splitlines()
    return {int(line.rpartition(",")[2]) for line in lines[1:]}


def test_counts_stay_exact_through_evictions_drains_and_an_upgrade(release):
    release.apply(partitions=3)
    release.await_whole()
    counter = Counter(release)

    for name, pod in release.pods("--selector=app.kubernetes.io/instance=fleet").items():
        eventually(lambda name=name: release.evict(name), 1)
        release.await_replacement(pod)
        counter.await_progress()

    for node in NODES:
        release.kubectl("drain", node, "--timeout=5m")
        assert node not in release.nodes().values()
        release.kubectl("uncordon", node)
        counter.await_progress()
    release.await_whole()

    # Another tag of the image replaces the coordinator too, at the same time as the servers.
    for node in release.cluster.nodes:
        names = [f"docker.io/library/rowfleet:{tag}" for tag in ("latest", "next")]
        node.run("ctr", "--namespace=k8s.io", "images", "tag", "--force", *names)
    release.apply(partitions=3, image={"tag": "next"})
    release.await_whole()
    images = {pod["spec"]["containers"][0]["image"] for pod in release.pods().values()}
    assert images == {"rowfleet:next"}
    counter.finish()
    assert_copies_are_apart_and_equal(release, 3)


def test_the_last_copy_outlasts_an_eviction_and_an_upgrade(release):
    release.apply(partitions=1)
    release.await_whole()
    counter = Counter(release)
    last = release.pods()["fleet-p0-1"]
    release.kubectl("cordon", *NODES)
    eventually(lambda: release.evict("fleet-p0-0"), 1)
    eventually(lambda: release.nodes().get("fleet-p0-0", "") is None, 1)
    assert is_ready(last) and not release.evict("fleet-p0-1")

    # A rolling update heeds no budget, and deletes the last pod although the first is not ready.
    release.apply("--no-hooks", partitions=1, fleet={"max_clients": 100})
    eventually(lambda: "cannot hand partition 0" in release.kubectl("logs", "fleet-p0-1"), 1)
    counter.await_progress()
    release.kubectl("uncordon", *NODES)
    release.kubectl("delete", "pod", "fleet-p0-0")  # As the manual says for a stuck upgrade.
    release.await_replacement(last)
    release.await_whole()
    counter.finish()
    assert_copies_are_apart_and_equal(release, 1)


def test_a_bad_upgrade_is_refused_and_a_forced_one_can_be_rolled_back(release):
    release.apply("--wait", partitions=1)
    counter = Counter(release)
    before = release.pods()
    assert release.try_to_apply(partitions=1, fleet={"lese": 3}).returncode == 1
    assert "lese" in release.kubectl("logs", "job/fleet-check")
    missing = {"partitions": 1, "image": {"tag": "missing", "pullPolicy": "Never"}}
    assert release.try_to_apply("--timeout=10s", **missing).returncode == 1
    assert release.pods() == before

    release.apply("--no-hooks", **missing)
    coordinator = "--selector=app.kubernetes.io/component=coordinator"
    eventually(lambda: "ErrImageNeverPull" in json.dumps(release.pods(coordinator)), 1)
    counter.await_progress()
    release.cluster.run("helm", "rollback", "fleet", "1")
    release.await_whole()
    counter.finish()
    assert_copies_are_apart_and_equal(release, 1)


def test_a_fleet_grows_onto_a_new_node_and_then_into_more_partitions(release):
    values = {"checkpoints": {"enabled": True, "every": 0}}
    release.kubectl("cordon", "node3")
    release.apply(partitions=3, **values)
    release.await_whole()
    assert set(release.nodes().values()) == {"node1", "node2"}
    counter = Counter(release)
    release.kubectl("uncordon", "node3")
    release.kubectl(
        "rollout", "restart", "statefulsets", "-l", "app.kubernetes.io/component=server"
    )
    release.await_whole()
    assert set(release.nodes().values()) == set(NODES)
    print(release.nodes())
    count = counter.finish()
    assert_copies_are_apart_and_equal(release, 3)

    release.uninstall()
    release.apply(partitions=4, **values)
    release.await_whole()
    assert counts_of(release) == {count}
    assert_copies_are_apart_and_equal(release, 4)


def test_mutual_tls_with_views_in_etcd(release, tmp_path):
    cluster = release.cluster
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 1"
    leaf = "-CA ca.crt -CAkey ca.key -addext subjectAltName=DNS:fleet,IP:10.88.0.1"
    leaf += " -addext basicConstraints=CA:FALSE"
    script = f"""cd "$0"; {new} -subj /CN=ca -out ca.crt -keyout ca.key
        {new} -subj /CN=fleet -out tls.crt -keyout tls.key {leaf}"""
    cluster.run("sh", "-ec", script, tmp_path)
    files = [f"--from-file={tmp_path}/{name}" for name in ("ca.crt", "tls.crt", "tls.key")]
    release.kubectl("create", "secret", "generic", "certificate", *files)
    etcd = "10.88.0.1:12379"
    cluster.start(
        "views",
        *("etcd", f"--data-dir={tmp_path}/etcd", "--listen-peer-urls=http://127.0.0.1:12380"),
        *(f"--listen-client-urls=https://{etcd}", f"--advertise-client-urls=https://{etcd}"),
        *(f"--cert-file={tmp_path}/tls.crt", f"--key-file={tmp_path}/tls.key"),
        *("--client-cert-auth", f"--trusted-ca-file={tmp_path}/ca.crt"),
    )
    release.apply(
        tls={"secretName": "certificate", "mutual": True},
        etcd={"endpoints": [etcd], "tlsSecretName": "certificate"},
    )
    release.await_whole()
    counter = Counter(release, tls_secret="certificate")
    pod = release.pods()["fleet-p0-0"]
    eventually(lambda: release.evict("fleet-p0-0"), 1)
    release.await_replacement(pod)
    counter.finish()

    address = release.pods()["fleet-p1-0"]["status"]["podIP"]
    trust = "--cacert", tmp_path / "ca.crt", "--resolve", f"fleet:9400:{address}"
    scrape = "curl", "--fail", *trust, "https://fleet:9400/metrics"
    assert cluster.attempt(*scrape).returncode != 0
    certificate = "--cert", tmp_path / "tls.crt", "--key", tmp_path / "tls.key"
    assert 'table="counts"' in cluster.run(*scrape, *certificate)


def test_the_example_job_trains(release):
    release.apply("--wait", copies=1)
    release.await_whole()
    release.kubectl(
        "create", "--filename=-", input="".join(map(json.dumps, example_job(release.cluster)))
    )
    eventually(lambda: release.cluster.get("job", "train")["status"].get("conditions"), 1)
    output = release.kubectl("logs", "--selector=job-name=train", "--tail=100")
    assert float(output.rpartition("AUC")[2].split()[0]) > 0.8, output
    assert not release.evict("fleet-p0-0")


# It comes last, as it leaves the cluster a node short.
def test_counts_stay_exact_through_the_death_of_a_node(release):
    release.apply(partitions=3, coordinator={"nodeSelector": {"kubernetes.io/hostname": "node1"}})
    release.await_whole()
    counter = Counter(release)
    name = min(node for node in release.nodes().values() if node != "node1")
    lost = [pod for pod in release.pods().values() if pod["spec"]["nodeName"] == name]
    release.cluster.kill_node(name)
    counter.await_progress()
    release.kubectl("delete", "node", name)
    for pod in lost:
        release.await_replacement(pod)
    counter.finish()
    assert_copies_are_apart_and_equal(release, 3)
