---
{"apiVersion": "flowcontrol.apiserver.k8s.io/v1", "kind": "PriorityLevelConfiguration", "spec": {"type": "Limited", "limited": {"nominalConcurrencyShares": 52, "limitResponse": {"type": "Queue", "queuing": {"queues": 32, "handSize": 3, "queueLengthLimit": 6}}, "borrowingLimitPercent": 0}}, "metadata": {"name": "batch"}}
---
{"apiVersion": "flowcontrol.apiserver.k8s.io/v1", "kind": "PriorityLevelConfiguration", "spec": {"type": "Limited", "limited": {"nominalConcurrencyShares": 33, "limitResponse": {"type": "Queue", "queuing": {"queues": 32, "handSize": 3, "queueLengthLimit": 20}}, "borrowingLimitPercent": 0}}, "metadata": {"name": "index"}}
