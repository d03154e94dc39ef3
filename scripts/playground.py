"""A real API server on loopback with a noisy client in it, for trying the plugin without a cluster.

python -m scripts.playground [--minutes N]
"""

import argparse
import json
import shlex
import signal
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from importlib.resources import files
from pathlib import Path

from urllib3.exceptions import HTTPError

from tests.harness.binaries import Unavailable
from tests.harness.load import MOST_SECONDS, Flow, Load
from tests.harness.objects import put
from tests.harness.server import Server, wait_until

# Few enough for a laptop to fill. A seat is held by a sleeping webhook, so the load costs little CPU.
SEATS = 40
NOISY = "kube-system:report-exporter"
MOST_MINUTES = 240
# The stock schema for kube-system's accounts tells flows apart by namespace, so these three share their
# queues, and the quiet two are rejected along with the noisy one until it is isolated.
FLOWS = (
    Flow(f"system:serviceaccount:{NOISY}", rate=20, hold=2, timeout="4s"),
    Flow("system:serviceaccount:kube-system:cert-rotator", rate=2, hold=0.1, timeout="4s"),
    Flow("system:serviceaccount:kube-system:node-labeller", rate=2, hold=0.1, timeout="4s"),
    Flow("system:serviceaccount:demo-namespace:demo-service-account", rate=3, hold=0.3),
    Flow("ann", rate=1, hold=0.2),
    Flow("system:node:worker-1", rate=2, hold=0.2, groups=("system:nodes",)),
)


@contextmanager
def playground(minutes=30):
    """Yields the Server once it is rejecting requests. The load ends with the block, or after `minutes`."""
    with Server(seats=SEATS) as server, ExitStack() as stack:
        put(server, *json.loads(files("kubectl_apf.sources").joinpath("stock/vke.json").read_text()))
        load, over = Load(server).__enter__(), threading.Event()
        stack.callback(_close, load)
        sender = threading.Thread(target=_send, args=(load, time.monotonic() + 60 * minutes, over))
        sender.start()
        stack.callback(sender.join)
        # Ctrl-C reaches etcd too, and requests in flight would wait for it until they time out.
        stack.callback(server.stop)
        stack.callback(over.set)
        rejecting = b"apiserver_flowcontrol_rejected_requests_total{"
        wait_until(lambda: rejecting in server.request("GET", "/metrics").data, "a 429", interval=0.5)
        yield server


def _close(load):
    with suppress(HTTPError):  # It tidies up on a server that has gone.
        load.__exit__()


def _send(load, deadline, over):
    while not over.is_set() and (seconds := min(deadline - time.monotonic(), MOST_SECONDS)) > 0:
        # Requests are cut off when the server stops.
        with suppress(HTTPError), load.running(FLOWS, seconds):
            over.wait(seconds)


def _instructions(server, minutes):
    path = shlex.quote(f"{Path(sys.executable).parent}:{server.binaries}")
    return f"""
A Kubernetes {server.version} API server with {SEATS} seats and the VKE objects is running on {server.url}.
One client sends it too much. In another terminal:

  export KUBECONFIG={shlex.quote(str(server.kubeconfig))}
  export PATH={path}:"$PATH"

  kubectl apf top
  kubectl apf check --save before.json
  kubectl apf isolate --serviceaccount {NOISY} --shares 10 --cap
  kubectl apf check --against before.json

It stops after {minutes:g} minutes, or on Ctrl-C, and leaves nothing behind."""


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=30, help=f"how long to run, up to {MOST_MINUTES}")
    minutes = parser.parse_args().minutes
    if not 0 < minutes <= MOST_MINUTES:
        parser.error(f"--minutes must be above 0 and at most {MOST_MINUTES}")
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, _stop)
    print("Starting an API server. The first run downloads it.", flush=True)
    try:
        with suppress(KeyboardInterrupt), playground(minutes + 1) as server:
            print(_instructions(server, minutes), flush=True)
            time.sleep(60 * minutes)
    except Unavailable as error:
        sys.exit(f"error: {error}")


def _stop(*_):
    # A second Ctrl-C must not cut the clean-up short and leave a server running.
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, signal.SIG_IGN)
    raise KeyboardInterrupt


if __name__ == "__main__":
    main()
