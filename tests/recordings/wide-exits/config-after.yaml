---
{"apiVersion": "flowcontrol.apiserver.k8s.io/v1", "kind": "PriorityLevelConfiguration", "spec": {"type": "Limited", "limited": {"nominalConcurrencyShares": 80, "limitResponse": {"type": "Queue", "queuing": {"queues": 16, "handSize": 3, "queueLengthLimit": 10}}, "borrowingLimitPercent": 0}}, "metadata": {"name": "backup"}}
