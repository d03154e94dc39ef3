"""JSON merge patches (RFC 7386). A patch names only what changes, so it never drops an unknown field."""

from kubectl_apf.flowcontrol.objects import Json


def patched(target: Json, patch: Json) -> Json:
    result = dict(target)
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        elif isinstance(value, dict):
            result[key] = patched(result[key] if isinstance(result.get(key), dict) else {}, value)
        else:
            result[key] = value
    return result


def patch_between(before: Json, after: Json) -> Json:
    patch: Json = dict.fromkeys(before.keys() - after.keys())
    for key, value in after.items():
        if isinstance(value, dict) and isinstance(before.get(key), dict):
            if inner := patch_between(before[key], value):
                patch[key] = inner
        elif before.get(key) != value:
            patch[key] = value
    return patch
