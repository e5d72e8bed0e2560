// Which admission webhooks are called for a request.

package apiserver_test

import (
	"testing"
)

func TestAdmissionRulesMatchOperations(t *testing.T) {
	ns := newNamespace(t)
	calls := install(t, ns, validating,
		hook{name: "create", settings: rule("CREATE", "configmaps")},
		hook{name: "update", settings: rule("UPDATE", "configmaps")},
		hook{name: "delete", settings: rule("DELETE", "configmaps")},
		hook{name: "any", settings: rule(`"*"`, `"*"`)},
		hook{name: "group", settings: `rules: [{apiGroups: [apps], apiVersions: [v1],
			operations: ["*"], resources: [configmaps]}]`},
	)

	post(t, ns.core("configmaps"), configMap).is(201, `{}`)
	calls.expectCalls(t, "a create", "create", "any")

	get(t, ns.core("configmaps/web")).is(200, `{}`)
	calls.expectCalls(t, "a get")

	put(t, ns.core("configmaps/web"), configMap).is(200, `{}`)
	calls.expectCalls(t, "an update that changes nothing", "update", "any")

	patch(t, ns.core("configmaps/web"), `{data: {a: b}}`).is(200, `{}`)
	calls.expectCalls(t, "a patch", "update", "any")

	remove(t, ns.core("configmaps/web")).is(200, `{}`)
	calls.expectCalls(t, "a delete", "delete", "any")

	remove(t, ns.core("configmaps/web")).is(404, `{}`)
	calls.expectCalls(t, "a delete of nothing")

	applied := toJSON(`{apiVersion: v1, kind: ConfigMap, metadata: {name: web}}`)
	send(t, admin, "PATCH", ns.core("configmaps/web?fieldManager=test"), applyType, applied).is(201, `{}`)
	calls.expectCalls(t, "an apply that creates", "create", "any")

	post(t, ns.core("configmaps"), configMap).is(409, `{}`)
	calls.expectCalls(t, "a create of a name that is taken", "create", "any")

	post(t, ns.core("configmaps"), `{metadata: {name: Not_Valid}}`).is(422, `{}`)
	calls.expectCalls(t, "an invalid object")

	post(t, ns.core("configmaps"), `{metadata: {name: second}}`).is(201, `{}`)
	calls.take()
	remove(t, ns.core("configmaps")).is(200, `{}`)
	calls.expectCalls(t, "a delete of two objects", "delete", "delete", "any", "any")
}

func TestAdmissionRulesMatchSubresources(t *testing.T) {
	ns := newNamespace(t)
	pod := createPod(t, ns, "")
	post(t, ns.in("apps/v1", "deployments"), deployment).is(201, `{}`)
	calls := install(t, ns, validating,
		hook{name: "resources", settings: rule(`"*"`, `"*"`)},
		hook{name: "all", settings: rule(`"*"`, `"*/*"`)},
		hook{name: "pods", settings: rule(`"*"`, `"pods/*"`)},
		hook{name: "scale", settings: rule("UPDATE", `"*/scale"`)},
		hook{name: "status", settings: rule("UPDATE", "pods/status")},
		hook{name: "binding", settings: rule("CREATE", "pods/binding")},
		hook{name: "eviction", settings: rule("CREATE", "pods/eviction")},
	)

	patch(t, pod, `{metadata: {labels: {a: b}}}`).is(200, `{}`)
	calls.expectCalls(t, "the pod itself", "resources", "all", "pods")

	patch(t, pod+"/status", `{status: {message: hello}}`).is(200, `{}`)
	calls.expectCalls(t, "status", "all", "pods", "status")

	patch(t, ns.in("apps/v1", "deployments/web/scale"), `{spec: {replicas: 2}}`).is(200, `{}`)
	calls.expectCalls(t, "scale", "all", "scale")

	post(t, pod+"/binding", binding).is(201, `{}`)
	calls.expectCalls(t, "binding", "all", "pods", "binding")

	// The deletion that an eviction leads to is not admitted again.
	post(t, pod+"/eviction", eviction).is(201, `{}`)
	calls.expectCalls(t, "eviction", "all", "pods", "eviction")
}

