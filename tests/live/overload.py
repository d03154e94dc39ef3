"""What the live tests of top and check share: small levels to overload."""

from tests.harness.objects import group, level, rule, schema
from tests.harness.server import wait_until

DUMPS = "/debug/api_priority_and_fairness"


def small_level(name, queuing):
    """On a server with 40 seats it has 2, and cannot borrow. The group of its name lands in it."""
    return level(name, 10, queuing, borrowingLimitPercent=0), schema(name, name, 600, rule(group(name)))


def wait_for_requests(server, name, executing=0, waiting=0):
    def arrived():
        lines = server.request("GET", f"{DUMPS}/dump_priority_levels").data.decode().splitlines()
        cells = next(line for line in lines if line.startswith(f"{name},")).split(",")
        return int(cells[4]) >= waiting and int(cells[5]) >= executing

    wait_until(arrived, f"requests in {name}")


def by_name(rows):
    return {row["name"]: row for row in rows}
