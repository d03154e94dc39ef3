"""Large configurations, in the shapes that multi-tenant clusters have."""

from random import Random

import yaml

from tests.harness.objects import account, group, level, resources, rule, schema

LEVELS = 10
_RESOURCES = ["pods", "configmaps", "secrets", "services", "events", "endpoints"]


def tenant_objects(count, seed):
    """Tenants go by service account, by group or by namespace, and share a few levels."""
    random = Random(seed)
    bodies = [level(f"tenants-{n}", 5) for n in range(LEVELS)]
    for n in range(count):
        name = f"tenant-{n}-{random.getrandbits(24):06x}"
        own = resources(namespaces=[name], clusterScope=False)
        some = own | {
            "verbs": ["get", "list", "watch"],
            "apiGroups": [""],
            "resources": random.sample(_RESOURCES, 3),
        }
        choices = [
            rule(account(name, "*")),
            rule([account(name, "operator"), group(f"system:serviceaccounts:{name}")], resources()),
            rule(group(name), own),
            rule(group("system:authenticated"), some),
        ]
        bodies.append(
            schema(name, f"tenants-{n % LEVELS}", random.randint(1000, 8000), random.choice(choices))
        )
    return bodies


def write_manifests(path, bodies):
    path.write_text(yaml.dump_all(bodies, Dumper=yaml.CSafeDumper))
    return str(path)
