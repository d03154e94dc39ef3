---
{"apiVersion": "flowcontrol.apiserver.k8s.io/v1", "kind": "PriorityLevelConfiguration", "spec": {"type": "Limited", "limited": {"limitResponse": {"type": "Queue", "queuing": {"queues": 16, "handSize": 2, "queueLengthLimit": 5}}, "borrowingLimitPercent": 0, "nominalConcurrencyShares": 50}}, "metadata": {"name": "batch"}}
---
{"apiVersion": "flowcontrol.apiserver.k8s.io/v1", "kind": "PriorityLevelConfiguration", "spec": {"type": "Limited", "limited": {"limitResponse": {"type": "Queue", "queuing": {"queues": 16, "handSize": 2, "queueLengthLimit": 5}}, "borrowingLimitPercent": 0, "nominalConcurrencyShares": 15}}, "metadata": {"name": "quick"}}
---
{"apiVersion": "flowcontrol.apiserver.k8s.io/v1", "kind": "FlowSchema", "spec": {"priorityLevelConfiguration": {"name": "quick"}, "matchingPrecedence": 501, "rules": [{"subjects": [{"kind": "ServiceAccount", "serviceAccount": {"namespace": "batch", "name": "indexer"}}], "resourceRules": [{"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "namespaces": ["*"], "clusterScope": true}], "nonResourceRules": [{"verbs": ["*"], "nonResourceURLs": ["*"]}]}], "distinguisherMethod": {"type": "ByUser"}}, "metadata": {"name": "fast"}}
