---
{"apiVersion": "flowcontrol.apiserver.k8s.io/v1beta2", "kind": "PriorityLevelConfiguration", "spec": {"type": "Limited", "limited": {"limitResponse": {"type": "Queue", "queuing": {"queues": 32, "handSize": 2, "queueLengthLimit": 10}}, "assuredConcurrencyShares": 25}}, "metadata": {"name": "people"}}
