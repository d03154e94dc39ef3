---
{"apiVersion": "flowcontrol.apiserver.k8s.io/v1", "kind": "PriorityLevelConfiguration", "spec": {"type": "Limited", "limited": {"limitResponse": {"type": "Reject"}, "borrowingLimitPercent": 0, "nominalConcurrencyShares": 50}}, "metadata": {"name": "batch"}}