func TestAdmissionRulesMatchScope(t *testing.T) {
	ns := newNamespace(t)
	labels := `{test: ` + string(ns) + `}`
	scoped := func(name, scope string) hook {
		return hook{name: name, settings: `objectSelector: {matchLabels: ` + labels + `},
			rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: ["*"],
				scope: "` + scope + `"}]`}
	}
	calls := install(t, ns, validating,
		scoped("cluster", "Cluster"),
		scoped("namespaced", "Namespaced"),
		scoped("both", "*"),
	)
	labelled := `{metadata: {name: web, labels: ` + labels + `}}`

	post(t, ns.core("configmaps"), labelled).is(201, `{}`)
	calls.expectCalls(t, "a ConfigMap", "namespaced", "both")

	// A namespaceSelector never leaves out an object that has no namespace.
	post(t, "/api/v1/nodes?dryRun=All", labelled).is(201, `{}`)
	calls.expectCalls(t, "a Node", "cluster", "both")

	// For a Namespace, though, it is matched with the object's own labels.
	post(t, "/api/v1/namespaces?dryRun=All", labelled).is(201, `{}`)
	calls.expectCalls(t, "another Namespace")

	patch(t, "/api/v1/namespaces/"+string(ns)+"?dryRun=All", `{metadata: {labels: `+labels+`}}`).is(200, `{}`)
	calls.expectCalls(t, "the test's Namespace", "cluster", "both")
}

func TestAdmissionMatchPolicy(t *testing.T) {
	ns := newNamespace(t)
	v1, v2 := autoscalerPaths(ns)
	rules := `rules: [{apiGroups: [autoscaling], apiVersions: [v1],
		operations: [CREATE], resources: [horizontalpodautoscalers]}]`
	calls := install(t, ns, mutating,
		hook{name: "exact", settings: rules + `, matchPolicy: Exact`},
		hook{"equivalent", rules, patchWith(`[{op: replace, path: /spec/targetCPUUtilizationPercentage, value: 33}]`)},
	)

	post(t, v2, autoscaler(cpuMetric)).
		is(201, `{apiVersion: autoscaling/v2, spec: {metrics: [{resource: {target: {averageUtilization: 33}}}]}}`)
	calls.expectRequest(t, `{kind: {version: v1}, resource: {version: v1},
		requestKind: {version: v2}, requestResource: {version: v2},
		object: {apiVersion: autoscaling/v1, spec: {targetCPUUtilizationPercentage: 60}}}`)

	remove(t, v2+"/web").is(200, `{}`)
	post(t, v1, autoscaler(`targetCPUUtilizationPercentage: 60`)).
		is(201, `{spec: {targetCPUUtilizationPercentage: 33}}`)
	calls.expectCalls(t, "the version in the rule", "exact", "equivalent")
}

func TestAdmissionSelectors(t *testing.T) {
	ns := newNamespace(t)
	other := newNamespace(t)
	calls := install(t, ns, validating,
		hook{name: "namespace"},
		hook{name: "object", settings: `objectSelector:
			{matchExpressions: [{key: team, operator: In, values: [blue]}]}`},
	)
	web := ns.core("configmaps/web")

	post(t, other.core("configmaps"), configMap).is(201, `{}`)
	calls.expectCalls(t, "another namespace")

	post(t, ns.core("configmaps"), configMap).is(201, `{}`)
	calls.expectCalls(t, "no label", "namespace")

	patch(t, web, `{metadata: {labels: {team: blue}}}`).is(200, `{}`)
	calls.expectCalls(t, "the label on the new object", "namespace", "object")

	remove(t, web+"?dryRun=All").is(200, `{}`)
	calls.expectCalls(t, "the label on a deleted object", "namespace", "object")

	patch(t, web, `{metadata: {labels: {team: red}}}`).is(200, `{}`)
	calls.expectCalls(t, "the label on the old object", "namespace", "object")

	patch(t, web, `{data: {a: b}}`).is(200, `{}`)
	calls.expectCalls(t, "the label on neither", "namespace")
}

func TestAdmissionMatchConditions(t *testing.T) {
	const broken = `{name: broken, expression: "object.data.missing == 'x'"}`
	cases := []struct {
		name, settings string
		code           int
		calls          []string
	}{
		{"true", `matchConditions: [{name: a, expression: "object.metadata.name == 'web' && oldObject == null"},
			{name: b, expression: "request.operation == 'CREATE' && 'system:masters' in request.userInfo.groups"}]`,
			201, []string{"hook"}},
		{"one false", `matchConditions: [{name: a, expression: "true"}, {name: b, expression: "has(object.data)"}]`,
			201, nil},
		{"error", `matchConditions: [` + broken + `]`, 403, nil},
		{"ignored error", `failurePolicy: Ignore, matchConditions: [` + broken + `]`, 201, nil},
		{"false outweighs an error", `matchConditions: [` + broken + `, {name: b, expression: "false"}]`, 201, nil},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			ns := newNamespace(t)
			calls := install(t, ns, validating, hook{name: "hook", settings: c.settings})

			got := post(t, ns.core("configmaps"), configMap).is(c.code, `{}`)
			calls.expectCalls(t, "the create", c.calls...)
			if c.code == 403 {
				got.isRefused(403, "Forbidden", "resulted in error: no such key: data")
			}
		})
	}
}
