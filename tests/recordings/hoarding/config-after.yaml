---
{"apiVersion": "flowcontrol.apiserver.k8s.io/v1", "kind": "PriorityLevelConfiguration", "spec": {"type": "Limited", "limited": {"nominalConcurrencyShares": 100, "limitResponse": {"type": "Queue", "queuing": {"queues": 128, "handSize": 6, "queueLengthLimit": 50}}, "lendablePercent": 30}}, "metadata": {"name": "workload-low", "annotations": {"apf.kubernetes.io/autoupdate-spec": "false"}}}
