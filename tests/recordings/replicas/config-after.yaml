---
{"apiVersion": "flowcontrol.apiserver.k8s.io/v1", "kind": "PriorityLevelConfiguration", "spec": {"type": "Limited", "limited": {"limitResponse": {"type": "Queue", "queuing": {"queues": 16, "handSize": 2, "queueLengthLimit": 5}}, "borrowingLimitPercent": 0, "nominalConcurrencyShares": 35}}, "metadata": {"name": "batch"}}
