import subprocess
import sys

from support import PATIENCE, ROOT


def test_grpcio_pushes_and_pulls_with_only_the_protos(client, tmp_path):
    table = client.create_table("t", (6, 2), push_handler="add", initializer=1)
    command = [
        sys.executable,
        ROOT / "tests/python/stock_client.py",
        ROOT / "protos",
        tmp_path,
        client.addresses[1],
    ]
    assert subprocess.check_output(command, text=True, timeout=PATIENCE) == "0 2.0 3.0 4.0 5.0\n"
    assert table[5].tolist() == [4, 5]
