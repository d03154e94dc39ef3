---
{"apiVersion": "flowcontrol.apiserver.k8s.io/v1", "kind": "PriorityLevelConfiguration", "spec": {"type": "Limited", "limited": {"nominalConcurrencyShares": 60, "limitResponse": {"type": "Reject", "queuing": null}, "borrowingLimitPercent": 0}}, "metadata": {"name": "catalog"}}
