"""The least that a program on the same libraries must do: python benchmarks/peers.py [--reads]"""

import sys

import typer


def main(reads: bool = False):
    if not reads:
        return
    from kubernetes import config

    api = config.new_client_from_config()
    headers = {
        "Authorization": api.configuration.get_api_key_with_prefix("BearerToken"),
        "Accept-Encoding": "gzip",
    }
    group = "/apis/flowcontrol.apiserver.k8s.io/v1"
    leases = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
    for path in (
        f"{group}/flowschemas",
        f"{group}/prioritylevelconfigurations",
        "/metrics",
        "/version",
        leases,
    ):
        response = api.call_api("GET", api.configuration.host + path, headers, _request_timeout=30)
        if not response.read() or response.status != 200:
            sys.exit(2)


if __name__ == "__main__":
    typer.run(main)
