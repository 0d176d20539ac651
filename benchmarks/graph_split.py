"""Prints the bandwidth between two hosts: camera and segmentation on one, the rest on the other.

The hosts are two network namespaces, connected only to each other. Requires root and iproute2.

python benchmarks/graph_split.py CLIP
"""

import os
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import click
import numpy as np
from graph_harness import STAGE_NODES, create_temporary_gallery, loop_clip, open_harness

from face_svm_ros.threads import use_one_thread

CAMERA_ADDRESS, COMPUTE_ADDRESS = "10.77.0.1", "10.77.0.2"
INTERFACE_NAME = "face_svm0"
RATE_HZ = 30

# Fast DDS would bypass the network if the hosts had the same machine id and shared memory.
_HOST_ISOLATION_SCRIPT = """
mount -t tmpfs none /dev/shm
if [ -e /etc/machine-id ]; then
  printf %032d "$0" > /dev/shm/id && mount --bind /dev/shm/id /etc/machine-id
fi
exec "$@"
"""


def build_host_command(namespace: str, machine_id: int, *command: object) -> list[str]:
    """Wrap `command` to run in `namespace`. `ip netns exec` also unshares its mount namespace."""
    prefix = "ip", "netns", "exec", namespace, "sh", "-ec", _HOST_ISOLATION_SCRIPT, machine_id
    return list(map(str, (*prefix, *command)))


def run_ip_command(arguments: str) -> None:
    subprocess.run(["ip", *shlex.split(arguments)], check=True)


def read_byte_counters() -> np.ndarray:
    """Return the bytes sent and received on the interface, including headers."""
    directory = Path("/sys/class/net", INTERFACE_NAME, "statistics")
    return np.array([int((directory / name).read_text()) for name in ("tx_bytes", "rx_bytes")])


def measure_bandwidth(clip_path: Path, duration_s: float, compute_namespace: str) -> None:
    """Print the measurements. This must run in the camera's namespace."""
    images = loop_clip(clip_path)
    with (
        create_temporary_gallery([clip_path]) as gallery_path,
        open_harness(
            {"gallery": gallery_path, "compress_regions": True}, ROS_STATIC_PEERS=COMPUTE_ADDRESS
        ) as harness,
    ):
        harness.start_nodes("segmentation")
        # One shell starts the three nodes, so that they share a host. It stops them on SIGINT.
        node_command = shlex.join([sys.executable, "-m", "face_svm_ros.ros.main"])
        script = f"""
            trap 'kill $pids; wait' INT
            for name in {" ".join(STAGE_NODES[1:])}; do
                {node_command} $name "$@" & pids="$pids $!"
            done
            wait
        """
        command = "sh", "-c", script, "sh", *harness.ros_arguments
        harness.processes["compute"] = subprocess.Popen(
            build_host_command(compute_namespace, 2, *command),
            env=os.environ | {"ROS_STATIC_PEERS": CAMERA_ADDRESS},
        )
        harness.warm_up_nodes(images, RATE_HZ)
        initial_counters = read_byte_counters()
        stats = harness.stream_images(images, RATE_HZ, duration_s)
        tx_rate, rx_rate = (read_byte_counters() - initial_counters) / duration_s / 1e6
    raw_rate = len(next(images).data) * RATE_HZ / 1e6
    print(
        f"{len(stats.latencies_ms)} results for {stats.sent_count} images, "
        f"{stats.identified_count} identified"
    )
    print(f"Latency: median {np.median(stats.latencies_ms):.1f} ms")
    print(
        f"{tx_rate:.2f} MB/s sent and {rx_rate:.2f} MB/s received: "
        f"{(tx_rate + rx_rate) / raw_rate:.1%} of the raw images' {raw_rate:.1f} MB/s"
    )


@click.command(help=__doc__)
@click.argument("clip", type=click.Path(exists=True, path_type=Path))
@click.option("--seconds", default=20.0, show_default=True, help="Duration of the measurement.")
@click.option("--compute-namespace", hidden=True)  # Set when this script runs itself.
def main(clip: Path, seconds: float, compute_namespace: str | None) -> None:
    use_one_thread()
    if compute_namespace:
        measure_bandwidth(clip, seconds, compute_namespace)
        return
    camera_namespace = f"face_svm_{os.getpid()}_camera"
    compute_namespace = f"face_svm_{os.getpid()}_compute"
    addresses = {camera_namespace: CAMERA_ADDRESS, compute_namespace: COMPUTE_ADDRESS}
    with ExitStack() as stack:
        for namespace in addresses:
            run_ip_command(f"netns add {namespace}")
            stack.callback(run_ip_command, f"netns delete {namespace}")
        run_ip_command(
            f"link add {INTERFACE_NAME} netns {camera_namespace} "
            f"type veth peer {INTERFACE_NAME} netns {compute_namespace}"
        )
        for namespace, address in addresses.items():
            run_ip_command(f"-n {namespace} address add {address}/30 dev {INTERFACE_NAME}")
            for device in (INTERFACE_NAME, "lo"):
                run_ip_command(f"-n {namespace} link set {device} up")
        options = "--seconds", seconds, "--compute-namespace", compute_namespace
        command = build_host_command(camera_namespace, 1, sys.executable, __file__, clip, *options)
        subprocess.run(command, check=True)


if __name__ == "__main__":
    main()
