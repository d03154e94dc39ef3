---
{"apiVersion": "flowcontrol.apiserver.k8s.io/v1", "kind": "PriorityLevelConfiguration", "spec": {"type": "Limited", "limited": {"nominalConcurrencyShares": 30, "limitResponse": {"type": "Queue", "queuing": {"queues": 16, "handSize": 3, "queueLengthLimit": 5}}, "borrowingLimitPercent": 0}}, "metadata": {"name": "backup"}}
