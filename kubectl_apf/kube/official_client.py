"""The HTTP layer of the official client, without the rest of it.

Its packages import every other part on load, with pydantic, requests, oauthlib and websocket. That takes longer
than a whole command otherwise does, so they are entered without being run. A test pins what then loads.
"""

import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec

for _package in ("kubernetes", "kubernetes.utils"):
    if _package not in sys.modules and (_spec := find_spec(_package)):
        sys.modules[_package] = module_from_spec(_spec)

_rest = import_module("kubernetes.client.rest")
RestClient = _rest.RESTClientObject
ApiException = _rest.ApiException
should_bypass_proxies = _rest.should_bypass_proxies
ClientSettings = import_module("kubernetes.client.configuration").Configuration
